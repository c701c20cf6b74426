"""The two translators and the two language models that the user names."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from simultrans.data.corpus import Corpus
from simultrans.data.languages import parse_pair
from simultrans.errors import UserError
from simultrans.files import Bundle, is_native
from simultrans.nmt.language_model import describe_lm
from simultrans.nmt.loading import open_model
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.pretrained.tuned import was_trained_here


class PretrainedStart(NamedTuple):
    name: str
    info: ModelInfo

    @property
    def fingerprint(self) -> str:
        return self.info.fingerprint


class PretrainedLM(NamedTuple):
    name: str
    fingerprint: str


def reverse(pair: str) -> str:
    return "-".join(parse_pair(pair)[::-1])


def _anywhere(name: str) -> str:
    """Ray's workers have a working directory of their own."""
    return str(Path(name).resolve()) if Path(name).exists() else name


def two_directions(
    names: Sequence[str], prompts: Sequence[str | None], pair: str | None, corpus: Corpus | None
) -> dict[str, Bundle | PretrainedStart]:
    """By pair. One name stands for both directions, each of which tunes its own copy."""
    own = [is_native(name) for name in names]
    if len(names) not in (1, 2) or own == [True]:
        raise UserError("Give --model twice: a translator and its reverse.")
    if len(set(own)) == 2:
        raise UserError(
            f"{names[own.index(False)]} is not a model folder that 'train-nmt' wrote from scratch, "
            f"and {names[own.index(True)]} is. Give two of those, or two Hugging Face models."
        )
    if len(prompts) not in (0, 2):
        raise UserError("Give --prompt twice, in the models' order. Write '' where none is needed.")
    if corpus and len(corpus.languages) == 2 and not was_trained_here(Path(names[0])):
        pair = pair or "-".join(corpus.languages)
    names = (names[0], names[-1])
    prompts = [prompt or None for prompt in prompts or ("", "")]
    first = open_model(names[0], pair, prompts[0]).info
    second = open_model(names[1], None if own[0] else reverse(first.pair), prompts[1]).info
    if second.pair != reverse(first.pair):
        raise UserError(
            f"{names[0]} translates {first.pair} and {names[1]} translates {second.pair}, so they "
            f"are not each other's reverse. Give a {reverse(first.pair)} model as the second."
        )
    return {
        info.pair: Bundle.of(Path(name)) if own[0] else PretrainedStart(_anywhere(name), info)
        for name, info in zip(names, (first, second), strict=True)
    }


def language_models(
    names: Sequence[str], languages: Sequence[str]
) -> dict[str, Bundle | PretrainedLM]:
    """By language. Our own know theirs. Pretrained ones take the rest, in order."""
    own = [Path(name) for name in names if Path(name, "lm.json").is_file()]
    found: dict[str, Bundle | PretrainedLM] = {
        describe_lm(folder)["language"]: Bundle.of(folder) for folder in own
    }
    if others := [name for name in names if Path(name) not in own]:
        from simultrans.nmt.pretrained.causal_lm import CausalLM

        opened = {
            name: PretrainedLM(_anywhere(name), CausalLM(name).fingerprint) for name in others
        }
        left = [language for language in languages if language not in found]
        judges = [opened[name] for name in others] * (2 if len(names) == 1 else 1)
        found |= dict(zip(left, judges, strict=False))
    if names and (set(found) != set(languages) or len(names) > 2):
        raise UserError(
            f"The language models are of {' and '.join(found)}. Give one --lm for each of "
            f"{' and '.join(languages)}."
        )
    return found
