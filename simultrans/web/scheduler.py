"""The thread that translates. Each round takes every busy room one step on, in one batch, so a
room with much to say holds up no other."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.stream import Delivery, Input, Stream, Word
from simultrans.models.hardware import live_threads

log = logging.getLogger(__name__)


class Job(NamedTuple):
    """Something to translate, or to do once all before it is translated."""

    task: Input | Callable[[Stream], None]
    since: float  # When its input reached the server, by the monotonic clock.


class Channel:
    """One room's stream into one language."""

    def __init__(
        self,
        live: LiveTranslator,
        first_line: int,
        committed: Callable[[int, list[str], str, float], None],
        failed: Callable[[str], None],
    ) -> None:
        """`committed` is given a line, its new words, its source and their job's `since`."""
        self.live, self.stream = live, live.stream()
        self.stream.line = first_line
        self.jobs: deque[Job] = deque()  # The first is being worked on.
        self.delivery: Delivery | None = None
        self.heard, self.lag = "", 0  # Of the current sentence, for other threads to read.
        self._committed, self._failed = committed, failed

    @property
    def delay(self) -> float:
        """Seconds for which the oldest unfinished job has been here."""
        try:
            return time.monotonic() - self.jobs[0].since
        except IndexError:
            return 0.0

    def begin(self) -> None:
        """Do jobs until one needs the translator."""
        while self.delivery is None and self.jobs:
            task = self.jobs[0].task
            try:
                if isinstance(task, Input):
                    self.delivery = Delivery(self.stream, task)
                    self.report()
                else:
                    task(self.stream)
                    self.jobs.popleft()
            except Exception as error:
                self.recover(error)

    def report(self) -> None:
        assert self.delivery is not None
        unit = self.live.source_unit
        for line, group in groupby(self.delivery.words, key=lambda word: word.line):
            words = list(group)
            source = units.join(words[-1].source, unit)
            self._committed(line, list(map(self._spaced, words)), source, self.jobs[0].since)
        self.delivery.words.clear()
        self.heard, self.lag = units.join(self.stream.source, unit), self.stream.lag
        if self.delivery.machine is None:
            self.delivery = None
            self.jobs.popleft()

    def _spaced(self, word: Word) -> str:
        return str(word) if word.joins or self.live.target_unit == "char" else f" {word}"

    def recover(self, error: Exception) -> None:
        """Give up the sentence, and go on with the next."""
        if not isinstance(error, UserError):
            log.warning("A sentence could not be translated.", exc_info=error)
        line = self.stream.line + 1
        self.stream.reset()
        self.stream.line, self.delivery = line, None
        self.jobs.popleft()
        reason = error if isinstance(error, UserError) else "The server's log has the cause."
        self._failed(f"A sentence could not be translated. Please say it again. {reason}")


class Scheduler:
    def __init__(self, lives: Mapping[str, LiveTranslator]) -> None:
        self.lives = lives  # By target language.
        self._busy: dict[Channel, None] = {}
        self._wake, self._stopping = threading.Condition(), False
        self.thread = threading.Thread(target=self._run, name="scheduler", daemon=True)

    def submit(self, channel: Channel, job: Job) -> None:
        with self._wake:
            channel.jobs.append(job)
            self._busy[channel] = None
            self._wake.notify()

    def stop(self) -> None:
        with self._wake:
            self._stopping = True
            self._wake.notify()
        self.thread.join()

    def _run(self) -> None:
        with live_threads(max(live.dim for live in self.lives.values())):
            self._work()

    def _work(self) -> None:
        while True:
            with self._wake:
                self._busy = {channel: None for channel in self._busy if channel.jobs}
                self._wake.wait_for(lambda: self._busy or self._stopping)
                if self._stopping:
                    return
                channels = list(self._busy)
            for live in self.lives.values():
                own = [channel for channel in channels if channel.live is live]
                for channel in own:
                    channel.begin()
                self._step(live, [channel for channel in own if channel.delivery])

    def _step(self, live: LiveTranslator, channels: Sequence[Channel]) -> None:
        try:
            live.advance([channel.delivery for channel in channels if channel.delivery])
        except Exception as error:
            if len(channels) == 1:
                return channels[0].recover(error)
            for channel in channels:  # Alone, only the one at fault fails.
                self._step(live, [channel])
            return
        for channel in channels:
            try:
                if channel.delivery:
                    channel.delivery.resume()
                    channel.report()
            except Exception as error:
                channel.recover(error)
