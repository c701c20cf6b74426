"""Learnt open endings and their folders: `ending.json` and `ending.safetensors`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from simultrans.errors import UserError
from simultrans.files import ENDING, atomic, read_versioned, sha256, stored, write_versioned
from simultrans.models.ending import Ending, EndingShape
from simultrans.nmt.folder import load_weights, save_weights
from simultrans.nmt.model import ModelInfo, TranslationModel

# Stored policies know these by their digests, so one that has been released must stay.
SHIPPED = Path(__file__).with_name("shipped_endings")
_WEIGHTS = "ending.safetensors"


def save_ending(
    ending: Ending, folder: Path, model: str, info: ModelInfo, training: dict[str, Any]
) -> None:
    """`model` is the translator's name, or its folder, which is stored relative to this one."""
    is_folder = Path(model).is_dir()
    with atomic(folder / _WEIGHTS) as scratch:
        save_weights(ending.half(), scratch)
    fields = {
        "model": Path(os.path.relpath(model, folder)).as_posix() if is_folder else model,
        "is_folder": is_folder,
        "pair": info.pair,
        "prompt": info.prompt,
        "fingerprint": info.fingerprint,
        "shape": ending.shape.model_dump(),
        "training": training,
    }
    write_versioned(
        folder / ENDING, "ending", fields
    )  # Last, as it shows that the folder is whole.


def with_ending(model: TranslationModel, folder: Path) -> TranslationModel:
    fields = read_versioned(folder / ENDING, "ending")
    with stored(folder / ENDING):
        if fields["fingerprint"] != model.info.fingerprint:
            raise UserError(
                f"The ending {folder} was learnt for {fields['model']} ({fields['pair']}), and "
                "does not fit these weights, this pair or this prompt. Drop --pair and --prompt, "
                "or run 'anticipate' again."
            )
        ending = Ending(EndingShape(**fields["shape"]))
    load_weights(ending, folder / _WEIGHTS)
    info = replace(model.info, ending=sha256(folder / _WEIGHTS)[:16])
    return replace(model, info=info, ending=ending)


def with_shipped_ending(model: TranslationModel) -> TranslationModel:
    for record in sorted(SHIPPED.glob(f"*/{ENDING}")):
        if read_versioned(record, "ending")["fingerprint"] == model.info.fingerprint:
            return with_ending(model, record.parent)
    return model
