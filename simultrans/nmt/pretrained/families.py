"""How each family of pretrained translators is told its languages.

To add one, write a function that recognises it and returns its Direction, and list it in FAMILIES.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from simultrans.data.languages import (
    closest_language,
    language_name,
    nearest_languages,
    parse_pair,
    same_pair,
)
from simultrans.errors import UserError
from simultrans.nmt.chat import TEXT, ChatPrompt

_LISTED = 12


@dataclass(frozen=True)
class Direction:
    template: str = TEXT  # What the model reads.
    start: tuple[int, ...] | None = None  # Its decoder's first tokens, if not the configured ones.
    pair: tuple[str, str] | None = None  # In the model's own codes, if it has any.
    chat: ChatPrompt | None = None  # In the template's place.
    regional: bool = False  # Whether the pair's regions change what it is asked.


@dataclass
class Checkpoint:
    """A model, before its weights are loaded, and what the user asks of it."""

    name: str
    config: Any
    tokenizer: Any
    given_pair: tuple[str, str] | None
    prompt: str | None

    @property
    def pair(self) -> tuple[str, str]:
        if self.given_pair is None:
            raise UserError(f"'{self.name}' needs --pair, as in --pair en-de.")
        return self.given_pair

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    def tags(self, pattern: str) -> dict[str, str]:
        """The tokens that match, by the language code in the pattern's group."""
        matches = map(re.compile(pattern).fullmatch, self.vocabulary)
        return {match[1]: match[0] for match in matches if match}

    def choose(self, language: str, codes: Iterable[str]) -> str:
        known = sorted(codes)
        if found := closest_language(language, known):
            return found
        listed = ", ".join(known[:_LISTED])
        if len(known) > _LISTED:
            listed += f" and {len(known) - _LISTED} more"
        nearest = ", ".join(nearest_languages(language, known))
        remedy = f"The nearest that it has: {nearest}" if nearest else f"Choose from: {listed}"
        raise UserError(f"'{self.name}' has no language '{language}'. {remedy}.")

    def suggested_prompt(self) -> str:
        source, target = map(language_name, self.given_pair or ("de", "en"))
        return f"--prompt 'Translate {source} to {target}: {TEXT}'"


def _marian(model: Checkpoint) -> Direction | None:
    """One pair, or several target languages chosen by a tag such as >>fra<<."""
    if model.config.model_type != "marian":
        return None
    own = str(model.tokenizer.source_lang), str(model.tokenizer.target_lang)
    if tags := model.tags(r">>(\w+)<<"):
        source, target = model.pair
        code = model.choose(target, tags)
        if len(own[0]) == 2:
            source = model.choose(source, own[:1])
        return Direction(
            f"{tags[code]} {model.prompt or TEXT}", pair=(source, code), regional=code == "pob"
        )
    if model.given_pair is None and all(len(code) == 2 for code in own):
        return Direction(model.prompt or TEXT, pair=own)
    # A longer code may name a group of languages, and then the user's word is taken.
    sides = zip(model.pair, own, strict=True)
    if any(len(code) == 2 and not closest_language(given, [code]) for given, code in sides):
        raise UserError(
            f"'{model.name}' does not translate {'-'.join(model.pair)}. "
            f"Choose from: {'-'.join(own)}."
        )
    return Direction(model.prompt or TEXT)


def _fairseq(model: Checkpoint) -> Direction | None:
    """M2M100, NLLB and mBART: the tokeniser tags the source, and a tag starts the translation."""
    tokenizer = model.tokenizer
    if not hasattr(tokenizer, "src_lang"):
        return None
    if hasattr(tokenizer, "lang_code_to_token"):  # M2M100
        ids = {code: tokenizer.get_lang_id(code) for code in tokenizer.lang_code_to_token}
    else:
        tags = model.tags(r"([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})")
        ids = {code: model.vocabulary[code] for code in tags}
    if not ids:
        return None
    source, target = (model.choose(language, ids) for language in model.pair)
    tokenizer.src_lang = source
    tokenizer.tgt_lang = target
    start = (ids[target],)
    if not type(tokenizer).__name__.startswith(
        "MBartTokenizer"
    ):  # The first mBART has the tag alone.
        first = model.config.decoder_start_token_id
        return Direction(
            model.prompt or TEXT, (tokenizer.eos_token_id if first is None else first, *start)
        )
    return Direction(model.prompt or TEXT, start)


def _madlad(model: Checkpoint) -> Direction | None:
    """A T5 whose source starts with a tag such as <2de>."""
    if model.prompt or not (tags := model.tags(r"<2([a-z]{2,3}(?:[_-]\w+)*)>")):
        return None
    code = model.choose(model.pair[1], tags)
    regional = bool(re.search(r"[_-][A-Z]{2}$", code))
    return Direction(
        f"{tags[code]} {TEXT}", pair=(model.pair[0], code) if regional else None, regional=regional
    )


def _t5(model: Checkpoint) -> Direction | None:
    """The prompts of the tasks that its configuration lists."""
    tasks = getattr(model.config, "task_specific_params", None) or {}
    prompts = {
        f"{match[1]}-{match[2]}": task.get("prefix", "")
        for name, task in tasks.items()
        if (match := re.fullmatch(r"translation_(\w+)_to_(\w+)", name))
    }
    if model.prompt or not prompts:
        return None
    listed = ", ".join(prompts)
    if model.given_pair is None and len(prompts) > 1:
        raise UserError(f"'{model.name}' needs --pair, one of: {listed}.")
    for name, prefix in prompts.items():
        if model.given_pair is None or same_pair(model.given_pair, parse_pair(name)):
            return Direction(f"{prefix.strip()} {TEXT}".lstrip(), pair=parse_pair(name))
    raise UserError(
        f"'{model.name}' does not translate {'-'.join(model.pair)} unprompted. Choose from: "
        f"{listed}. If it follows instructions, add {model.suggested_prompt()}."
    )


FAMILIES: list[Callable[[Checkpoint], Direction | None]] = [_marian, _fairseq, _madlad, _t5]


def direction_of(model: Checkpoint) -> Direction:
    for family in FAMILIES if model.config.is_encoder_decoder else ():
        if found := family(model):
            return found
    if not model.config.is_encoder_decoder and (template := model.tokenizer.chat_template):
        if "source_lang_code" in str(template):  # It takes the languages, and no prompt.
            if model.prompt not in (None, TEXT):
                raise UserError(f"'{model.name}' has a prompt of its own. Drop --prompt.")
            return Direction(chat=ChatPrompt(model.pair, "translategemma"), regional=True)
        chat = ChatPrompt.choose(model.name, model.pair, model.prompt)
        return Direction(chat=chat, regional=model.prompt is None)
    if model.prompt is None:
        bare = f", or --prompt '{TEXT}' if it was tuned to translate with none"
        raise UserError(
            f"'{model.name}' has no language tags, so it must be told what to do. Add "
            f"{model.suggested_prompt()}{bare if model.config.is_encoder_decoder else ''}."
        )
    return Direction(model.prompt)
