"""The Hugging Face back end: T5 and Marian models, by name or folder."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers

from simultrans.config import parse_pair
from simultrans.data.tokenizers import WORD_START
from simultrans.data.units import UNSPACED_LANGUAGES, Unit
from simultrans.errors import UserError
from simultrans.nmt.backends.converted import LAYOUTS, convert
from simultrans.nmt.model import ModelInfo, TranslationModel, Vocabulary


def pretrained(
    loader: Any, name: str, is_whole: Callable[[Any], bool] = lambda _: True, **options: Any
) -> Any:
    """Prefer the local cache, so that a model fetched once needs no network."""
    with suppress(Exception):
        cached = loader.from_pretrained(name, local_files_only=True, **options)
        if is_whole(cached):
            return cached
    try:
        return loader.from_pretrained(name, **options)
    except Exception as error:  # The hub, the parsers and the tokenisers all have their own.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot load the model '{name}'. Give a model folder, or a Hugging Face name such "
            f"as google-t5/t5-small, which needs the network on first use. ({reason})"
        ) from None


def _has_pieces(tokenizer: Any) -> bool:
    """Given a configuration and no tokeniser files, transformers makes an empty tokeniser."""
    return len(tokenizer) > len(tokenizer.all_special_ids) + 1


def load_tokenizer(name: str) -> Any:
    tokenizer = pretrained(transformers.AutoTokenizer, name, _has_pieces)
    if not _has_pieces(tokenizer):
        advice = (
            "Save its tokeniser in the same folder."
            if Path(name).is_dir()
            else "If they have not been downloaded yet, try again with the network on."
        )
        raise UserError(f"'{name}' has no tokeniser files. {advice}")
    return tokenizer


def load_huggingface(name: str, pair: str | None) -> TranslationModel:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = pretrained(transformers.AutoConfig, name)
    if config.model_type not in LAYOUTS:
        raise UserError(f"'{name}' is a {config.model_type} model. Give a T5 or a Marian model.")
    tokenizer = load_tokenizer(name)
    prompts = t5_prompts(config) if config.model_type == "t5" else _marian_prompts(tokenizer)
    if pair is None and len(prompts) != 1:
        options = f", one of: {', '.join(prompts)}" if prompts else ", as in --pair en-de"
        raise UserError(f"'{name}' needs --pair{options}.")
    source, target = parse_pair(pair or next(iter(prompts)))
    pair = f"{source}-{target}"
    if prompts and pair not in prompts:
        raise UserError(f"'{name}' does not translate {pair}. Choose from: {', '.join(prompts)}.")
    if target in UNSPACED_LANGUAGES:
        raise UserError(
            f"Hugging Face models commit whitespace words, and '{target}' has none. "
            "Train a model for this pair with 'simultrans train-nmt'."
        )
    prompt = prompts.get(pair, f">>{target}<<" if f">>{target}<<" in tokenizer.get_vocab() else "")

    model = pretrained(transformers.AutoModelForSeq2SeqLM, name, dtype=torch.float32)
    network = convert(model)
    digest = hashlib.sha256(pair.encode())
    for _, tensor in sorted(network.state_dict().items()):
        digest.update(tensor.contiguous().numpy())
    unit: Unit = "char" if source in UNSPACED_LANGUAGES else "word"
    label = Path(name).resolve().name if Path(name).is_dir() else name
    info = ModelInfo(label, pair, digest.hexdigest(), unit, "word", network.dim, network.dim)
    vocabulary = _vocabulary(tokenizer, model, prompt, unit)
    return TranslationModel(network, vocabulary, info, closes_prefixes=True)


def t5_prompts(config: Any) -> dict[str, str]:
    tasks = getattr(config, "task_specific_params", None) or {}
    return {
        f"{match[1]}-{match[2]}": task.get("prefix", "")
        for name, task in tasks.items()
        if (match := re.fullmatch(r"translation_(\w+)_to_(\w+)", name))
    }


def _marian_prompts(tokenizer: Any) -> dict[str, str]:
    """The model's one pair. Multilingual models name groups, and take the user's word for it."""
    languages = [str(tokenizer.source_lang), str(tokenizer.target_lang)]
    return {"-".join(languages): ""} if all(len(code) == 2 for code in languages) else {}


def _vocabulary(tokenizer: Any, model: Any, prompt: str, unit: Unit) -> Vocabulary:
    specials, unknown = set(tokenizer.all_special_ids), tokenizer.unk_token_id
    size = len(getattr(tokenizer, "decoder", None) or ()) if tokenizer.is_fast is False else 0
    spellings = tokenizer.convert_ids_to_tokens(list(range(size or len(tokenizer))))
    pieces = ["" if i in specials else piece for i, piece in enumerate(spellings)]
    space = tokenizer.convert_tokens_to_ids(WORD_START)

    @lru_cache(1 << 16)
    def encode_word(word: str) -> Sequence[int]:
        tokens = tokenizer.encode(word, add_special_tokens=False, split_special_tokens=True)
        if unit == "char" and len(tokens) > 1 and tokens[0] == space:
            tokens = tokens[1:]
        # A literal "</s>" is text, whatever the vocabulary makes of it.
        return [unknown if token in specials else token for token in tokens] or [unknown]

    def decode_word(tokens: Sequence[int]) -> str:
        return "".join("".join(pieces[token] for token in tokens).replace(WORD_START, " ").split())

    generation = model.generation_config
    banned = [ids[0] for ids in generation.bad_words_ids or () if len(ids) == 1]
    return Vocabulary(
        encode_word,
        decode_word,
        pieces,
        unwritable=[*banned, *(generation.suppress_tokens or ())],
        start=model.config.decoder_start_token_id,
        end=tokenizer.eos_token_id,
        source_end=tokenizer.eos_token_id,
        prompt=tuple(tokenizer.encode(prompt.strip(), add_special_tokens=False)),
    )
