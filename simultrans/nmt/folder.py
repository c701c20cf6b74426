"""Model folders: `model.json`, `model.safetensors` and the two tokenisers."""

from pathlib import Path
from typing import Any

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


def save_model(
    folder: Path,
    network: GRUTranslator | Transformer,
    source: Tokenizer,
    target: Tokenizer,
    training: dict[str, Any],
) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        save_weights(network, scratch / "model.safetensors")
        source.save(scratch)
        target.save(scratch)
        fields = {
            "pair": f"{source.language}-{target.language}",
            "architecture": "gru" if isinstance(network, GRUTranslator) else "transformer",
            "shape": network.shape.model_dump(),
            "fingerprint": sha256(*sorted(scratch.iterdir())),
            "training": training,
        }
        write_versioned(scratch / "model.json", "model", fields)


def load_folder(folder: Path, pair: str | None) -> TranslationModel:
    fields = read_versioned(folder / "model.json", "model")
    languages = parse_pair(fields["pair"])
    if pair is not None and parse_pair(pair) != languages:
        raise UserError(
            f"{folder} translates {fields['pair']}, not {pair}. Drop --pair, or give another model."
        )
    network = (
        GRUTranslator(GRUShape(**fields["shape"]))
        if fields["architecture"] == "gru"
        else Transformer(TransformerShape(**fields["shape"]))
    )
    load_weights(network, folder / "model.safetensors")
    source, target = (load_tokenizer(folder, language) for language in languages)
    name = f"{fields['architecture']} {fields['pair']}"
    return native_model(network, source, target, name, fields["fingerprint"])
