"""Fetching a transformers model and its tokeniser, by name or folder. No remote code is run."""

import hashlib
from pathlib import Path
from typing import Any

import torch
import transformers

from simultrans.errors import UserError

_SAMPLED_VALUES = 4096


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    local = Path(name).is_dir()
    try:
        return loader.from_pretrained(
            name, trust_remote_code=False, local_files_only=local, **options
        )
    except Exception as error:  # The hub, the parsers and the tokenisers all have their own.
        reason = str(error).strip().partition("\n")[0][:300]
        if "trust_remote_code" in str(error):
            raise UserError(
                f"'{name}' needs code of its own, which is never run here. Give a model whose "
                "architecture transformers itself has."
            ) from None
        remedy = (
            "Check that the folder is whole."
            if local
            else "Give a model folder, or a Hugging Face name such as google-t5/t5-small, which "
            "needs the network on first use."
        )
        raise UserError(f"Cannot load the model '{name}'. {remedy} ({reason})") from None


def load_network(loader: Any, name: str, **options: Any) -> Any:
    """Refuses a model that would be left with random weights, such as an encoder alone."""
    network, report = pretrained(loader, name, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"'{name}' lacks {len(missing)} of the weights that generating needs, such as "
            f"{missing[0]}. Give a translation, chat or causal language model."
        )
    return network


def weights_file(name: str) -> str:
    """Of a model that has a single one."""
    try:
        return transformers.utils.cached_file(name, "model.safetensors")
    except OSError as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise UserError(f"Cannot load the weights of '{name}'. ({reason})") from None


def load_tokenizer(name: str) -> Any:
    tokenizer = pretrained(transformers.AutoTokenizer, name)
    # Given a configuration and no tokeniser files, transformers makes an empty tokeniser.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        advice = (
            "Save its tokeniser in the same folder."
            if Path(name).is_dir()
            else "If they have not been downloaded yet, try again with the network on."
        )
        raise UserError(f"'{name}' has no tokeniser files. {advice}")
    return tokenizer


def fingerprint(network: torch.nn.Module, task: str, whole: bool) -> str:
    """Of the weights and what they are asked to do. Unless `whole`, of a sample of each tensor."""
    digest = hashlib.sha256(task.encode())
    for _, tensor in sorted(network.state_dict().items()):
        values = tensor.flatten()
        step = 1 if whole else len(values) // _SAMPLED_VALUES + 1
        digest.update(values[::step].float().contiguous().numpy())
    return digest.hexdigest()
