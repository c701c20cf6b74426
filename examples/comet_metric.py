"""COMET (Rei et al. 2022): simultrans evaluate ... --metric examples/comet_metric.py:Comet

It needs `pip install unbabel-comet`, whose pins are older than ours, and a download of 2.3 GB.
**We have not run it**, as we could not get those weights.
"""

from collections.abc import Sequence

import comet
import torch


class Comet:
    def __init__(self) -> None:
        self.model = comet.load_from_checkpoint(comet.download_model("Unbabel/wmt22-comet-da"))

    def scores(
        self, sources: Sequence[str], translations: Sequence[str], references: Sequence[str]
    ) -> list[float]:
        texts = zip(sources, translations, references, strict=True)
        samples = [{"src": source, "mt": found, "ref": wanted} for source, found, wanted in texts]
        gpus = int(torch.cuda.is_available())
        return self.model.predict(samples, batch_size=16, gpus=gpus, progress_bar=False).scores
