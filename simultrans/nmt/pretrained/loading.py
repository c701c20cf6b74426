"""Opening a transformers model: its family's tags, its codec, and the quickest back end for it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from simultrans.data.languages import parse_pair, stored_label
from simultrans.errors import UserError
from simultrans.nmt.chat import TEXT, checked_prompt
from simultrans.nmt.model import UNTRAINED, ModelInfo, TranslationModel
from simultrans.nmt.native import NativeDecoder
from simultrans.nmt.pretrained import hub
from simultrans.nmt.pretrained.causal import causal_decoder
from simultrans.nmt.pretrained.converted import convert
from simultrans.nmt.pretrained.families import Checkpoint, direction_of
from simultrans.nmt.pretrained.seq2seq import Seq2SeqDecoder
from simultrans.nmt.pretrained.tokenizer import PretrainedCodec
from simultrans.nmt.pretrained.tuned import as_tuned, tuned_from


def open_pretrained(
    name: str, pair: str | None, prompt: str | None, general: bool = False
) -> TranslationModel:
    """With `general`, T5 and Marian too run through transformers' own forward pass."""
    pair, prompt = as_tuned(name, pair, checked_prompt(prompt))
    given = parse_pair(pair) if pair else None
    config = hub.pretrained(transformers.AutoConfig, name)
    loader = loader_for(name, config)
    checkpoint = Checkpoint(name, config, hub.load_tokenizer(name), given, prompt)
    direction = direction_of(checkpoint)
    source, target = direction.pair or checkpoint.pair
    # Only eager attention gives its weights.
    network = hub.load_network(loader, name, dtype="auto", attn_implementation="eager")
    codec = PretrainedCodec(checkpoint.tokenizer, network, direction, (source, target))

    pair = "-".join(stored_label(language, direction.regional) for language in (source, target))
    task = "-".join(direction.pair) if direction.pair else pair
    if prompt not in (None, TEXT) or (prompt and getattr(config, "task_specific_params", None)):
        task += f" {prompt}"
    converted = convert(network)
    # A converted model's fingerprint is the one that stored policies know it by.
    fingerprint = hub.fingerprint(converted or network, task, whole=converted is not None)
    dim = network.get_output_embeddings().weight.shape[1]
    label = Path(name).resolve().name if Path(name).is_dir() else name
    units = codec.source_unit, codec.target_unit
    informed = bool(direction.chat and direction.chat.takes_background)
    info = ModelInfo(label, pair, fingerprint, *units, dim, dim, prompt, tuned_from(name), informed)
    # Other models get no such ending: with no end token, flan-t5-base writes junk. A model that
    # was tuned here has learnt closed prefixes.
    if direction.chat and direction.chat.style == "general" and not info.tuned_from:
        info = replace(info, ending=UNTRAINED)
    decoder: Any = Seq2SeqDecoder if config.is_encoder_decoder else causal_decoder
    if fast := converted is not None and not general:
        network = converted
        decoder = NativeDecoder
    overflows = config.model_type.endswith("t5") or config.model_type.startswith("gemma3")
    safe: dict[str, Any] = {"int8_is_safe": fast, "float16_is_safe": not overflows}
    return TranslationModel(network, codec, info, decoder, "float32", pretrained=True, **safe)


def loader_for(name: str, config: Any) -> Any:
    kind = config.model_type
    architectures = config.architectures or ["ForCausalLM"]
    if config.is_encoder_decoder:
        if kind in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            return transformers.AutoModelForSeq2SeqLM
    elif kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and any(
        architecture.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"))
        for architecture in architectures
    ):
        return transformers.AutoModelForCausalLM
    raise UserError(
        f"'{name}' is a {kind} model, which does not write text from text. Give a translation, "
        "chat or causal language model."
    )
