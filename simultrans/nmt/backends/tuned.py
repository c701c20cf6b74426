"""`tuning.json`: where a fine-tuned transformers folder came from, and what it was tuned to do."""

from pathlib import Path
from typing import Any

from simultrans.data.languages import parse_pair, same_pair
from simultrans.files import read_versioned, stored, write_versioned
from simultrans.nmt.model import ModelInfo

RECORD = "tuning.json"


def record_tuning(folder: Path, start: ModelInfo, training: dict[str, Any]) -> None:
    fields = {
        "from": start.origin,
        "pair": start.pair,
        "prompt": start.prompt,
        "training": training,
    }
    write_versioned(folder / RECORD, "tuning", fields)


def as_tuned(name: str, pair: str | None, prompt: str | None) -> tuple[str | None, str | None]:
    """The pair and the prompt that it was tuned with, unless others are asked for."""
    if not (path := Path(name, RECORD)).is_file():
        return pair, prompt
    fields = read_versioned(path, "tuning")
    with stored(path):
        if pair and not same_pair(parse_pair(pair), parse_pair(fields["pair"])):
            return pair, prompt
        return fields["pair"], prompt or fields["prompt"]
