"""Source sentences with optional references, checked and held in memory."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from simultrans.data import units
from simultrans.data.identify import warn_of_wrong_language
from simultrans.data.readers import read_rows
from simultrans.data.text import read_lines
from simultrans.data.units import Unit
from simultrans.errors import UserError

SAMPLE_SENTENCES = Path(__file__).with_name("sample.en")


@dataclass(frozen=True)
class Sentences:
    sources: tuple[str, ...] = field(repr=False)
    references: tuple[str, ...] | None = field(repr=False)
    origin: str

    def __len__(self) -> int:
        return len(self.sources)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # RLlib copies its config in every iteration.

    @classmethod
    def of(
        cls, sources: Sequence[str], references: Sequence[str] | None, origin: str = "sources"
    ) -> Self:
        if references is not None and len(references) != len(sources):
            raise UserError(
                f"There are {len(sources)} sources but {len(references)} references. "
                "Give one reference for each source."
            )
        cleaned = None if references is None else tuple(map(units.clean, references))
        return cls(tuple(map(units.clean, sources)), cleaned, origin)

    @classmethod
    def read(
        cls,
        source: str | os.PathLike[str],
        reference: str | os.PathLike[str] | None,
        languages: Sequence[str] = ("source", "reference"),
        encoding: str = "utf-8",
    ) -> Self:
        """Read line-aligned files. Blank lines keep their place."""
        origin = os.fspath(source)
        if reference is None:
            return cls(tuple(read_lines(Path(source), encoding)), None, origin)
        files = [Path(source), Path(reference)]
        rows = [row.texts for row in read_rows(files, languages, encoding)]
        return cls(tuple(row[0] for row in rows), tuple(row[1] for row in rows), origin)

    @classmethod
    def parallel(
        cls, paths: Sequence[Path], languages: Sequence[str], encoding: str = "utf-8"
    ) -> Self:
        """The complete pairs of one table, or of a file for each language."""
        rows = [row.texts for row in read_rows(paths, languages, encoding) if all(row.texts)]
        if not rows:
            raise UserError(f"{paths[0]} holds no pairs of sentences. Put one on each line.")
        read = cls(tuple(row[0] for row in rows), tuple(row[1] for row in rows), str(paths[0]))
        read.check_languages(languages)
        return read

    def split_sources(self, unit: Unit) -> list[list[str]]:
        """Refuses a sentence past the limits by its line, and text with no sentence at all."""
        if not any(self.sources):
            raise UserError(f"{self.origin} holds no sentences. Put one on each line.")
        return [
            units.split_sentence(text, unit, f"{self.origin}, line {number}")
            for number, text in enumerate(self.sources, 1)
        ]

    def check_languages(self, languages: Sequence[str]) -> None:
        warn_of_wrong_language(self.origin, (self.sources, self.references or ()), languages)

    def complete(self) -> list[int]:
        """The positions where neither side is blank."""
        others = self.sources if self.references is None else self.references
        return [i for i, texts in enumerate(zip(self.sources, others, strict=True)) if all(texts)]

    def select(self, indices: Sequence[int]) -> Self:
        references = self.references and tuple(self.references[i] for i in indices)
        return type(self)(tuple(self.sources[i] for i in indices), references, self.origin)

    def digest(self) -> str:
        return hashlib.sha256(
            "\n".join(self.sources + (self.references or ())).encode()
        ).hexdigest()
