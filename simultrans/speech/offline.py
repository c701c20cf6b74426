"""A whole recording's words and their times. With no need to hurry, each stretch is heard once."""

from collections.abc import Iterable, Iterator

import numpy as np

from simultrans.speech.audio import RATE
from simultrans.speech.recogniser import HeardWord, Question, Recogniser
from simultrans.speech.voice import FRAME, VoiceDetector

# In frames.
_PER_SECOND = RATE / FRAME
_LEAD_IN = round(0.3 * _PER_SECOND)
_LEAST_VOICE = round(0.25 * _PER_SECOND)
_LONG_PAUSE, _SHORTEST, _LONGEST = (round(seconds * _PER_SECOND) for seconds in (2, 10, 24))
_OVERLOOKED = round(1.5 * _PER_SECOND)  # Of voice after the last word.
_EARLIER_WORDS = 32
_EARLY = 0.12  # Seconds by which a word starts before the place that is attended to.


def transcribe(
    recogniser: Recogniser, blocks: Iterable[np.ndarray], language: str, context: str
) -> Iterator[HeardWord]:
    """Each word's time is its start."""
    code = recogniser.language(language)
    earlier = list[str]()
    reached = 0.0
    for first, audio, voiced in _stretches(blocks):
        done = 0
        while voiced[done:].sum() >= (_OVERLOOKED if done else _LEAST_VOICE):
            # Whisper may stop short, as at a change of speaker. The rest is then heard on its own.
            rest = audio[done * FRAME :]
            before = "" if done else "".join(earlier)
            question = Question(code, len(rest) / RATE, earlier=before, context=context)
            words = recogniser.encode(rest).transcribe(question)
            for word in words:
                place = min(done + round(max(word.time - _EARLY, 0) * _PER_SECOND), len(voiced) - 1)
                place += int(voiced[place:].argmax())  # No word starts in a silence.
                reached = max(reached, (first + place) / _PER_SECOND)
                yield word._replace(time=reached)
            earlier = [*earlier, *(word.text for word in words)][-_EARLIER_WORDS:]
            if not words:
                break
            done += round((max(word.time for word in words) + 0.3) * _PER_SECOND)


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
            first = first + cut
            frames = frames[cut:]
            voiced = voiced[cut:]
    if any(voiced):
        yield first, np.concatenate(frames), np.array(voiced)
