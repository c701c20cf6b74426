"""What a translator writes when it sees the whole source, with its runners-up at each token."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch

from simultrans.files import read_arrays, write_arrays
from simultrans.nmt.interface import END, Readout, Translator
from simultrans.nmt.stepper import TOP_TOKENS, Prefix
from simultrans.nmt.translator import LocalTranslator

_TOKENS_PER_SOURCE_TOKEN = 3  # A longer translation is a loop, and is cut.


class Labels(NamedTuple):
    tokens: np.ndarray  # [positions, TOP_TOKENS], of all sentences in turn. The first was written.
    shares: np.ndarray  # Their probabilities, which sum to 1.
    lengths: np.ndarray  # [sentences]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def save(self, path: Path) -> None:
        write_arrays(path, "labels", self._asdict())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**read_arrays(path, "labels"))


@torch.inference_mode()
def label(translator: Translator, sources: Sequence[tuple[str, ...]]) -> Labels:
    assert isinstance(translator, LocalTranslator)
    codec = translator.model.codec
    wholes = [(*words, END) for words in sources]
    written: list[tuple[int, ...]] = [()] * len(sources)
    found: list[list[list[tuple[int, float]]]] = [[] for _ in sources]
    going = list(range(len(sources)))
    while going:
        prefixes: dict[int, Prefix] = {i: (wholes[i], written[i], ()) for i in going}
        steps = translator.stepper.step(dict.fromkeys(prefixes.values(), 1), Readout.TOP_TOKENS)
        for i, prefix in prefixes.items():
            found[i].append(list((steps[prefix].top_tokens or {}).items()))
            written[i] += (found[i][-1][0][0],)
            ends = codec.source(wholes[i]).ends
            longest = _TOKENS_PER_SOURCE_TOKEN * (ends[-1] - ends[0] + 3)
            if written[i][-1] in codec.stops or len(written[i]) >= longest:
                going.remove(i)
    table = np.array([row for rows in found for row in rows]).reshape(-1, TOP_TOKENS, 2)
    shares = table[:, :, 1] / table[:, :, 1].sum(1, keepdims=True)
    lengths = np.array(list(map(len, found)))
    return Labels(table[:, :, 0].astype(np.int32), shares.astype(np.float16), lengths)
