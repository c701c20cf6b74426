"""Translating live streams, in this process and with no Ray. docs/live.md describes it."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from simultrans.data import units
from simultrans.data.languages import parse_pair
from simultrans.data.text import read_lines
from simultrans.data.units import CHARACTERS_PER_WORD
from simultrans.errors import UserError
from simultrans.live.inputs import Input, check_input
from simultrans.live.segmentation.linear import LinearSegmenter, learn_segmenter
from simultrans.live.segmentation.punctuation import moses_abbreviations
from simultrans.live.segmentation.recurrent import RecurrentSegmenter
from simultrans.live.segmentation.sentences import Segmentation, Segmenter
from simultrans.live.source import Source
from simultrans.live.stream import Stream
from simultrans.live.text.context import recogniser_prompt
from simultrans.live.text.glossary import Glossary, Terms
from simultrans.live.text.lexicon import accented_letters
from simultrans.live.text.prepare import Preparation
from simultrans.live.translation import Translation, Word
from simultrans.nmt.interface import PlacedTranslator
from simultrans.nmt.loading import load_translator
from simultrans.policies import driver
from simultrans.policies.base import Policy
from simultrans.policies.dial import live_default, policy_for_lag, spec_for_lag
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import Guarded, Oracle
from simultrans.policies.specs import for_translator, load_policy

if TYPE_CHECKING:  # Speech is an optional extra.
    from simultrans.speech.samples import Samples

__all__ = ["LiveTranslator", "Stream", "Word"]

MAX_LAG = 16


class LiveTranslator:
    """A model and a policy, shared by any number of streams."""

    def __init__(
        self,
        model: str | os.PathLike[str] | PlacedTranslator,
        policy: str | os.PathLike[str] | Policy | None = None,
        pair: str | None = None,
        *,
        lag: float | None = None,
        max_lag: int | None = None,
        segment: bool = True,
        max_words: int | None = None,
        sentences: str | os.PathLike[str] | None = None,
        silence: float = 2.0,
        glossary: Terms | None = None,
        verbatim: bool = False,
        context: str = "",
        asr: str | os.PathLike[str] | None = None,
        prompt: str | None = None,
        precision: str = "auto",
        encoding: str = "utf-8",
        cache_mb: float = 192,
        seed: int = 0,
        trust_code: bool = False,
    ) -> None:
        for name, value in (("max_lag", max_lag), ("max_words", max_words)):
            if value is not None and value < 1:
                raise UserError(f"{name} is {value}. It must be at least 1.")
        if policy is None:
            policy = live_default(asr is not None and lag is None)
        spec = policy.family if isinstance(policy, Policy) else os.fspath(policy)
        if lag is not None:
            spec = spec_for_lag(spec, lag) or os.fspath(policy_for_lag(spec, lag).folder)
        chosen = policy if isinstance(policy, Policy) else load_policy(spec, seed, trust_code)
        if isinstance(chosen, Oracle):
            raise UserError("The oracle looks ahead, so it cannot translate a live stream.")
        if isinstance(model, str | os.PathLike):
            model = load_translator(
                model,
                pair,
                cache_mb,
                prompt=prompt,
                precision=precision,
                simultaneous=chosen.simultaneous,
            )
        self.translator = model
        info = model.info
        self.pair = info.pair
        self.precision = model.precision
        self.silence = silence
        self.source_unit = info.source_unit
        self.target_unit = info.target_unit
        self.dim = info.dim
        chosen = for_translator(chosen, spec, info, live=True)
        self.takes_context = info.takes_background
        scale = CHARACTERS_PER_WORD if info.source_unit == "char" else 1
        # Waiting for the whole sentence is what `batch` is asked for.
        guard = MAX_LAG * scale if chosen.simultaneous else units.MAX_SENTENCE_UNITS
        self._policy = Guarded(chosen, max_lag or guard)
        self.lag = chosen.lag
        terms = (
            Glossary.of(glossary, parse_pair(info.pair), info.source_unit, encoding)
            if glossary
            else None
        )
        segmenter = self._segmenter(chosen, sentences, encoding) if segment else None
        self.glossaries = (terms,) if terms else ()
        self.segmentation = Segmentation(
            info.languages[0], info.source_unit, segment, segmenter, max_words, self.glossaries
        )
        self._preparation = Preparation(
            info, model.alphabet, self._policy.head_start, terms, verbatim, segmenter, context
        )
        self.fingerprint = info.fingerprint
        self._recogniser = None
        if asr is not None:
            from simultrans.speech.recogniser import load_recogniser

            self._recogniser = load_recogniser(os.fspath(asr), verbatim=verbatim)
            self._recogniser.language(info.languages[0])
        self._lock = threading.Lock()
        # These take a second to load, which the first sentence must not wait for.
        moses_abbreviations(info.languages[0])
        accented_letters(info.languages[1])

    def _segmenter(
        self, policy: Policy, sentences: str | os.PathLike[str] | None, encoding: str
    ) -> Segmenter | None:
        info = self.translator.info
        if sentences is not None:
            lines = tuple(read_lines(Path(sentences), encoding))
            if learnt := learn_segmenter(lines, info.source_unit):
                return learnt
            raise UserError(f"{sentences} holds too few sentences. Put one on each line.")
        folder = policy.folder if isinstance(policy, LearnedPolicy) else None
        own = LinearSegmenter.load(folder) if folder else None
        shipped = RecurrentSegmenter.shipped(info.languages[0])
        # A policy over a pretrained model has seen a few hundred sentences, too few to learn from.
        return (shipped or own) if self.translator.pretrained else (own or shipped)

    def stream(self, context: str = "") -> Stream:
        """A `context` takes the place of the translator's own, for this stream."""
        return Stream(
            lambda: (self.new_source(), self.new_translation(context)),
            self._deliver,
            lambda: self._new_audio(context or self._preparation.about),
        )

    def _new_audio(self, context: str) -> "Samples":
        if self._recogniser is None:
            raise UserError("A stream takes audio only if its LiveTranslator was given asr=.")
        from simultrans.speech.samples import Samples

        names = recogniser_prompt(context, self.glossaries)
        return Samples(self._recogniser.transcriber(self.translator.info.languages[:1], names))

    def new_source(self) -> Source:
        return Source(self.segmentation, self.silence)

    def new_translation(self, context: str = "") -> Translation:
        policy = self._policy
        about = context or self._preparation.about
        return Translation(
            replace(self._preparation, about=about), policy.pacing or "read-write", policy.listens
        )

    def push_many(
        self, texts: Mapping[Stream, str], end: bool = False, *, time: float | None = None
    ) -> dict[Stream, list[Word]]:
        """`push` to several streams at once, so that they share each pass of the model."""
        return self._deliver({stream: Input(text, time, end) for stream, text in texts.items()})

    def join(self, words: Iterable[str]) -> str:
        """Words as text: with spaces, unless the target language has none or a mark takes none."""
        if self.target_unit == "char":
            return units.join(words, "char")
        return "".join(
            word if getattr(word, "joins", False) else f" {word}" for word in words
        ).lstrip()

    def step(self, translations: Sequence[Translation], most_words: int = 0) -> list[Translation]:
        """Take each one step on, in one batch: a decision, or up to `most_words` of a sentence's
        ending. Returns those that have more to do."""
        machines = [machine for each in translations if (machine := each.next_machine())]
        if machines:
            driver.step(self.translator, self._policy, machines, most_words)
        return [each for each in translations if each.next_machine()]

    def drafts(self, translations: Sequence[Translation]) -> list[str]:
        """For each, the words that would follow those committed if its sentence ended here."""
        requests = [each.draft_request() for each in translations]
        answers = iter(self.translator.answer([request for request in requests if request]))
        pairs = zip(translations, requests, strict=True)
        return [each.draft(next(answers).units) if request else "" for each, request in pairs]

    def _deliver(self, inputs: Mapping[Stream, Input]) -> dict[Stream, list[Word]]:
        for stream, given in inputs.items():  # Before any stream has changed.
            if stream.deliver != self._deliver:
                raise UserError("A stream belongs to the translator whose stream() made it.")
            check_input(given, self.source_unit)
        with self._lock:
            for stream, given in inputs.items():
                stream.hear(given)
            moving = [stream.translation for stream in inputs]
            while moving:
                moving = self.step(moving)
            return {stream: stream.translation.take_words() for stream in inputs}
