"""Translating whole sentences by a beam or by sampling, and with or without a judge."""

import os
from collections.abc import Sequence
from pathlib import Path

from simultrans.data.languages import parse_pair, same_pair
from simultrans.errors import UserError
from simultrans.nmt.backends.tuned import RECORD, training_record
from simultrans.nmt.interface import Translator
from simultrans.nmt.judge import Candidates, Judge, Weights
from simultrans.nmt.language_model import LanguageModel, Scorer
from simultrans.nmt.loading import open_model, place
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.search import search, translate_whole
from simultrans.nmt.search_settings import Name, Search
from simultrans.nmt.translator import LocalTranslator

_JUDGED_AT_ONCE = 512  # Sentences.


class WholeSearch:
    """A `Search` over one translator. `name` is that of its model, which may hold weights."""

    def __init__(self, how: Search, translator: Translator, name: Name) -> None:
        if not isinstance(translator, LocalTranslator):
            raise UserError(
                "--beam, --temperature and --reverse need a model's weights, and not a server."
            )
        self.how, self.model, self.judge = how, translator.model, None
        if how.reverse:
            source, target = parse_pair(self.model.info.pair)
            reverse = _open_reverse(how.reverse, how.reverse_prompt, f"{target}-{source}")
            self.judge = Judge(self.model, reverse, _open_lm(how.lm, target) if how.lm else None)
            self.weights = stored_weights(Path(name), self.judge)

    def candidates(self, sentences: Sequence[str]) -> Candidates:
        how, model = self.how, self.model
        if not how.temperature:
            return search(model, sentences, how.beam)
        repeated = [text for text in sentences for _ in range(how.beam)]
        drawn = search(model, repeated, 1, how.temperature, how.seed)
        starts = range(0, len(drawn), how.beam)
        return [[h for one in drawn[i : i + how.beam] for h in one] for i in starts]

    def __call__(self, sentences: Sequence[str]) -> list[str]:
        how = self.how
        if self.judge is None:
            return translate_whole(self.model, sentences, how.beam, how.temperature, how.seed)
        texts = []
        for first in range(0, len(sentences), _JUDGED_AT_ONCE):
            part = sentences[first : first + _JUDGED_AT_ONCE]
            texts += self.judge.choose(part, self.candidates(part), self.weights)
        return texts


def weights_key(judge: Judge) -> str:
    """In a model's record of its training, under `judge`."""
    return "with_lm" if judge.lm else "without_lm"


def stored_weights(folder: Path, judge: Judge) -> Weights:
    trained = any((folder / file).is_file() for file in ("model.json", RECORD))
    fitted = training_record(folder).get("judge", {}) if trained else {}
    own = fitted.get(weights_key(judge))
    return Weights(**own) if own else judge.default_weights


def _open_reverse(name: Name, prompt: str | None, pair: str) -> TranslationModel:
    own = Path(name, "model.json").is_file()
    try:
        model = open_model(name, None if own else pair, prompt)
    except UserError as error:
        raise UserError(
            f"--reverse: {str(error).replace('--prompt', '--reverse-prompt')}"
        ) from None
    if not same_pair(parse_pair(model.info.pair), parse_pair(pair)):
        raise UserError(f"{name} translates {model.info.pair}. As --reverse, give a {pair} model.")
    return place(model, None, "auto")


def _open_lm(name: Name, language: str) -> Scorer:
    if not Path(name, "lm.json").is_file():
        from simultrans.nmt.backends.causal_lm import CausalLM

        return CausalLM(os.fspath(name))
    lm = LanguageModel.load(Path(name))
    if not same_pair((lm.tokenizer.language,) * 2, (language,) * 2):
        raise UserError(
            f"{name} is a language model of {lm.tokenizer.language}. As --lm, give one of "
            f"{language}, the language that is written."
        )
    return lm
