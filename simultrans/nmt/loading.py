"""Opening a translator from whatever `--model` names."""

import gc
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from simultrans.errors import UserError, choices
from simultrans.files import Bundle
from simultrans.models.base import Seq2Seq
from simultrans.models.hardware import best_device, has_bfloat16
from simultrans.models.int8 import has_int8
from simultrans.models.layers import freeze
from simultrans.nmt.folder import load_folder
from simultrans.nmt.interface import PRECISIONS
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.translator import DEFAULT_CACHE_MB, LocalTranslator


def open_model(
    model: str | os.PathLike[str], pair: str | None = None, prompt: str | None = None
) -> TranslationModel:
    """A model folder, a Hugging Face folder or a Hugging Face name, with its weights as stored.
    That is enough for its `info`. To run it, `place` it."""
    name, folder = os.fspath(model), Path(model)
    if (folder / "model.json").is_file():
        if prompt is not None:
            raise UserError(f"{name} was trained here, and takes no prompt. Drop --prompt.")
        return load_folder(folder, pair)
    if any((folder / "model" / file).is_file() for file in ("model.json", "tuning.json")):
        raise UserError(f"{name} is a run folder. Its model is {folder / 'model'}.")
    if folder.exists() and not (folder / "config.json").is_file():
        raise UserError(f"{name} is not a model folder: it has no model.json or config.json.")
    if not folder.exists() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"The model folder {name} does not exist. Check the path.")
    from simultrans.nmt.backends.pretrained import open_pretrained  # Takes seconds to import.

    return open_pretrained(name, pair, prompt)


def choose_precision(
    model: TranslationModel, device: torch.device, precision: str, simultaneous: bool = True
) -> str:
    """What `auto` means here. On a CPU, whole sentences are always translated in float32."""
    if precision not in PRECISIONS:
        raise UserError(f"Unknown precision '{precision}'. {choices(precision, PRECISIONS)}")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bfloat16" if model.pretrained and has_bfloat16(device) else "float32"
    quick = simultaneous and model.int8_is_safe and device.type == "cpu" and has_int8()
    return "int8" if quick else "float32"


def place(
    model: TranslationModel,
    device: torch.device | None = None,
    precision: str = "float32",
    simultaneous: bool = True,
) -> TranslationModel:
    """Move an opened model to its device and precision, for inference alone."""
    device = device or best_device()
    precision = choose_precision(model, device, precision, simultaneous)
    if int8 := precision == "int8":
        if not has_int8():
            raise UserError("int8 needs an x86 CPU, and a torch built with FBGEMM. Leave it out.")
        device = torch.device("cpu")
    if precision == "float16" and not model.float16_is_safe:
        raise UserError(f"{model.info.name} is a T5, and overflows float16. Use bfloat16.")
    network = model.network.to(device, getattr(torch, "float32" if int8 else precision))
    if isinstance(network, Seq2Seq):
        freeze(network, int8)
    else:
        from simultrans.nmt.backends.general import freeze_general

        freeze_general(network, int8)
    return replace(model, precision=precision)


def load_model(
    model: str | os.PathLike[str],
    pair: str | None = None,
    device: torch.device | None = None,
    int8: bool = False,
    *,
    prompt: str | None = None,
    precision: str = "float32",
    simultaneous: bool = True,
) -> TranslationModel:
    opened = open_model(model, pair, prompt)
    return place(opened, device, "int8" if int8 else precision, simultaneous)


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
    *,
    prompt: str | None = None,
    precision: str = "float32",
    device: torch.device | None = None,
    simultaneous: bool = True,
) -> LocalTranslator:
    loaded = load_model(
        model, pair, device, int8, prompt=prompt, precision=precision, simultaneous=simultaneous
    )
    return LocalTranslator(loaded, cache_mb)


def load_pairs(
    directions: Sequence[tuple[str, str | None, str | None]],
    precision: str,
    cache_mb: float,
    device: torch.device | None = None,
) -> list[LocalTranslator]:
    """A translator for each model, pair and prompt. Those of one model share its weights."""
    placed: dict[str, TranslationModel] = {}
    translators = []
    for name, pair, prompt in directions:
        model = open_model(name, pair, prompt)
        if name not in placed:
            placed[name] = place(model, device, precision)
        model = replace(model, network=placed[name].network, precision=placed[name].precision)
        translators.append(LocalTranslator(model, cache_mb))
    return translators


class Translators:
    """One model in whichever precision each policy calls for, and in memory one at a time."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        pair: str | None = None,
        prompt: str | None = None,
        precision: str = "auto",
    ) -> None:
        self._open = partial(open_model, model, pair, prompt)
        self._opened: TranslationModel | None = self._open()
        self._translator: LocalTranslator | None = None
        self.info, self.device = self._opened.info, best_device()
        self._precisions = {
            simultaneous: choose_precision(self._opened, self.device, precision, simultaneous)
            for simultaneous in (False, True)
        }

    def get(self, simultaneous: bool) -> LocalTranslator:
        precision = self._precisions[simultaneous]
        if self._translator is None or self._translator.model.precision != precision:
            self._translator = None
            gc.collect()
            opened, self._opened = self._opened or self._open(), None
            self._translator = LocalTranslator(place(opened, self.device, precision))
        return self._translator

    def runs_as(self, simultaneous: bool) -> dict[str, str]:
        precision = self._precisions[simultaneous]
        return {
            "precision": precision,
            "device": "cpu" if precision == "int8" else self.device.type,
        }
