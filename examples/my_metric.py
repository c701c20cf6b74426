"""A metric that scores in batches: how near a translation's meaning is to its reference's.

    simultrans evaluate ... --metric examples/my_metric.py:Meaning
    simultrans train-policy ... reward=examples/my_metric.py:Meaning

The model is a 470 MB download on first use.
"""

from collections.abc import Sequence

import torch
import transformers


class Meaning:
    model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.model)
        self.encoder = transformers.AutoModel.from_pretrained(self.model)

    def scores(
        self, sources: Sequence[str], translations: Sequence[str], references: Sequence[str]
    ) -> list[float]:
        return torch.cosine_similarity(self.embed(translations), self.embed(references)).tolist()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> torch.Tensor:
        sums = []
        for first in range(0, len(texts), 64):
            batch = self.tokenizer(
                list(texts[first : first + 64]), padding=True, truncation=True, return_tensors="pt"
            )
            states = self.encoder(**batch).last_hidden_state
            sums.append((states * batch["attention_mask"][..., None]).sum(dim=1))
        return torch.cat(sums)
