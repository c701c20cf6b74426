"""One speaker's audio becomes settled words and drafts.

This is the part that all recognisers share: utterances, pauses, and when to guess. That depends on
the audio alone, so a backlog gives the same words as the same audio in real time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simultrans.live.inputs import Input
from simultrans.policies.stability import Stability
from simultrans.speech.audio import RATE
from simultrans.speech.languages import Languages
from simultrans.speech.voice import FRAME, FRAME_SECONDS, LEAST_VOICE, VoiceDetector
from simultrans.speech.words import SENTENCE_MARKS, Gap, HeardWord, gaps, said_by, text_of

# In seconds.
LEAD_IN = 0.4  # Kept from before the voice starts.
BREATH = 0.12  # A sentence may end at a silence this long.
_TICK = 0.25  # Between tellings of the time, while nobody speaks.
_PAUSE = 0.7  # A silence this long ends the utterance.
_HALF_PAUSE = 0.38
_LONGEST_PAUSE = 2.0  # That the window spans.
_TELLS_LANGUAGE = 2.2  # Of speech.

_EARLIER_WORDS = 32
_MARKS = ".,;:!?…-。，！？"


class Transcriber(ABC):
    """It holds one window of audio and its words, and nothing older. It reads no clock."""

    step: float  # Seconds between guesses.

    def __init__(self, languages: Languages, context: str) -> None:
        self.context = context
        self._detector = VoiceDetector()
        self._languages = languages
        self._unjudged = np.zeros(0, np.float32)
        self._frames: list[np.ndarray] = []  # The window.
        self._voice: list[bool] = []  # Which of its frames have a voice.
        self._first = 0  # The frames before it.
        self._earlier: list[str] = []  # The last words before it.
        self._known: list[HeardWord] = []  # Its settled words. Times count from the audio's start.
        self._language = languages.current  # Of the last guess.
        self._quiet = 0.0
        self._told = 0.0
        self._resume_at = 0.0
        self._start_utterance()

    @abstractmethod
    def _guess(self, behind: bool) -> Iterator[Input]:
        """If it is `behind`, it may skip a guess that would settle nothing."""

    @abstractmethod
    def _close(self) -> list[HeardWord]:
        """Settle the rest of the utterance, and return its words as they are to be read."""

    @abstractmethod
    def _forget(self) -> None:
        """The window has moved, so what was encoded no longer fits it."""

    def _start_utterance(self) -> None:
        self._voiced = 0.0  # Seconds of speech.
        self._unguessed = 0.0  # Of those, so many have come since the last guess.
        self._guessed = self.time
        self._unsettled_from = self.time
        self._fresh = True  # None of its words is settled.
        self._last: Input | None = None  # The last guess, until it is told again.

    @property
    def time(self) -> float:
        return (self._first + len(self._frames)) * FRAME_SECONDS

    @property
    def _start(self) -> float:
        """Of the window."""
        return self._first * FRAME_SECONDS

    @property
    def _language_is_open(self) -> bool:
        """Whether it is too soon to be sure of the language, and so to settle a word."""
        return self._fresh and self._languages.several and self._voiced < _TELLS_LANGUAGE

    def feed(self, audio: np.ndarray, waiting: float | None = None) -> Iterator[Input]:
        """Mono samples at 16 kHz. Live, `waiting` has the seconds that have come after them."""
        self._unjudged = np.concatenate([self._unjudged, audio])
        while len(self._unjudged) >= FRAME:
            frame = self._unjudged[:FRAME]
            self._unjudged = self._unjudged[FRAME:]
            self._judge(frame)
            if self.time <= self._resume_at:
                continue
            if not self._voiced:
                if self.time - self._told >= _TICK:
                    self._told = self.time
                    yield Input("", self.time)
            elif self._quiet >= _PAUSE:
                yield from self.finish()
            elif self._is_due():
                self._guessed = self.time
                self._unguessed = 0.0
                unheard = len(self._unjudged) / RATE
                yield from self._guess(waiting is not None and waiting + unheard >= self.step / 2)
            elif self._quiet >= _HALF_PAUSE and not self._unguessed:
                yield from self._tell_pause()

    def _is_due(self) -> bool:
        """A guess in a breath has a whole last word, so it comes sooner."""
        step = self.step / 2 if self._quiet >= BREATH else self.step
        has_news = self._voiced >= LEAST_VOICE and self._unguessed > 0
        return has_news and self.time - self._guessed >= step

    def _tell_pause(self) -> Iterator[Input]:
        """The last guess has heard all the speech. A policy may act on how long that has rested."""
        last = self._last
        self._last = None
        if not (last and last.time == self._guessed and last.stability and last.draft):
            return
        if last.stability.quiet < _HALF_PAUSE - BREATH:
            stability = last.stability._replace(quiet=round(self._quiet, 2))
            yield last._replace(time=self.time, stability=stability)

    def finish(self) -> Iterator[Input]:
        """End the utterance."""
        heard = self._voiced >= LEAST_VOICE and bool(self._frames)
        words = self._close() if heard else []
        # A speaker may pause in mid-sentence. The stream's own silence ends that one.
        given = self._input(words, [])._replace(end=text_of(words).endswith(SENTENCE_MARKS))
        self._start_utterance()
        # The next utterance is heard better after this one, if it is in the same language.
        if not words or self._languages.several:
            self._move_window(self.time - min(self._quiet, LEAD_IN), len(self._known))
        if heard:
            yield given

    def _judge(self, frame: np.ndarray) -> None:
        speaking = self._detector.hears(frame)
        self._frames.append(frame)
        self._voice.append(speaking)
        if speaking:
            self._voiced += FRAME_SECONDS
            self._unguessed += FRAME_SECONDS
        elif not self._voiced and self.time > self._resume_at:
            if not self._known or self._quiet >= _LONGEST_PAUSE:
                self._move_window(self.time - LEAD_IN, len(self._known))
            self._start_utterance()
        self._quiet = 0.0 if speaking else self._quiet + FRAME_SECONDS

    def _gaps(self, words: Sequence[HeardWord], least: float, since: float = 0) -> Iterator[Gap]:
        """Of the window after its settled words, where these `words` leave speech unheard."""
        reached = said_by(self._known[-1]) if self._known else 0
        return gaps(words, self._voice, self._start, max(reached, since), least)

    def _input(self, settled: list[HeardWord], unsettled: list[HeardWord]) -> Input:
        drafted = text_of(unsettled)
        # A recogniser closes whatever it has heard with a mark, so that one is not believed yet.
        draft = drafted.rstrip(_MARKS)
        start = min(self._unsettled_from, self.time)
        language = self._language if self._languages.several and (settled or draft) else None
        confidences = tuple(round(word.probability, 2) for word in unsettled)
        stability = Stability(confidences, round(self._quiet, 2), drafted[len(draft) :])
        self._last = Input("", self.time, False, None, start, draft, language, stability)
        return self._last._replace(text=text_of(settled))

    def _move_window(self, start: float, words: int) -> None:
        """Its first `words` are left behind."""
        frames = min(max(round(start / FRAME_SECONDS) - self._first, 0), len(self._frames))
        self._first += frames
        self._frames = self._frames[frames:]
        self._voice = self._voice[frames:]
        self._earlier = [*self._earlier, *(w.text for w in self._known[:words])][-_EARLIER_WORDS:]
        self._known = self._known[words:]
        self._forget()

    def state(self) -> dict[str, Any]:
        """As JSON. Given the audio from `start` on, any other transcriber goes on from here."""
        words = {"earlier": self._earlier, "known": self._known}
        place = {"start": self._first * FRAME, "time": self.time, "from": self._unsettled_from}
        return words | place | {"language": self._languages.current, "voiced": self._voiced}

    def restore(self, state: dict[str, Any]) -> int:
        """Returns the sample from which it is to be fed. A `start` alone gives a fresh one."""
        self._first = state["start"] // FRAME
        self._start_utterance()
        if "time" in state:
            self._earlier = state["earlier"]
            self._known = [HeardWord(*word) for word in state["known"]]
            self._resume_at = state["time"]
            self._guessed = state["time"]
            self._languages.current = state["language"]
            self._unsettled_from = state["from"]
            self._voiced = state["voiced"]
            self._fresh = not self._known
        return self._first * FRAME
