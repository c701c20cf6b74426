"""The segmenter that ships: an LSTM over the sentence so far and the one word after it."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import torch

from simultrans.files import read_versioned, write_versioned
from simultrans.live.text.words import bare
from simultrans.models.sentence_ends import SENTENCE_END, SentenceEndNetwork
from simultrans.nmt.folder import load_weights, save_weights

SHIPPED = Path(__file__).with_name("shipped")  # A folder for each language.
_ENDINGS = 1024
_SHAPES = 128
_USUAL_WORDS = 12


@dataclass
class RecurrentSegmenter:
    words: list[str]  # The commonest first. Others are known by their endings.
    # The log-odds that end a sentence, which fall by `pressure` for each word past a usual length.
    threshold: float
    pressure: float

    capitalised = True
    mark = "."
    mark_is_word = False

    @cached_property
    def network(self) -> SentenceEndNetwork:
        return SentenceEndNetwork(1 + len(self.words) + _ENDINGS + _SHAPES).eval()

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.words, 1)}

    def features(self, word: str) -> tuple[int, int, int]:
        """Of a bare word. The first is its rank, or 0."""
        first = 1 + len(self.words)
        shape = f"{word[-1:]}{min(len(word), 9) // 3}"
        ending = first + zlib.crc32(word[-3:].encode()) % _ENDINGS
        return (
            self._ranks.get(word, 0),
            ending,
            first + _ENDINGS + zlib.crc32(shape.encode()) % _SHAPES,
        )

    @torch.inference_mode()
    def ends_before(self, word: str, sentence: Sequence[str]) -> bool:
        words = torch.tensor([[self.features(bare(each)) for each in (*sentence, word)]])
        odds = self.network(words)[0][0, -1].softmax(dim=0)[SENTENCE_END].logit()
        return float(odds) > self.threshold - self.pressure * max(len(sentence) - _USUAL_WORDS, 0)

    def save(self, folder: Path) -> None:
        save_weights(self.network, folder / "segmenter.safetensors")
        fields = asdict(self) | {"words": " ".join(self.words)}
        write_versioned(folder / "segmenter.json", "recurrent-segmenter", fields)

    @classmethod
    def shipped(cls, language: str) -> Self | None:
        if not (folder := SHIPPED / language).is_dir():
            return None
        fields = read_versioned(folder / "segmenter.json", "recurrent-segmenter")
        segmenter = cls(fields["words"].split(), fields["threshold"], fields["pressure"])
        with torch.random.fork_rng([]):  # Making the network must not move the user's draws.
            load_weights(segmenter.network, folder / "segmenter.safetensors")
        return segmenter
