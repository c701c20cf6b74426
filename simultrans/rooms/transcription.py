"""A room's items become its source sentences, and checkpoints from which that can go on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simultrans.data.identify import likeliest_language
from simultrans.data.languages import closest_language, language_code
from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Segmentation, Sentence
from simultrans.live.source import Source
from simultrans.rooms.events import Item

if TYPE_CHECKING:
    from simultrans.speech.transcriber import Transcriber

_CHECKPOINT_SECONDS = 10  # In a silence, so that its audio need not be kept.
_TELLING_BYTES = 12


class Heard(NamedTuple):
    sentences: list[Sentence]
    # Given whenever words have settled. Its `done` is the last item that it no longer needs.
    checkpoint: dict[str, Any] | None


class Transcription:
    """Only one thread at a time may run it."""

    def __init__(
        self,
        source: Source,
        segmentations: Mapping[str, Segmentation],
        new_transcriber: Callable[[Sequence[str]], "Transcriber"],
        saved: dict[str, Any],
    ) -> None:
        """`segmentations` are by the languages that may be spoken."""
        self.source = source
        self.segmentations = segmentations
        self._new_transcriber = new_transcriber
        self.context = ""
        self.fixed: str | None = saved.get("fixed")  # The language, unless it is to be recognised.
        self.language: str = saved.get("language") or next(iter(segmentations))
        source.segmentation = segmentations[self.language]
        self._transcriber: Transcriber | None = None
        self._saved_speech = saved.get("speech")
        self._began: float | None = saved.get("began")  # The stretch of audio, in the room's time.
        # Audio that came quicker than it is spoken has put the transcript ahead of the room's time.
        # It is None until the first input of a later talk, whose own clock starts there.
        self._ahead: float | None = saved.get("ahead", 0.0)
        self._blocks: deque[tuple[int, int]] = deque()  # In the window: each one's id, and its end.
        self._fed = 0
        self._checked = (source.count + source.settled, source.clock.now)

    def take(self, item: Item, waiting: Callable[[], float]) -> Iterator[Heard]:
        """`waiting` gives the seconds of audio that have come after this item."""
        if item.kind == "samples":
            yield from self._recognise(self._listen(item, waiting()), item.id)
        elif item.kind == "text":
            given = Input(item.text, self._time(item.time), item.end, item.final)
            ended = self._turn_to(self._written_in(item.text))
            yield self._heard(ended + self._take(given, together=True), item.id)
        elif item.kind == "resume":
            self._ahead = None
            yield self._heard([], item.id, always=True)
        elif item.kind == "language":
            self.fixed = item.text or None
            yield self._heard(self._turn_to(self.fixed or self.language), item.id, always=True)
        else:
            if self._transcriber:  # Should the server die now, the whole pause is done again.
                yield from self._recognise(self._transcriber.finish(), item.id - 1)
            self._transcriber = self._began = self._saved_speech = None
            self._blocks.clear()
            yield self._heard(self._take(Input("", end=True)), item.id, always=True)

    def _take(self, given: Input, together: bool = False) -> list[Sentence]:
        self.source.segmentation = self.segmentations[self.language]
        return [s._replace(language=self.language) for s in self.source.take(given, together)]

    def _turn_to(self, language: str) -> list[Sentence]:
        """A sentence has one language. A draft that was heard in the wrong one is taken back."""
        if language == self.language:
            return []
        ended = self._take(Input("", end=True, draft=""))
        self.language = language
        return ended

    def _written_in(self, text: str) -> str:
        """Only enough text at a sentence's start can change the language."""
        if (
            self.fixed
            or len(self.segmentations) < 2
            or self.source.words
            or len(text.encode()) < _TELLING_BYTES
        ):
            return self.language
        return likeliest_language(text, list(self.segmentations)) or self.language

    def _time(self, time: float) -> float:
        self._ahead = max(
            -time if self._ahead is None else self._ahead, self.source.clock.now - time
        )
        return time + self._ahead

    def _listen(self, item: Item, waiting: float) -> Iterator[Input]:
        if self._began is None:
            self._began = self._time(item.time)
        if self._transcriber is None:
            self._transcriber = self._new_transcriber(
                [self.fixed]
                if self.fixed
                else list(dict.fromkeys([self.language, *self.segmentations]))
            )
            self._fed = self._transcriber.restore(self._saved_speech or {"start": item.position})
        self._transcriber.context = self.context
        audio = np.frombuffer(item.samples, "<i2").astype(np.float32) / 32767
        audio = audio[max(self._fed - item.position, 0) :]
        self._fed += len(audio)
        self._blocks.append((item.id, self._fed))
        return self._transcriber.feed(audio, waiting)

    def _recognise(self, inputs: Iterable[Input], done: int) -> Iterator[Heard]:
        for given in inputs:
            assert self._began is not None and given.time is not None
            start = None if given.start is None else self._began + given.start
            timed = given._replace(time=self._began + given.time, start=start)
            heard = given.language and closest_language(
                given.language, map(language_code, self.segmentations)
            )
            language = next(
                (t for t in self.segmentations if language_code(t) == heard), self.language
            )
            if language != self.language and not given.text:  # It is not sure yet.
                timed = timed._replace(draft="", stability=None)
                language = self.language
            sentences = self._turn_to(language) + self._take(timed)
            yield self._heard(sentences, done, quiet=given.draft is None)

    def _heard(
        self, sentences: list[Sentence], done: int, always: bool = False, quiet: bool = False
    ) -> Heard:
        source = self.source
        (words, time) = self._checked
        news = source.count + source.settled != words or any(each.ended for each in sentences)
        if not (always or news or (quiet and source.clock.now > time + _CHECKPOINT_SECONDS)):
            return Heard(sentences, None)
        self._checked = source.count + source.settled, source.clock.now
        checkpoint = {"done": done, "source": source.state(), "ahead": self._ahead}
        checkpoint |= {"language": self.language, "fixed": self.fixed}
        if self._transcriber:
            speech = self._transcriber.state()
            while len(self._blocks) > 1 and self._blocks[0][1] <= speech["start"]:
                self._blocks.popleft()
            checkpoint |= {"done": self._blocks[0][0] - 1, "speech": speech, "began": self._began}
        return Heard(sentences, checkpoint)
