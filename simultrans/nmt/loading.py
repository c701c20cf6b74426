"""Loading a translator, through `Model` or its short form, `load_translator`. Code that needs the
weights themselves takes the two steps inside it: `open_model` and `place`."""

import gc
import logging
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from simultrans.errors import UserError, choices
from simultrans.files import ENDING, is_native, is_served, translator_of
from simultrans.models.base import Seq2Seq
from simultrans.models.hardware import best_device, has_bfloat16
from simultrans.models.int8 import has_int8
from simultrans.models.layers import freeze
from simultrans.nmt.endings import with_ending, with_shipped_ending
from simultrans.nmt.folder import load_folder
from simultrans.nmt.interface import PRECISIONS
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.pretrained.tuned import was_trained_here
from simultrans.nmt.translator import DEFAULT_CACHE_MB, LocalTranslator

if TYPE_CHECKING:
    from simultrans.nmt.remote.served import ServedTranslator

log = logging.getLogger("simultrans")


def open_model(
    model: str | os.PathLike[str], pair: str | None = None, prompt: str | None = None
) -> TranslationModel:
    """A model folder, a Hugging Face folder or a Hugging Face name, with its weights as stored.
    That is enough for its `info`. To run it, `place` it."""
    name = os.fspath(model)
    folder = Path(model)
    if is_served(name):
        raise UserError("This needs a model's weights. Give its name or folder, and not a server.")
    if is_native(folder):
        if prompt:
            raise UserError(f"{name} was trained here, and takes no prompt. Drop --prompt.")
        return load_folder(folder, pair)
    if (folder / ENDING).is_file():
        from simultrans.nmt.pretrained.loading import open_pretrained

        base, own_pair, own_prompt = translator_of(folder)
        return with_ending(open_pretrained(base, pair or own_pair, prompt or own_prompt), folder)
    if was_trained_here(folder / "model"):
        raise UserError(f"{name} is a run folder. Its model is {folder / 'model'}.")
    if folder.exists() and not (folder / "config.json").is_file():
        raise UserError(f"{name} is not a model folder: it has no model.json or config.json.")
    if not folder.exists() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"The model folder {name} does not exist. Check the path.")
    from simultrans.nmt.pretrained.loading import open_pretrained  # Takes seconds to import.

    return with_shipped_ending(open_pretrained(name, pair, prompt))


def choose_precision(
    model: TranslationModel, device: torch.device, precision: str, simultaneous: bool = True
) -> str:
    """What `auto` means here. On a CPU it is int8 only for live use, where speed counts most."""
    if precision not in PRECISIONS:
        raise UserError(f"Unknown precision '{precision}'. {choices(precision, PRECISIONS)}")
    if precision == "int8" and not has_int8():
        log.warning("int8 needs an x86 CPU and a torch that has it. Going on in float32.")
        return "float32"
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
        device = torch.device("cpu")
    if precision == "float16" and not model.float16_is_safe:
        raise UserError(f"{model.info.name} overflows float16. Use bfloat16.")
    # Rounded, the frequencies of rotary positions would put late tokens in the wrong place.
    exact = {name: x for name, x in model.network.named_buffers() if name.endswith("inv_freq")}
    network = model.network.to(device, getattr(torch, "float32" if int8 else precision))
    for name, frequencies in exact.items():
        owner, _, own = name.rpartition(".")
        setattr(network.get_submodule(owner), own, frequencies.to(device))
    if isinstance(network, Seq2Seq):
        freeze(network, int8)
    else:
        from simultrans.nmt.pretrained.general import freeze_general

        freeze_general(network, int8)
    return replace(model, precision=precision)


def load_translator(
    model: str | os.PathLike[str],
    pair: str | None = None,
    cache_mb: float = DEFAULT_CACHE_MB,
    *,
    prompt: str | None = None,
    precision: str = "float32",
    device: torch.device | None = None,
    simultaneous: bool = True,
) -> "LocalTranslator | ServedTranslator":
    opened = Model(model, pair, prompt)
    return opened.translator(precision, simultaneous, device, cache_mb)


class Model:
    """Whatever `--model` names: a folder, a Hugging Face name, or a model server's address."""

    def __init__(
        self, name: str | os.PathLike[str], pair: str | None = None, prompt: str | None = None
    ) -> None:
        self.name = name
        self._open = partial(open_model, name, pair, prompt)
        self._served: ServedTranslator | None = None
        self._stored: TranslationModel | None = None  # Until it is placed.
        self._placed: TranslationModel | None = None
        if is_served(name):
            from simultrans.nmt.remote import served

            self._served = served.ServedTranslator(os.fspath(name), pair, prompt)
            self.info = self._served.info
        else:
            self._stored = self._open()
            self.info = self._stored.info
            self._traits = replace(self._stored, network=None)

    def runs_as(self, precision: str, simultaneous: bool = True) -> dict[str, str]:
        if self._served:
            return {"precision": self._served.precision, "device": "server"}
        precision = choose_precision(self._traits, device := best_device(), precision, simultaneous)
        return {"precision": precision, "device": "cpu" if precision == "int8" else device.type}

    def translator(
        self,
        precision: str = "auto",
        simultaneous: bool = True,
        device: torch.device | None = None,
        cache_mb: float = DEFAULT_CACHE_MB,
        sharing: "Model | None" = None,
    ) -> "LocalTranslator | ServedTranslator":
        """With empty caches. The weights are held in one precision at a time, or are those that
        another pair of the same model is `sharing`."""
        if self._served:
            if precision not in ("auto", "float32"):
                raise UserError("A model server chooses its own precision. Leave that out.")
            return self._served.fresh()
        precision = choose_precision(self._traits, device or best_device(), precision, simultaneous)
        if sharing and sharing._placed:
            network = sharing._placed.network
            self._stored = None
            self._placed = replace(self._traits, network=network, precision=precision)
        elif self._placed is None or self._placed.precision != precision:
            if self._placed is not None:
                self._placed = None
                gc.collect()
            stored = self._stored or self._open()
            self._stored = None
            self._placed = place(stored, device, precision)
        return LocalTranslator(self._placed, cache_mb)
