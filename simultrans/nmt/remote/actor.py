"""An NMT server: a named Ray actor that holds the model, and answers its callers together."""

import gc
import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import ray
import torch

from simultrans.files import is_native
from simultrans.models.hardware import best_device
from simultrans.models.int8 import has_int8
from simultrans.nmt.interface import Answer, PlacedTranslator, Request
from simultrans.nmt.loading import Model
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.remote.batcher import GPU_PATIENCE, Batcher
from simultrans.process import tune_memory

NAMESPACE = "simultrans"


class NMTServer:
    def __init__(
        self,
        model: str,
        files: list[ray.ObjectRef],
        threads: int,
        options: dict[str, Any],
        origin: str = "",
    ) -> None:
        """`files` holds the model's folder, which this node may lack, or is empty. `options` are
        those of `load_translator`. `origin` is where the node that started it has the model."""
        tune_memory()
        torch.set_num_threads(threads)
        # Ray hides no GPU from an actor that has asked for none.
        device = best_device() if ray.get_gpu_ids() else torch.device("cpu")
        precision = options["precision"]
        with ray.get(files[0]).unpacked() if files else nullcontext(model) as source:
            opened = Model(source, options["pair"], options["prompt"])
            # A policy learns as well from our own models in eight bits.
            if precision == "auto" and is_native(source) and device.type == "cpu" and has_int8():
                precision = "int8"
            self._translator = opened.translator(precision, True, device, options["cache_mb"])
        self._device = device.type if precision != "int8" else "cpu"
        gc.freeze()  # Or each full collection walks all of torch's objects.
        self._info = self._translator.info
        if files and self._translator.pretrained:  # It would be named after the scratch folder.
            self._info = replace(self._info, name=model)
        self._origin = origin
        patience = 0.0 if self._device == "cpu" else GPU_PATIENCE
        self._batcher = Batcher(self._translator, threads, patience)
        self._tickets = itertools.count()

    def join(self, spread: bool) -> tuple[ModelInfo, int]:
        """The model, and a number by which a client picks its server of the pool."""
        return self._info, next(self._tickets) if spread else 0

    def run(self, function: Callable[[PlacedTranslator], Any]) -> Any:
        return self._batcher.ask(function)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return self._batcher.ask(requests)

    def statistics(self) -> dict[str, Any]:
        return {
            "calls": self._batcher.calls,
            "batches": self._batcher.batches,
            "cpu_seconds": self._batcher.cpu_seconds,
            "computed_steps": getattr(self._translator, "computed", 0),
            "device": self._device,
            "precision": self._translator.precision,
            "origin": self._origin,
        }
