"""A transformers translator as trainers need it: the counterpart of `NativeModel`."""

import copy
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import peft
import safetensors
import torch
from torch import nn

from simultrans.errors import UserError
from simultrans.files import atomic
from simultrans.nmt.loading import place
from simultrans.nmt.model import ModelInfo, TranslationModel
from simultrans.nmt.native import NativeDecoder
from simultrans.nmt.pretrained import hub
from simultrans.nmt.pretrained.converted import LAYOUTS, convert
from simultrans.nmt.pretrained.loading import open_pretrained
from simultrans.nmt.pretrained.tuned import record_tuning


class PretrainedModel:
    def __init__(
        self,
        name: str,
        start: ModelInfo,
        lora_rank: int = 0,
        dropout: float | None = None,
        seed: int = 0,
    ) -> None:
        """`start` says what the model is asked to do, and is recorded as its origin."""
        self.name = name
        self.start = start
        self.pair = start.pair
        self._model = open_pretrained(name, start.pair, start.prompt, general=True)
        self.codec = self._model.codec
        self.network = self._model.network.float()
        if dropout is not None:
            _set_dropout(self.network, dropout)
        self._lora = None
        if lora_rank:
            torch.manual_seed(seed)
            config = peft.LoraConfig(
                r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear"
            )
            self._lora = peft.LoraModel(self.network, config, "default")  # It changes `network`.

    def _merged(self) -> Any:
        if self._lora is None:
            return self.network
        with warnings.catch_warnings():  # flan-t5's never were, though its config says so.
            warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
            return copy.deepcopy(self._lora).merge_and_unload()

    def translator(self, precision: str = "float32") -> TranslationModel:
        """For the weights as they are now. A family that has the fast back end runs on that."""
        known = self.network.config.model_type in LAYOUTS
        if not (converted := known and convert(self._merged())):
            return self._model
        fast = replace(self._model, network=converted, new_decoder=NativeDecoder, int8_is_safe=True)
        return place(fast, self.network.device, precision)

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        network = self._merged()
        network.config.name_or_path = ""
        with atomic(folder) as scratch:
            try:
                network.save_pretrained(scratch)
            except safetensors.SafetensorError as error:  # It reports a full disk so.
                raise UserError(f"Cannot write {folder}: {error}.") from None
            hub.load_tokenizer(self.name).save_pretrained(scratch)
            record_tuning(scratch, self.start, training)


def _set_dropout(network: nn.Module, rate: float) -> None:
    """Some families keep a rate as a plain number, and call the function."""
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate
        for key, value in vars(module).items():
            if key.endswith("dropout") and isinstance(value, float):
                setattr(module, key, rate)
