"""Opening a translator from whatever `--model` names."""

import os
import re
from pathlib import Path

import torch

from simultrans.errors import UserError
from simultrans.files import Bundle
from simultrans.models.hardware import best_device
from simultrans.models.layers import freeze
from simultrans.nmt.folder import load_folder
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.translator import DEFAULT_CACHE_MB, LocalTranslator


def load_model(
    model: str | os.PathLike[str],
    pair: str | None = None,
    device: torch.device | None = None,
    int8: bool = False,
) -> TranslationModel:
    """Open a model folder, a Hugging Face folder or a Hugging Face name, for inference."""
    name, folder = os.fspath(model), Path(model)
    if (folder / "model.json").is_file():
        loaded = load_folder(folder, pair)
    elif (folder / "model" / "model.json").is_file():
        raise UserError(f"{name} is a run folder. Its model is {folder / 'model'}.")
    elif folder.exists() and not (folder / "config.json").is_file():
        raise UserError(f"{name} is not a model folder: it has no model.json or config.json.")
    elif not folder.exists() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"The model folder {name} does not exist. Check the path.")
    else:
        from simultrans.nmt.backends.seq2seq import load_huggingface  # Takes seconds to import.

        loaded = load_huggingface(name, pair)
    freeze(loaded.network.to(torch.device("cpu") if int8 else device or best_device()), int8)
    return loaded


def model_files(model: str | os.PathLike[str]) -> Bundle:
    """The files of a model that has been loaded here, for a node that cannot reach them."""
    folder = Path(model)
    if not folder.is_dir():
        from transformers.utils import cached_file

        folder = Path(cached_file(os.fspath(model), "config.json", local_files_only=True)).parent
    return Bundle({path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()})


def load_translator(
    model: str | os.PathLike[str],
    pair: str | None = None,
    cache_mb: float = DEFAULT_CACHE_MB,
    int8: bool = False,
) -> LocalTranslator:
    return LocalTranslator(load_model(model, pair, int8=int8), cache_mb)
