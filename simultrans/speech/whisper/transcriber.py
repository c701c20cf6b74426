"""Whisper on speech that is still going on. It guesses at the last few seconds again and again.

Some guesses are anchors, which settle words. The others only bring a draft, and are skipped by a
machine that is behind.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from simultrans.live.inputs import Input
from simultrans.live.text.words import bare
from simultrans.speech.audio import RATE
from simultrans.speech.languages import Languages
from simultrans.speech.transcriber import BREATH, LEAD_IN, Transcriber
from simultrans.speech.voice import FRAME_SECONDS
from simultrans.speech.whisper.model import Question, WhisperModel, WhisperWindow
from simultrans.speech.words import SENTENCE_MARKS, Gap, HeardWord, text_of

# In seconds.
_ANCHOR_STEP = 2.2
_AFTER_BREATH = 0.6  # Of speech, which shows whether a sentence ended at the breath.
_UNHEARD = 1.8  # Of speech with no words.
_AGAIN = 1.0  # Of the audio that is encoded, a draft encodes so much again.
_UNFINISHED = 0.15  # A word this near the end of the audio may not be whole.
_SAME_PLACE = 0.1
_SETTLING = 0.4  # A word is settled once the next began this long ago.
_USUAL_WINDOW = 12.0  # Past this, the window's start moves up.
_LONGEST_WINDOW = 24.0
_KEPT = 5.0  # Of settled speech, which then stays in the window as its context.

_SURE = 0.7  # A probability.

log = logging.getLogger("simultrans")


class Whisper(WhisperModel):
    def transcriber(
        self, languages: Sequence[str], context: str = "", warn: Callable[[str], None] = log.warning
    ) -> Transcriber:
        codes = [self.language(label) for label in languages]
        return _WhisperTranscriber(self, Languages(codes, warn), context)

    def hear(
        self, audio: np.ndarray, language: str, context: str = "", earlier: str = ""
    ) -> list[HeardWord]:
        question = Question(language, len(audio) / RATE, earlier=earlier, context=context)
        return self.encode(audio).transcribe(question)

    def tidy(self, words: Sequence[HeardWord], language: str, earlier: str) -> list[HeardWord]:
        """Whisper leaves out hesitations and stutters by itself."""
        return list(words)


def _new_words(known: list[HeardWord], found: Sequence[HeardWord], start: float) -> list[HeardWord]:
    """Timed from `start`. The same word at the same place in the audio has been heard twice."""
    words = known.copy()
    for word in (word.later(start) for word in found):
        near = (old for old in words if abs(old.time - word.time) < _SAME_PLACE)
        if len(word.text) == 1 or all(
            bare(old.text.strip()) != bare(word.text.strip()) for old in near
        ):
            words.append(word)
    return words[len(known) :]


class _WhisperTranscriber(Transcriber):
    step = 0.8

    def __init__(self, model: WhisperModel, languages: Languages, context: str) -> None:
        super().__init__(languages, context)
        self._model = model
        self._window: WhisperWindow | None = None  # As the last guess encoded it.

    def _start_utterance(self) -> None:
        super()._start_utterance()
        self._anchored = self.time
        self._since_breath: float | None = None  # Speech since one that no anchor has judged.
        self._expected = ""  # What the last anchor left unsettled,
        self._drafted = ""  # and the last guess.

    def _forget(self) -> None:
        self._window = None

    def restore(self, state: dict[str, Any]) -> int:
        first = super().restore(state)
        self._anchored = self._guessed
        return first

    def _judge(self, frame: np.ndarray) -> None:
        breathed = self._voiced and self._quiet >= BREATH
        super()._judge(frame)
        if self._voice[-1] and (breathed or self._since_breath is not None):
            self._since_breath = (self._since_breath or 0.0) + FRAME_SECONDS

    def _guess(self, behind: bool) -> Iterator[Input]:
        if (self._since_breath or 0) >= _AFTER_BREATH:
            self._since_breath = None
            yield self._anchor()
        elif self.time - self._anchored >= _ANCHOR_STEP:
            yield self._anchor()
        elif not behind:
            words = self._transcribe(self._drafted)
            self._drafted = text_of(words)
            yield self._input([], words)

    def _close(self) -> list[HeardWord]:
        words = self._transcribe(self._expected, closing=True)
        self._known = self._known + words
        self._shorten(self.time)
        return words

    def _transcribe(
        self, expected: str, closing: bool = False, anchor: bool = False
    ) -> list[HeardWord]:
        """The window's words after the settled ones."""
        settles = closing or anchor
        # An encoding that is partly reused gives more errors, so only drafts have one.
        reused = None if settles else self._window
        self._window = window = self._model.encode(np.concatenate(self._frames), reused, _AGAIN)
        language = self._languages.current
        if self._fresh and self._languages.several:
            language = self._languages.choose(window.languages(), self._voiced)
        earlier = "".join(self._earlier) if language == self._languages.current else ""
        if settles:
            self._languages.check(window.languages, min(self._voiced, self.time - self._start))
            self._languages.current = language
            self._earlier = self._earlier if earlier else []
        self._language = language
        until = self.time - self._start - (0 if closing or self._quiet else _UNFINISHED)
        until -= max(self._quiet - 2 * BREATH, 0)
        question = Question(language, until, text_of(self._known), earlier, self.context, expected)
        words = _new_words(self._known, window.transcribe(question), self._start)
        if settles and (self._known or words):
            for gap in reversed(list(self._gaps(words, _UNHEARD))):
                words[gap.after : gap.after] = self._hear_alone(gap, words, self._start + until)
        return words

    def _hear_alone(self, gap: Gap, words: list[HeardWord], until: float) -> list[HeardWord]:
        """Whisper may skip a quiet sentence, or stop short at a change of speaker."""
        first, last = (round((time - self._start) / FRAME_SECONDS) for time in gap[1:])
        window = self._model.encode(np.concatenate(self._frames[first:last]))
        alone = Question(self._language, min(gap.end, until) - gap.start, context=self.context)
        return _new_words([*self._known, *words], window.transcribe(alone), gap.start)

    def _anchor(self) -> Input:
        words = self._transcribe(self._expected, anchor=True)
        count = 0 if self._language_is_open else self._settling(words)
        self._anchored = self.time
        overlong = self.time - self._start >= _LONGEST_WINDOW
        count = len(words) if overlong else count
        given = self._input(words[:count], words[count:])
        self._known = self._known + words[:count]
        self._expected = self._drafted = text_of(words[count:])
        if count:
            self._fresh = False
            self._unsettled_from = words[count].time if words[count:] else self.time
        if overlong:  # Nothing in it was like speech.
            self._move_window(self.time - LEAD_IN, len(self._known))
        self._shorten(self._unsettled_from)
        return given

    def _settling(self, words: list[HeardWord]) -> int:
        """How many of these words settle. A doubtful one waits for the next anchor, which hears
        more of what follows, unless its sentence has ended."""
        ripe = words[: sum(word.time <= self.time - _SETTLING for word in words[1:])]
        doubtful = (w.probability < _SURE and w.time > self._anchored - _SETTLING for w in ripe)
        sure = next((i for i, doubt in enumerate(doubtful) if doubt), len(ripe))
        ends = (i for i, word in enumerate(ripe, 1) if word.text.endswith(SENTENCE_MARKS))
        return max([sure, *ends])

    def _shorten(self, settled_until: float) -> None:
        dropped = sum(word.time < settled_until - _KEPT for word in self._known) - 1
        if self.time - self._start >= _USUAL_WINDOW and dropped > 0:
            self._move_window(self._known[dropped].time - _UNFINISHED, dropped)
