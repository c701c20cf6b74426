"""What all rooms share: the models, and the threads that run them."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch

from simultrans.data import units
from simultrans.data.languages import language_code
from simultrans.data.units import Unit, unit_of
from simultrans.errors import UserError
from simultrans.live.segmentation.recurrent import RecurrentSegmenter
from simultrans.live.segmentation.sentences import Segmentation, Sentence
from simultrans.live.session import LiveTranslator
from simultrans.live.text.glossary import Glossary, read_glossaries
from simultrans.models.hardware import FreeCores, use_threads
from simultrans.rooms.events import Terms
from simultrans.rooms.metrics import Metrics
from simultrans.rooms.scheduler import Scheduler
from simultrans.rooms.talk import Talk

if TYPE_CHECKING:
    from simultrans.speech.recogniser import Recogniser
    from simultrans.speech.transcriber import Transcriber

_TEXT_THREADS = 4  # So that one room's long paste keeps no other waiting.
_SPEECH_THREADS = 2  # For each core. Those that wait for a core share the recogniser's next batch.
_CROWD_SECONDS = 5.0

T = TypeVar("T")
Pair = tuple[str, str]


class Models:
    def __init__(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        lives: Mapping[Pair, LiveTranslator],
        recogniser: "Recogniser | None",
        silence: float,
    ) -> None:
        """`sources` are the languages that may be spoken."""
        self.sources = list(sources)
        self.lives = lives
        self._recogniser = recogniser
        self.silence = silence
        self.targets = list(targets)
        self.segmentations = {source: live.segmentation for (source, _), live in lives.items()}
        for tag in set(sources) - self.segmentations.keys():
            shipped = RecurrentSegmenter.shipped(language_code(tag))
            self.segmentations[tag] = Segmentation(language_code(tag), unit_of(tag), True, shipped)
        self.lag = next((live.lag for live in lives.values()), None)
        self.hears = recogniser is not None
        self.metrics = Metrics()
        self.scheduler = Scheduler(
            list(lives.values()), lambda: self._cores() // (1 + self._speakers())
        )
        # For a room that has none of its own.
        self.terms: Terms = {}
        self.context = ""
        self._cores = FreeCores(threads := torch.get_num_threads())
        self._text = ThreadPoolExecutor(_TEXT_THREADS, "transcribing")
        self._speech = ThreadPoolExecutor(_SPEECH_THREADS * threads, "recognising")
        self._recognising = 0
        self._crowds: dict[int, float] = {}  # When so many rooms were last recognising at once.

    def _speakers(self) -> int:
        """The most of late. Work that took a core in another room's short rest would still hold
        it when that room needs it, and threads that share a core wait for each other."""
        since = time.monotonic() - _CROWD_SECONDS
        return max((count for count, when in self._crowds.items() if when > since), default=0)

    def new_transcriber(
        self, warn: Callable[[str], None], languages: Sequence[str]
    ) -> "Transcriber":
        assert self._recogniser is not None
        return self._recogniser.transcriber(languages, warn=warn)

    async def next_of(self, steps: Iterator[T], speech: bool) -> T | None:
        """In another thread. The rooms that are recognising speech share the cores."""

        def run() -> T | None:
            use_threads(threads)
            return next(steps, None)

        threads = 1
        if speech:
            self._recognising += 1
            self._crowds[self._recognising] = time.monotonic()
            threads = self._cores() // self._speakers()
        try:
            pool = self._speech if speech else self._text
            return await asyncio.get_running_loop().run_in_executor(pool, run)
        finally:
            self._recognising -= speech

    def unit(self, language: str) -> Unit:
        if language in self.segmentations:
            return self.segmentations[language].unit
        return next(live.target_unit for (_, t), live in self.lives.items() if t == language)

    def about(self, talk: Talk) -> str:
        context = self.context if talk.context is None else talk.context
        return "\n".join(filter(None, ["" if talk.title in context else talk.title, context]))

    @property
    def busy(self) -> bool:
        """Whether live words are being worked on."""
        return bool(self._recognising) or self.scheduler.has_live_work

    def unsettled(self, sentence: Sentence) -> str:
        gap = units.gap(self.unit(sentence.language))
        return "".join(gap + units.spell(word) for word in sentence.words[sentence.settled :])

    def compile(self, terms: Terms) -> dict[Pair, Glossary]:
        """For each pair. A table of the first language's terms also serves the other way round."""
        first = self.sources[0]
        found = {}
        columns = {first: {term: term for table in terms.values() for term in table}} | terms
        for source, target in dict.fromkeys([*self.lives, *((first, tag) for tag in terms)]):
            own = columns.get(source, {})
            wanted = columns.get(target, {})
            pairs = {own[term]: wanted[term] for term in own if term in wanted}
            found[source, target] = Glossary.of(pairs, [source], self.unit(source))
        return found

    def read_glossary(self, path: Path, encoding: str = "utf-8") -> tuple[Terms, str]:
        """And a warning if the table lacks some of the languages."""
        first = self.sources[0]
        if not (targets := [tag for tag in self.targets if tag != first]):
            raise UserError("This server translates nothing. Put the terms in the talk's context.")
        found, warning = read_glossaries(path, first, targets, self.unit(first), encoding)
        return {tag: dict(glossary.pairs) for tag, glossary in found.items()}, warning
