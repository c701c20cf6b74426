"""Translating whole sentences by a beam or by sampling, and with or without a judge."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from simultrans.data.languages import parse_pair, same_pair
from simultrans.errors import UserError
from simultrans.files import is_native
from simultrans.nmt.interface import Translator
from simultrans.nmt.language_model import LanguageModel, Scorer
from simultrans.nmt.loading import open_model, place
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.pretrained.tuned import training_record, was_trained_here
from simultrans.nmt.search.beam import Hypothesis, search
from simultrans.nmt.search.judge import Candidates, Judge, Weights
from simultrans.nmt.search.settings import Name, Search
from simultrans.nmt.translator import LocalTranslator

_JUDGED_AT_ONCE = 512  # Sentences.
_FEWEST_COPIED = 4
_COPIED_SHARE = 0.85


class Searcher:
    """A `Search` over one translator. `name` is that of its model, which may hold weights.

    A beam sometimes prefers the sentence itself to any translation, and so would a judge. With a
    judge, or with `no_copies`, such a copy is taken only if there is nothing else."""

    def __init__(
        self, how: Search, translator: Translator, name: Name, no_copies: bool = False
    ) -> None:
        if not isinstance(translator, LocalTranslator):
            raise UserError(
                "--beam, --temperature and --reverse need a model's weights, and not a server."
            )
        self.how = how
        self.model = translator.model
        self.judge = None
        self._no_copies = no_copies or bool(how.reverse)
        if how.reverse:
            source, target = parse_pair(self.model.info.pair)
            reverse = _open_reverse(how.reverse, how.reverse_prompt, f"{target}-{source}")
            self.judge = Judge(self.model, reverse, _open_lm(how.lm, target) if how.lm else None)
            self.weights = stored_weights(Path(name), self.judge)

    def candidates(self, sentences: Sequence[str]) -> Candidates:
        how = self.how
        model = self.model
        count = how.beam if how.temperature else 1
        repeated = [text for text in sentences for _ in range(count)]
        each = search(model, repeated, how.beam // count, how.temperature, how.seed)
        found = [list(chain(*each[i : i + count])) for i in range(0, len(each), count)]
        for i, text in enumerate(sentences if self._no_copies else ()):
            others = self._translations(text, found[i])
            found[i] = others or self._translations(text, search(model, [text])[0]) or found[i]
        return found

    def _translations(self, sentence: str, found: list[Hypothesis]) -> list[Hypothesis]:
        said = set(filter(str.islower, sentence.split()))  # Names are their own translation.
        if len(said) < _FEWEST_COPIED:
            return found
        kept = (said.intersection(self.model.codec.decode(h.tokens).split()) for h in found)
        most = _COPIED_SHARE * len(said)
        return [h for h, words in zip(found, kept, strict=True) if len(words) < most]

    def __call__(self, sentences: Sequence[str]) -> list[str]:
        if self.judge is None:
            found = self.candidates(sentences)
            return [self.model.codec.decode(each[0].tokens) if each else "" for each in found]
        texts = []
        for first in range(0, len(sentences), _JUDGED_AT_ONCE):
            part = sentences[first : first + _JUDGED_AT_ONCE]
            texts += self.judge.choose(part, self.candidates(part), self.weights)
        return texts


def weights_key(judge: Judge) -> str:
    """In a model's record of its training, under `judge`."""
    return "with_lm" if judge.lm else "without_lm"


def stored_weights(folder: Path, judge: Judge) -> Weights:
    fitted = training_record(folder).get("judge", {}) if was_trained_here(folder) else {}
    own = fitted.get(weights_key(judge))
    return Weights(**own) if own else judge.default_weights


def _open_reverse(name: Name, prompt: str | None, pair: str) -> TranslationModel:
    own = is_native(name)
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
        from simultrans.nmt.pretrained.causal_lm import CausalLM

        return CausalLM(os.fspath(name))
    lm = LanguageModel.load(Path(name))
    if not same_pair((lm.tokenizer.language,) * 2, (language,) * 2):
        raise UserError(
            f"{name} is a language model of {lm.tokenizer.language}. As --lm, give one of "
            f"{language}, the language that is written."
        )
    return lm
