"""What users choose of how whole sentences are translated. It is checked before any model loads."""

import os
from dataclasses import dataclass

from simultrans.config import MAX_BEAM, MAX_TEMPERATURE
from simultrans.errors import UserError

Name = str | os.PathLike[str]

JUDGED_BEAM = 4


@dataclass(frozen=True)
class Search:
    """With a `reverse` model and a temperature, `beam` is the number of samples."""

    beam: int = 1
    temperature: float = 0.0
    seed: int = 0
    reverse: Name | None = None
    reverse_prompt: str | None = None
    lm: Name | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature <= MAX_TEMPERATURE:
            raise UserError(
                f"--temperature is {self.temperature:g}. Give from 0 to {MAX_TEMPERATURE}."
            )
        if not 1 <= self.beam <= MAX_BEAM:
            raise UserError(f"--beam is {self.beam}. Give from 1 to {MAX_BEAM}.")
        if not self.reverse and (self.lm or self.reverse_prompt):
            raise UserError("--lm and --reverse-prompt need --reverse, a model to translate back.")
        if self.reverse and self.beam == 1:
            raise UserError("--reverse chooses among translations. Give a --beam of 2 or more.")
        if self.beam > 1 and self.temperature and not self.reverse:
            raise UserError("Give --beam or --temperature, not both, unless with --reverse.")

    @property
    def is_greedy(self) -> bool:
        return self.beam == 1 and not self.temperature
