"""`tuning.json`: where a fine-tuned transformers folder came from, and what it was tuned to do."""

import shutil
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


def tuned_from(name: str) -> str | None:
    path = Path(name, RECORD)
    return read_versioned(path, "tuning")["from"]["fingerprint"] if path.is_file() else None


def _record(folder: Path) -> tuple[str, str]:
    """The file, and its format, that describes a model that was trained or tuned here."""
    return (RECORD, "tuning") if (folder / RECORD).is_file() else ("model.json", "model")


def was_trained_here(folder: Path) -> bool:
    return (folder / _record(folder)[0]).is_file()


def training_record(folder: Path) -> dict[str, Any]:
    file, kind = _record(folder)
    return read_versioned(folder / file, kind)["training"]


def add_to_training(folder: Path, fields: dict[str, Any]) -> None:
    file, kind = _record(folder)
    record = read_versioned(folder / file, kind)
    write_versioned(folder / file, kind, record | {"training": record["training"] | fields})


def copy_model(folder: Path, to: Path, training: dict[str, Any]) -> None:
    """With another account of its training."""
    file, kind = _record(folder)
    shutil.copytree(folder, to)
    write_versioned(to / file, kind, read_versioned(folder / file, kind) | {"training": training})
