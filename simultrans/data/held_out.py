"""Parallel text that is only scored on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from simultrans.data.sentences import Sentences
from simultrans.errors import UserError


@dataclass(frozen=True)
class HeldOut:
    """Stands in for the corpus, where there are pairs to score on and none to train on."""

    splits: dict[str, Sentences]

    @classmethod
    def read(
        cls,
        valid_files: Sequence[Path],
        test_files: Sequence[Path],
        languages: Sequence[str],
        count: int,
    ) -> Self:
        """With no test files, the first `count` pairs validate and the rest are the test set."""
        if not valid_files:
            raise UserError(
                "A recipe ends in scores, so it needs some parallel text. Give 'valid', or train "
                "without it through 'train-dual'."
            )
        valid = Sentences.parallel(valid_files, languages)
        if test_files:
            return cls({"valid": valid, "test": Sentences.parallel(test_files, languages)})
        if len(valid) <= count:
            raise UserError(
                f"{valid.origin} has {len(valid):,} pairs, and valid_pairs={count} leaves none to "
                "test on. Lower it, or give 'test'."
            )
        return cls(
            {"valid": valid.select(range(count)), "test": valid.select(range(count, len(valid)))}
        )

    def sentences(self, pair: Sequence[str], split: str, limit: int | None = None) -> Sentences:
        return self.splits[split].select(range(len(self.splits[split]))[:limit])

    def side(self, split: str, number: int) -> tuple[str, ...]:
        return (self.splits[split].sources, self.splits[split].references or ())[number]
