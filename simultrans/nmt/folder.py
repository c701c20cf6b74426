"""Model folders: `model.json`, `model.safetensors` and the two tokenisers."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import nn

from simultrans.data.languages import parse_pair, same_pair
from simultrans.data.tokenizers import Tokenizer, load_tokenizer
from simultrans.errors import UserError
from simultrans.files import (
    ENDING,
    Bundle,
    atomic,
    is_native,
    read_versioned,
    sha256,
    stored,
    translator_of,
    write_versioned,
)
from simultrans.models.gru import GRUShape, GRUTranslator
from simultrans.models.sublayers import TransformerShape
from simultrans.models.transformer import Transformer
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.native import NativeCodec, native_model


def _tensors(network: nn.Module) -> dict[str, torch.Tensor]:
    """Each tied tensor once."""
    return {**dict(network.named_parameters()), **dict(network.named_buffers())}


def save_weights(network: nn.Module, path: Path) -> None:
    """The bytes depend on the weights alone."""
    copies = {name: t.detach().to("cpu", copy=True) for name, t in _tensors(network).items()}
    path.write_bytes(safetensors.torch.save(copies))


@torch.no_grad()
def load_weights(network: nn.Module, path: Path) -> None:
    """By name, as safetensors' own loader refuses a GRU whose weights cuDNN has flattened."""
    damaged = UserError(f"{path} is missing or damaged. Copy the whole folder again.")
    try:
        stored = safetensors.torch.load_file(path)
        own = _tensors(network)
    except (OSError, safetensors.SafetensorError):
        raise damaged from None
    if {k: t.shape for k, t in stored.items()} != {k: t.shape for k, t in own.items()}:
        raise damaged
    for name, tensor in own.items():
        tensor.copy_(stored[name])


class NativeModel(NamedTuple):
    """One of our own networks with its two tokenisers, as trainers need it."""

    network: GRUTranslator | Transformer
    source: Tokenizer
    target: Tokenizer

    @property
    def pair(self) -> str:
        return f"{self.source.language}-{self.target.language}"

    @property
    def codec(self) -> NativeCodec:
        return NativeCodec(self.source, self.target)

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
        with stored(folder / "model.json"):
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
    if not is_native(folder):
        raise UserError(f"{folder} is not a model folder. Give one that 'train-nmt' wrote.")
    return read_versioned(folder / "model.json", "model")


def model_paths(model: str | os.PathLike[str]) -> dict[str, Path]:
    """By name, the files of a model that has been loaded here."""
    folder = Path(model)
    if (folder / ENDING).is_file() and not (folder / "config.json").is_file():
        own = {path.name: path for path in folder.glob("ending.*")}
        return model_paths(translator_of(folder)[0]) | own
    if not folder.is_dir():
        from transformers.utils import cached_file

        folder = Path(cached_file(os.fspath(model), "config.json", local_files_only=True)).parent
    return {path.name: path for path in folder.iterdir() if path.is_file()}


def model_files(model: str | os.PathLike[str]) -> Bundle:
    """For a node that cannot reach them."""
    return Bundle({name: path.read_bytes() for name, path in model_paths(model).items()})


def load_folder(folder: Path, pair: str | None) -> TranslationModel:
    fields = describe_model(folder)
    with stored(folder / "model.json"):
        if pair is not None and not same_pair(parse_pair(pair), parse_pair(fields["pair"])):
            raise UserError(
                f"{folder} translates {fields['pair']}, not {pair}. "
                "Drop --pair, or give another model."
            )
        name = f"{fields['architecture']} {fields['pair']}"
        model = NativeModel.load(folder).translator(name, fields["fingerprint"])
        origin = fields["training"].get("from", {}).get("fingerprint")
        return replace(model, info=replace(model.info, tuned_from=origin))
