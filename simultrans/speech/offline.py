"""A whole recording's words and their times. With no need to hurry, each stretch is heard whole."""

from collections.abc import Iterable, Iterator

import numpy as np

from simultrans.speech.recogniser import Recogniser
from simultrans.speech.voice import FRAME, FRAME_SECONDS, LEAST_VOICE, VoiceDetector
from simultrans.speech.words import HeardWord, gaps, text_of

# In frames.
_PER_SECOND = 1 / FRAME_SECONDS
_LEAD_IN = round(0.3 * _PER_SECOND)
_LONG_PAUSE, _SHORTEST, _LONGEST = (round(seconds * _PER_SECOND) for seconds in (2, 10, 24))
# In seconds.
_UNHEARD = 1.3  # Of voice with no words, which is then heard on its own.
_EARLY = 0.12  # By which a word starts before the place that a recogniser gives it.

_EARLIER_WORDS = 32
_NOT_UNDERSTOOD = "[…]"


def transcribe(
    recogniser: Recogniser, blocks: Iterable[np.ndarray], language: str, context: str
) -> Iterator[HeardWord]:
    """Each word with the times at which it starts and ends."""
    code = recogniser.language(language)
    earlier: list[HeardWord] = []
    reached = 0.0
    for first, audio, voice in _stretches(blocks):
        if voice.sum() * FRAME_SECONDS < LEAST_VOICE:
            continue
        words = _hear_all(recogniser, audio, voice, code, context, text_of(earlier))
        lost = list(gaps(words, voice.tolist(), 0, 0, _UNHEARD))
        words = recogniser.tidy(words, code, text_of(earlier))
        # A viewer should see that something was said.
        words += [
            HeardWord(f" {_NOT_UNDERSTOOD}", gap.start + _EARLY, 0.0, gap.end) for gap in lost
        ]
        if lost:
            words.sort(key=lambda word: word.time)
        for word in words:
            place = min(round(max(word.time - _EARLY, 0) * _PER_SECOND), len(voice) - 1)
            place += int(voice[place:].argmax())  # No word starts in a silence.
            reached = max(reached, (first + place) * FRAME_SECONDS)
            yield word._replace(time=reached, end=max(first * FRAME_SECONDS + word.end, reached))
        earlier = [*earlier, *(word for word in words if word.probability)][-_EARLIER_WORDS:]


def _hear_all(
    recogniser: Recogniser,
    audio: np.ndarray,
    voice: np.ndarray,
    language: str,
    context: str,
    earlier: str = "",
) -> list[HeardWord]:
    """A recogniser may skip a quiet sentence, or stop short at a change of speaker."""
    words = recogniser.hear(audio, language, context, earlier)
    if not words:
        return words
    for gap in reversed(list(gaps(words, voice.tolist(), 0, 0, _UNHEARD))):
        first = round(gap.start * _PER_SECOND)
        last = round(gap.end * _PER_SECOND)
        if last - first < len(voice):
            part = audio[first * FRAME : last * FRAME]
            found = _hear_all(recogniser, part, voice[first:last], language, context)
            words[gap.after : gap.after] = [word.later(first * FRAME_SECONDS) for word in found]
    return words


def _stretches(blocks: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Cut at pauses: each one's first frame, its samples, and which of its frames have a voice."""
    detector = VoiceDetector()
    left = np.zeros(0, np.float32)
    first = 0
    frames: list[np.ndarray] = []
    voiced: list[bool] = []
    for block in blocks:
        left = np.concatenate([left, block])
        while len(left) >= FRAME:
            frames.append(left[:FRAME])
            voiced.append(detector.hears(left[:FRAME]))
            left = left[FRAME:]
            cut = 0
            if not any(voiced):
                cut = max(len(frames) - _LEAD_IN, 0)
            elif len(frames) > _LONG_PAUSE and not any(voiced[-_LONG_PAUSE:]):
                cut = len(frames) - _LONG_PAUSE + _LEAD_IN
            elif len(frames) >= _LONGEST:
                silence = np.convolve(np.logical_not(voiced), np.hanning(_PER_SECOND), "same")
                cut = _SHORTEST + int(silence[_SHORTEST:].argmax())
            if any(voiced[:cut]):
                yield first, np.concatenate(frames[:cut]), np.array(voiced[:cut])
            first += cut
            frames = frames[cut:]
            voiced = voiced[cut:]
    if any(voiced):
        yield first, np.concatenate(frames), np.array(voiced)
