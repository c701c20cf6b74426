"""Finding where sentences end in a stream that has no punctuation and no capitals.

A logistic regression over hashed features of the words before a gap, the one word after it, and
the length of the sentence so far. It is learnt from ordinary sentences, and stores none of them.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import safetensors
import safetensors.numpy

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.files import read_versioned, stored, write_versioned
from simultrans.live.text.words import bare

_BUCKETS = 1 << 17
_SENTENCES = 30_000
_EPOCHS = 4
_BATCH = 64
_RATE = 0.3


def _features(before: Sequence[str], length: int, after: str) -> list[int]:
    """Stored segmenters depend on these."""
    a, b, c = ("", "", *before[-3:])[-3:]
    size = min(length, 4 + length // 2, 20)
    named = (
        *("", c, after, b, f"{b} {c}", f"{c} {after}", f"{a} {b} {c}", f"{b} {after}"),
        *(c[-2:], f"{c[-2:]} {after}", after[-3:], f"{size}", f"{size // 3} {after}"),
    )
    return [zlib.crc32(f"{i}:{text}".encode()) % _BUCKETS for i, text in enumerate(named)]


@dataclass(frozen=True)
class LinearSegmenter:
    weights: np.ndarray
    capitalised: bool
    mark: str  # What most often ends one.
    mark_is_word: bool

    def ends_before(self, word: str, sentence: Sequence[str]) -> bool:
        before = [bare(earlier) for earlier in sentence[-3:]]
        score = self.weights[_features(before, len(sentence), bare(word))].sum(dtype=float)
        return bool(score > 0)

    def save(self, folder: Path) -> None:
        content = safetensors.numpy.save({"weights": self.weights})
        (folder / "segmenter.safetensors").write_bytes(content)
        style = {key: value for key, value in vars(self).items() if key != "weights"}
        write_versioned(folder / "segmenter.json", "segmenter", style)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / "segmenter.json").exists():
            return None
        style = read_versioned(folder / "segmenter.json", "segmenter")
        path = folder / "segmenter.safetensors"
        try:
            with stored(folder / "segmenter.json"):
                return cls(safetensors.numpy.load_file(path)["weights"], **style)
        except (OSError, safetensors.SafetensorError):
            raise UserError(f"{path} is missing or damaged. Copy the whole folder again.") from None


@lru_cache(1)  # A recipe trains many policies on one text.
def learn_segmenter(sentences: tuple[str, ...], unit: Unit) -> LinearSegmenter | None:
    """None if there are not even two sentences to learn from."""
    rng = np.random.default_rng(0)
    step = max(1, -(-len(sentences) // _SENTENCES))
    written = [words for text in sentences[::step] if (words := units.split(text, unit))]
    spoken = [kept for words in written if (kept := list(filter(None, map(bare, words))))]
    if len(spoken) < 2:
        return None
    rows = []
    ends = []
    for words, following in zip(spoken, rng.permutation(len(spoken)), strict=True):
        for length, after in enumerate([*words[1:], spoken[following][0]], 1):
            rows.append(_features(words[:length], length, after))
            ends.append(length == len(words))
    endings = Counter(
        (final[-1], len(final) == 1) if not bare(final[-1]) else ("", False)
        for final in (words[-1] for words in written)
    )
    capitalised = sum(words[0][0].isupper() for words in written) > len(written) / 2
    weights = _fit(np.array(rows), np.array(ends), rng)
    mark, mark_is_word = max(endings, key=endings.__getitem__)
    return LinearSegmenter(weights, capitalised, mark, mark_is_word)


def _fit(rows: np.ndarray, ends: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """AdaGrad, which gives a rare word as much say as a common one."""
    weights = np.zeros(_BUCKETS)
    squares = np.full(_BUCKETS, 0.1)
    for _ in range(_EPOCHS):
        for batch in np.array_split(rng.permutation(len(rows)), -(-len(rows) // _BATCH)):
            active = rows[batch]
            errors = 0.5 + 0.5 * np.tanh(weights[active].sum(axis=1) / 2) - ends[batch]
            active = active.ravel()
            errors = errors.repeat(rows.shape[1])
            np.add.at(squares, active, errors**2)
            np.subtract.at(weights, active, _RATE * errors / np.sqrt(squares[active]))
    return weights.astype(np.float16)
