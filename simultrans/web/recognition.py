"""The thread that recognises speech. It gives the rooms turns, each with all the audio that has
come since its last."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor

import numpy as np

from simultrans.data.units import Unit
from simultrans.live.speech.audio import RATE, Resampler
from simultrans.live.speech.transcriber import Transcriber
from simultrans.live.speech.whisper import Whisper
from simultrans.live.stream import Input

_MOST_AT_ONCE = 3 * RATE

log = logging.getLogger(__name__)


class Recognition:
    """One stretch of a room's audio, from its start to a pause."""

    def __init__(
        self,
        whisper: Whisper,
        unit: Unit,
        rate: int,
        thread: Executor,
        heard: Callable[[Input, float], None],
        failed: Callable[[str], None],
    ) -> None:
        """`heard` is given each guess, and when the audio that it ends with had come."""
        self._new_transcriber = lambda: Transcriber(whisper, unit)
        self._transcriber: Transcriber | None = None
        self._rate, self._resampler = rate, Resampler()
        self._thread, self._heard, self._failed = thread, heard, failed
        self._blocks: deque[tuple[np.ndarray, float]] = deque()
        self._lock, self._has_turn = threading.Lock(), False
        self._when_done: Callable[[], None] | None = None
        self.backlog = 0.0  # Seconds of audio not yet judged.

    def add(self, samples: bytes) -> None:
        audio = self._resampler.pcm(samples, self._rate)
        with self._lock:
            self._blocks.append((audio, time.monotonic()))
            self.backlog += len(audio) / RATE
            self._ask_for_turn()

    def finish(self, when_done: Callable[[], None]) -> None:
        with self._lock:
            self._when_done = when_done
            self._ask_for_turn()

    def _ask_for_turn(self) -> None:
        if not self._has_turn and (self._blocks or self._when_done):
            self._has_turn = True
            self._thread.submit(self._turn)

    def _turn(self) -> None:
        parts, since, when_done = [np.zeros(0, np.float32)], time.monotonic(), None
        with self._lock:
            while self._blocks and sum(map(len, parts)) < _MOST_AT_ONCE:
                audio, since = self._blocks.popleft()
                parts.append(audio)
            if not self._blocks:
                when_done, self._when_done = self._when_done, None
        try:
            transcriber = self._transcriber = self._transcriber or self._new_transcriber()
            self._pass_on(transcriber.feed(np.concatenate(parts)), since)
            self._pass_on(transcriber.finish() if when_done else (), since)
        except Exception as error:
            log.warning("Speech could not be recognised.", exc_info=error)
            self._failed("Some speech could not be recognised. Please say it again.")
            self._transcriber = None
        if when_done:
            when_done()
        with self._lock:
            self.backlog -= sum(map(len, parts)) / RATE
            self._has_turn = False
            self._ask_for_turn()

    def _pass_on(self, arrivals: Iterable[Input], since: float) -> None:
        for arrival in arrivals:
            self._heard(arrival, since)
