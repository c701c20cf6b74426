"""One speaker's audio becomes settled words and drafts.

The recogniser guesses at the last few seconds again and again. When it does depends on the audio
alone. Some guesses are anchors, which settle words. The others only bring a draft, and are skipped
by a machine that is behind, so a backlog gives the same words as the same audio in real time.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from simultrans.live.inputs import Input
from simultrans.live.text.words import bare
from simultrans.policies.stability import Stability
from simultrans.speech.audio import RATE
from simultrans.speech.languages import Languages
from simultrans.speech.recogniser import HeardWord, Question, Recogniser, Window
from simultrans.speech.voice import FRAME, VoiceDetector

# In seconds.
_FRAME = FRAME / RATE
STEP = 0.8  # Between guesses.
_ANCHOR_STEP = 2.2
_TICK = 0.25  # Between tellings of the time, while nobody speaks.
_LEAD_IN = 0.4  # Kept from before the voice starts.
_LEAST_VOICE = 0.25  # Less is a click or a cough.
_BREATH = 0.12  # A sentence may end at a silence this long.
_PAUSE = 0.7  # One this long ends the utterance.
_HALF_PAUSE = 0.38
_AFTER_BREATH = 0.6  # Of speech, which shows whether it did.
_LONGEST_PAUSE = 2.0  # That the window spans.
_OVERLOOKED = 2.5  # Of speech with no words.
# Of the audio that is encoded, so much is encoded again.
_DRAFT_AGAIN = 1.0
_ANCHOR_AGAIN = 2.5
_UNFINISHED = 0.15  # A word this near the end of the audio may not be whole.
_SAME_PLACE = 0.1
_SETTLING = 0.4  # A word is settled once the next began this long ago.
_USUAL_WINDOW = 16.0  # Past this, the window's start moves up.
_LONGEST_WINDOW = 24.0
_CONTEXT_WINDOW = 12.0  # The usual one, where each anchor encodes all of it.
_KEPT = 5.0  # Of settled speech, which then stays in the window as its context.
_EARLIER_WORDS = 32
_SURE = 0.7  # A probability.
_MARKS = ".,;:!?…-。，！？"
_SENTENCE_MARKS = tuple(".!?。！？।؟")

log = logging.getLogger("simultrans")


def _text(words: Sequence[HeardWord]) -> str:
    return "".join(word.text for word in words)


def _new_words(known: list[HeardWord], found: Sequence[HeardWord], start: float) -> list[HeardWord]:
    """Timed from `start`. The same word at the same place in the audio has been heard twice."""
    words = known.copy()
    for word in (word._replace(time=start + word.time) for word in found):
        near = (old for old in words if abs(old.time - word.time) < _SAME_PLACE)
        if len(word.text) == 1 or all(
            bare(old.text.strip()) != bare(word.text.strip()) for old in near
        ):
            words.append(word)
    return words[len(known) :]


class Transcriber:
    """It holds one window of audio and its words, and nothing older. It reads no clock."""

    def __init__(
        self,
        recogniser: Recogniser,
        languages: Sequence[str],
        context: str = "",
        warn: Callable[[str], None] = log.warning,
    ) -> None:
        self._recogniser = recogniser
        self.context = context
        self._detector = VoiceDetector()
        self._languages = Languages([recogniser.language(label) for label in languages], warn)
        self._unjudged = np.zeros(0, np.float32)
        self._frames: list[np.ndarray] = []  # The window.
        self._window: Window | None = None  # As the last guess encoded it,
        self._anchor_window: Window | None = None  # and the last anchor.
        self._first = 0  # The frames before it.
        self._earlier: list[str] = []  # The last words before it.
        self._known: list[HeardWord] = []  # Its settled words. Times count from the audio's start.
        self._language = self._languages.current  # Of the last guess.
        self._quiet = self._told = self._resume_at = 0.0
        self._start_utterance()

    def _start_utterance(self) -> None:
        self._voiced = self._unguessed = 0.0  # Seconds of speech: in all, and since the last guess.
        self._guessed = self._anchored = self._unsettled_from = self.time
        self._since_breath: float | None = None  # Speech since one that no anchor has judged.
        self._expected = self._drafted = ""  # What the last anchor, and guess, left unsettled.
        self._fresh = True  # None of its words is settled.
        self._last: Input | None = None  # The last guess, until it is told again.

    @property
    def time(self) -> float:
        return (self._first + len(self._frames)) * _FRAME

    def feed(self, audio: np.ndarray, waiting: float | None = None) -> Iterator[Input]:
        """Live, `waiting` has the seconds of audio that have come after this. A draft that newer
        audio has overtaken is then skipped."""
        self._unjudged = np.concatenate([self._unjudged, audio])
        while len(self._unjudged) >= FRAME:
            frame = self._unjudged[:FRAME]
            self._unjudged = self._unjudged[FRAME:]
            self._judge(frame)
            if self.time <= self._resume_at:
                continue
            waited = self.time - self._guessed
            in_breath = self._quiet >= _BREATH
            if not self._voiced:
                if self.time - self._told >= _TICK:
                    self._told = self.time
                    yield Input("", self.time)
            elif self._quiet >= _PAUSE:
                yield from self.finish()
            # A guess in a breath has a whole last word.
            elif (
                self._voiced >= _LEAST_VOICE
                and self._unguessed
                and waited >= STEP / (1 + in_breath)
            ):
                self._guessed = self.time
                self._unguessed = 0.0
                judged = (self._since_breath or 0) >= _AFTER_BREATH
                if judged or self.time - self._anchored >= _ANCHOR_STEP:
                    self._since_breath = None if judged else self._since_breath
                    yield self._anchor()
                elif waiting is None or waiting + len(self._unjudged) / RATE < STEP / 2:
                    yield self._input([], self._transcribe(self._drafted))
            elif self._quiet >= _HALF_PAUSE and not self._unguessed:
                yield from self._tell_pause()

    def _tell_pause(self) -> Iterator[Input]:
        """The last guess has heard all the speech. A policy may act on how long that has rested."""
        last = self._last
        self._last = None
        if not (last and last.time == self._guessed and last.stability and last.draft):
            return
        if last.stability.quiet < _HALF_PAUSE - _BREATH:
            stability = last.stability._replace(quiet=round(self._quiet, 2))
            yield last._replace(time=self.time, stability=stability)

    def finish(self) -> Iterator[Input]:
        """End the utterance."""
        heard = self._voiced >= _LEAST_VOICE and bool(self._frames)
        words = self._transcribe(self._expected, closing=True) if heard else []
        # A speaker may pause in mid-sentence. The stream's own silence ends that one.
        given = self._input(words, [])._replace(end=_text(words).endswith(_SENTENCE_MARKS))
        self._known += words
        self._start_utterance()
        # The next utterance is heard better after this one, if it is in the same language.
        if words and not self._languages.several:
            self._shorten()
        else:
            self._move_window(self.time - min(self._quiet, _LEAD_IN), len(self._known))
        if heard:
            yield given

    def _judge(self, frame: np.ndarray) -> None:
        speaking = self._detector.hears(frame)
        self._frames.append(frame)
        if speaking:
            if self._voiced and self._quiet >= _BREATH and self._since_breath is None:
                self._since_breath = 0.0
            if self._since_breath is not None:
                self._since_breath += _FRAME
            self._voiced = self._voiced + _FRAME
            self._unguessed = self._unguessed + _FRAME
        elif not self._voiced and self.time > self._resume_at:
            if not self._known or self._quiet >= _LONGEST_PAUSE:
                self._move_window(self.time - _LEAD_IN, len(self._known))
            self._start_utterance()
        self._quiet = 0.0 if speaking else self._quiet + _FRAME

    def _transcribe(
        self, expected: str, closing: bool = False, anchor: bool = False
    ) -> list[HeardWord]:
        """The window's words after the settled ones."""
        settles = closing or anchor
        # A context's names are found far less often in an encoding that is partly reused.
        anchored = None if self.context else self._anchor_window
        reused = (anchored, _ANCHOR_AGAIN) if settles else (self._window, _DRAFT_AGAIN)
        self._window = window = self._recogniser.encode(np.concatenate(self._frames), *reused)
        start = self._first * _FRAME
        language = self._languages.current
        if self._fresh and self._languages.several:
            language = self._languages.choose(window.languages(), self._voiced)
        earlier = "".join(self._earlier) if language == self._languages.current else ""
        if settles:
            self._anchor_window = window
            self._languages.check(window.languages, min(self._voiced, self.time - start))
            self._languages.current = language
            self._earlier = self._earlier if earlier else []
        self._language = language
        until = self.time - start - (_UNFINISHED if not (closing or self._quiet) else 0)
        until -= max(self._quiet - 2 * _BREATH, 0)
        question = Question(language, until, _text(self._known), earlier, self.context, expected)
        words = _new_words(self._known, window.transcribe(question), start)
        return words + self._overlooked(words, question) if settles else words

    def _overlooked(self, words: list[HeardWord], question: Question) -> list[HeardWord]:
        """Whisper may stop short, as at a change of speaker. The rest is then heard on its own."""
        before = [*self._known, *words]
        start = self._first * _FRAME
        reached = words[-1].time + _UNFINISHED if words else self._unsettled_from - _LEAD_IN
        if not before or start + question.until - reached < _OVERLOOKED:
            return []
        skipped = max(round((reached - start) / _FRAME), 0)
        window = self._recogniser.encode(np.concatenate(self._frames[skipped:]))
        start = start + skipped * _FRAME
        alone = Question(question.language, question.until - skipped * _FRAME, context=self.context)
        return _new_words(before, window.transcribe(alone), start)

    def _anchor(self) -> Input:
        words = self._transcribe(self._expected, anchor=True)
        count = self._settling(words)
        self._anchored = self.time
        if self._fresh and self._languages.several and self._voiced < _ANCHOR_STEP:
            count = 0  # It is too soon to be sure of the language.
        overlong = len(self._frames) * _FRAME >= _LONGEST_WINDOW
        count = len(words) if overlong else count
        given = self._input(words[:count], words[count:])
        self._known = self._known + words[:count]
        self._expected = _text(words[count:])
        if count:
            self._fresh = False
            self._unsettled_from = words[count].time if words[count:] else self.time
        if overlong:  # Nothing in it was like speech.
            self._move_window(self.time - _LEAD_IN, len(self._known))
        self._shorten()
        return given

    def _settling(self, words: list[HeardWord]) -> int:
        """How many of these words settle. A doubtful one waits for the next anchor, which hears
        more of what follows, unless its sentence has ended."""
        ripe = words[: sum(word.time <= self.time - _SETTLING for word in words[1:])]
        doubtful = (w.probability < _SURE and w.time > self._anchored - _SETTLING for w in ripe)
        sure = next((i for i, doubt in enumerate(doubtful) if doubt), len(ripe))
        ends = (i for i, word in enumerate(ripe, 1) if word.text.endswith(_SENTENCE_MARKS))
        return max([sure, *ends])

    def _shorten(self) -> None:
        dropped = sum(word.time < self._unsettled_from - _KEPT for word in self._known) - 1
        usual = _CONTEXT_WINDOW if self.context else _USUAL_WINDOW
        if len(self._frames) * _FRAME >= usual and dropped > 0:
            self._move_window(self._known[dropped].time - _UNFINISHED, dropped)

    def _input(self, settled: list[HeardWord], unsettled: list[HeardWord]) -> Input:
        self._drafted = _text(unsettled)
        # Whisper closes whatever it has heard with a mark, so that one is not believed yet.
        draft = self._drafted.rstrip(_MARKS)
        start = min(self._unsettled_from, self.time)
        language = self._language if self._languages.several and (settled or draft) else None
        confidences = tuple(round(word.probability, 2) for word in unsettled)
        stability = Stability(confidences, round(self._quiet, 2), self._drafted[len(draft) :])
        self._last = Input("", self.time, False, None, start, draft, language, stability)
        return self._last._replace(text=_text(settled))

    def _move_window(self, start: float, words: int) -> None:
        """Its first `words` are left behind."""
        frames = min(max(round(start / _FRAME) - self._first, 0), len(self._frames))
        self._first = self._first + frames
        self._frames = self._frames[frames:]
        self._window = self._anchor_window = None
        self._earlier = [*self._earlier, *(w.text for w in self._known[:words])][-_EARLIER_WORDS:]
        self._known = self._known[words:]

    def state(self) -> dict[str, Any]:
        """As JSON. Given the audio from `start` on, another transcriber goes on from here."""
        words = {"earlier": self._earlier, "known": self._known}
        place = {"start": self._first * FRAME, "time": self.time, "from": self._unsettled_from}
        return words | place | {"language": self._languages.current, "voiced": self._voiced}

    def restore(self, state: dict[str, Any]) -> int:
        """Returns the sample from which it is to be fed. A `start` alone gives a fresh one."""
        self._first = state["start"] // FRAME
        self._start_utterance()
        if "time" in state:
            self._earlier = state["earlier"]
            self._known = [HeardWord(*w) for w in state["known"]]
            self._resume_at = self._guessed = self._anchored = state["time"]
            self._languages.current = state["language"]
            self._unsettled_from = state["from"]
            self._voiced = state["voiced"]
            self._fresh = not self._known
        return self._first * FRAME
