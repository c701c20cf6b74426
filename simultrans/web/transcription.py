"""A room's items become its source sentences, and checkpoints from which that can go on."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.source import Source
from simultrans.web.inbox import Item

if TYPE_CHECKING:
    from simultrans.live.speech.transcriber import Transcriber

_CHECKPOINT_SECONDS = 10  # In a silence, so that its audio need not be kept.

log = logging.getLogger(__name__)


class Heard(NamedTuple):
    sentences: list[Sentence]
    # Given whenever words have settled. Its `done` is the last item that it no longer needs.
    checkpoint: dict[str, Any] | None


class Transcription:
    """Only one thread at a time may run it."""

    def __init__(
        self, source: Source, new_transcriber: Callable[[], "Transcriber"], saved: dict[str, Any]
    ) -> None:
        self.source, self._new_transcriber, self.context = source, new_transcriber, ""
        self._transcriber: Transcriber | None = None
        self._saved_speech = saved.get("speech")
        self._began: float | None = saved.get("began")  # The stretch of audio, in the room's time.
        # Audio that came quicker than it is spoken has put the transcript ahead of the room's time.
        self._ahead: float = saved.get("ahead", 0.0)
        self._blocks: deque[tuple[int, int]] = deque()  # In the window: each one's id, and its end.
        self._fed, self._checked = 0, (source.count + source.settled, source.clock.now)

    def take(self, item: Item, waiting: Callable[[], float]) -> Iterator[Heard]:
        """`waiting` gives the seconds of audio that have come after this item."""
        if item.kind == "samples":
            yield from self._recognise(self._listen(item, waiting()), item.id)
        elif item.kind == "text":
            given = Input(item.text, self._time(item.time), item.end, item.final)
            yield self._heard(self.source.take(given, together=True), item.id)
        else:
            if self._transcriber:  # Should the server die now, the whole pause is done again.
                yield from self._recognise(self._transcriber.finish(), item.id - 1)
            self._transcriber = self._began = self._saved_speech = None
            self._blocks.clear()
            yield self._heard(self.source.take(Input("", end=True)), item.id, always=True)

    def drop_window(self) -> None:
        """After the recogniser has failed on it."""
        self._transcriber = self._saved_speech = None
        self._blocks.clear()

    def _time(self, time: float) -> float:
        self._ahead = max(self._ahead, self.source.clock.now - time)
        return time + self._ahead

    def _listen(self, item: Item, waiting: float) -> Iterator[Input]:
        if self._began is None:
            self._began = self._time(item.time)
        if self._transcriber is None:
            self._transcriber = self._new_transcriber()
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
            yield self._heard(self.source.take(timed), done, quiet=given.draft is None)

    def _heard(
        self, sentences: list[Sentence], done: int, always: bool = False, quiet: bool = False
    ) -> Heard:
        source, (words, time) = self.source, self._checked
        news = source.count + source.settled != words or any(each.ended for each in sentences)
        if not (always or news or (quiet and source.clock.now > time + _CHECKPOINT_SECONDS)):
            return Heard(sentences, None)
        self._checked = source.count + source.settled, source.clock.now
        checkpoint = {"done": done, "source": source.state(), "ahead": self._ahead}
        if self._transcriber:
            speech = self._transcriber.state()
            while len(self._blocks) > 1 and self._blocks[0][1] <= speech["start"]:
                self._blocks.popleft()
            checkpoint |= {"done": self._blocks[0][0] - 1, "speech": speech, "began": self._began}
        return Heard(sentences, checkpoint)
