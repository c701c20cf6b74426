"""A prepared corpus: one Parquet file per split, the tokenisers, and `corpus.json`."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow
import pyarrow.parquet

from simultrans.data.languages import closest_language, same_pair
from simultrans.data.sentences import Sentences
from simultrans.data.tokenizers import Tokenizer, load_tokenizer
from simultrans.errors import UserError
from simultrans.files import read_versioned, stored


@dataclass(frozen=True)
class Ragged:
    """Many token sequences in one array."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> Self:
        values = array("i")
        offsets = array("q", [0])
        for sequence in sequences:
            values.extend(sequence)
            offsets.append(len(values))
        return cls(np.asarray(values), np.asarray(offsets))

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


class Corpus:
    def __init__(self, folder: Path) -> None:
        if not (folder / "corpus.json").is_file():
            raise UserError(
                f"{folder} is not a prepared corpus. Make one with 'simultrans prepare'."
            )
        self.folder = folder
        self.info = read_versioned(folder / "corpus.json", "corpus")
        with stored(folder / "corpus.json"):
            self.languages: list[str] = self.info["languages"]
            self.fingerprint: str = self.info["fingerprint"]

    def direction(self, pair: Sequence[str] | None) -> tuple[str, str]:
        """The source and target language: as prepared, unless `pair` turns them round."""
        if len(self.languages) != 2:
            raise UserError(f"{self.folder} is monolingual. Prepare a parallel corpus with --pair.")
        wanted = pair or self.languages
        source, target = (closest_language(x, self.languages) for x in wanted)
        if source is None or target is None or source == target:
            raise UserError(
                f"{self.folder} holds {'-'.join(self.languages)}, not {'-'.join(wanted)}. "
                "Check the pair and the corpus."
            )
        return source, target

    def tokenizer(self, language: str) -> Tokenizer:
        return load_tokenizer(self.folder, language)

    def _file(self, split: str) -> pyarrow.parquet.ParquetFile:
        path = self.folder / f"{split}.parquet"
        try:
            return pyarrow.parquet.ParquetFile(path)
        except (OSError, pyarrow.ArrowException):
            raise UserError(f"{path} is missing or damaged. Prepare the corpus again.") from None

    def texts(self, split: str, language: str, limit: int | None = None) -> list[str]:
        batches = self._file(split).iter_batches(columns=[f"{language}_text"])
        return list(islice((text for b in batches for text in b[0].to_pylist()), limit))

    def tokens(self, split: str, language: str) -> Ragged:
        column = self._file(split).read([f"{language}_ids"])[0].combine_chunks()
        return Ragged(column.values.to_numpy(), column.offsets.to_numpy())

    def sentences(self, pair: Sequence[str], split: str, limit: int | None = None) -> Sentences:
        """A split's raw text. A monolingual corpus in the source language has no references."""
        sides = (
            self.languages
            if same_pair(self.languages[:1], pair[:1]) and len(self.languages) == 1
            else self.direction(pair)
        )
        sources, *references = (tuple(self.texts(split, side, limit)) for side in sides)
        if not sources:
            raise UserError(
                f"{self.folder} has no {split} sentences: there was too little text to hold any "
                f"out. Prepare it again, into a new folder, with your own '{split}' files."
            )
        return Sentences(sources, references[0] if references else None, f"{self.folder} ({split})")

    def describe(self) -> str:
        """What was kept, and what was dropped and why."""
        sizes = ", ".join(f"{count:,} {split}" for split, count in self.info["sentences"].items())
        names = {"word": "words", "char": "characters"}
        units = ", ".join(f"{side} in {names[unit]}" for side, unit in self.info["units"].items())
        lines = [f"{self.folder}: {sizes}. Lengths and delays count {units}."]
        for reason, entry in self.info["dropped"].items():
            numbers = ", ".join(map(str, entry["first_lines"]))
            more = "..." if entry["count"] > len(entry["first_lines"]) else ""
            lines.append(f"Dropped {entry['count']:,} ({reason}): line {numbers}{more}")
        return "\n".join(lines)
