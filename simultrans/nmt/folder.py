"""Model folders: `model.json`, `model.safetensors` and the two tokenisers."""

from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
from torch import nn

from simultrans.config import parse_pair
from simultrans.data.tokenizers import Tokenizer, load_tokenizer
from simultrans.errors import UserError
from simultrans.files import atomic, read_versioned, sha256, write_versioned
from simultrans.models.gru import GRUShape, GRUTranslator
from simultrans.models.transformer import Transformer, TransformerShape
from simultrans.nmt.model import TranslationModel, native_model


def save_weights(network: nn.Module, path: Path) -> None:
    """Write each tied tensor once. The bytes depend on the weights alone."""
    tensors = {**dict(network.named_parameters()), **dict(network.named_buffers())}
    path.write_bytes(safetensors.torch.save({k: v.detach().cpu() for k, v in tensors.items()}))


def load_weights(network: nn.Module, path: Path) -> None:
    try:
        safetensors.torch.load_model(network, path)
    except (OSError, RuntimeError, safetensors.SafetensorError):
        raise UserError(f"{path} is missing or damaged. Copy the whole folder again.") from None


class NativeModel(NamedTuple):
    """One of our own networks with its two tokenisers, as trainers need it."""

    network: GRUTranslator | Transformer
    source: Tokenizer
    target: Tokenizer

    @property
    def pair(self) -> str:
        return f"{self.source.language}-{self.target.language}"

    def translator(self, name: str = "", fingerprint: str = "") -> TranslationModel:
        return native_model(*self, name, fingerprint)

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        with atomic(folder) as scratch:
            scratch.mkdir()
            save_weights(self.network, scratch / "model.safetensors")
            self.source.save(scratch)
            self.target.save(scratch)
            fields = {
                "pair": self.pair,
                "architecture": "gru" if isinstance(self.network, GRUTranslator) else "transformer",
                "shape": self.network.shape.model_dump(),
                "fingerprint": sha256(*sorted(scratch.iterdir())),
                "training": training,
            }
            write_versioned(scratch / "model.json", "model", fields)

    @classmethod
    def load(cls, folder: Path, dropout: float | None = None) -> "NativeModel":
        fields = describe_model(folder)
        shape = fields["shape"] | ({} if dropout is None else {"dropout": dropout})
        network = (
            GRUTranslator(GRUShape(**shape))
            if fields["architecture"] == "gru"
            else Transformer(TransformerShape(**shape))
        )
        load_weights(network, folder / "model.safetensors")
        source, target = parse_pair(fields["pair"])
        return cls(network, load_tokenizer(folder, source), load_tokenizer(folder, target))


def describe_model(folder: Path) -> dict[str, Any]:
    if not (folder / "model.json").is_file():
        raise UserError(f"{folder} is not a model folder. Give one that 'train-nmt' wrote.")
    return read_versioned(folder / "model.json", "model")


def load_folder(folder: Path, pair: str | None) -> TranslationModel:
    fields = describe_model(folder)
    if pair is not None and parse_pair(pair) != parse_pair(fields["pair"]):
        raise UserError(
            f"{folder} translates {fields['pair']}, not {pair}. Drop --pair, or give another model."
        )
    name = f"{fields['architecture']} {fields['pair']}"
    return NativeModel.load(folder).translator(name, fields["fingerprint"])
