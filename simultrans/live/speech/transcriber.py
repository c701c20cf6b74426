"""One speaker's audio, cut into utterances by voice activity and guessed at as it grows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.live.revisions import covered
from simultrans.live.speech.audio import RATE
from simultrans.live.speech.whisper import Whisper
from simultrans.live.stream import Input

_FRAME = 512  # Samples that the detector judges at a time.
_VOICED, _UNVOICED = 0.5, 0.35
# In seconds.
STEP = 0.8  # Between guesses.
_TICK = 0.25  # Between tellings of the time, while nobody speaks.
_LEAD_IN = 0.4  # Kept from before the voice starts.
_LEAST_VOICE = 0.25  # Less is a click or a cough.
_BREATH, _PAUSE = 0.09, 0.7  # The window may start after the one. The other ends the utterance.
_USUAL_WINDOW, _LONGEST_WINDOW = 7.0, 24.0
_KEPT = 2.0  # A window is cut no nearer than this to its end.
_LONGEST_UTTERANCE = 100  # In words. Past that, a breath ends it.
_CONTEXT_WORDS = 24
_MARKS = ".,;:!?…-。，！？"


def _voice_detector() -> Any:
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # Importing it sets one, for the whole process.
    return load_silero_vad()


class Transcriber:
    """It holds one window of audio and one utterance, and nothing older. It reads no clock."""

    def __init__(self, whisper: Whisper, unit: Unit) -> None:
        self._whisper, self._unit, self._detector = whisper, unit, _voice_detector()
        self._unjudged = np.zeros(0, np.float32)
        self._frames: list[np.ndarray] = []  # The window.
        self._samples = 0
        self._voiced = self._quiet = self._unguessed = 0.0  # In seconds.
        self._speaking, self._told = False, 0.0
        self._earlier: list[str] = []  # The last words of finished utterances.
        self._settled: list[str] = []  # This utterance's, from before the window.
        self._draft: tuple[int, ...] = ()
        self._breaths: list[tuple[int, list[str]]] = []  # Frames into the window, and its words.

    @property
    def time(self) -> float:
        return self._samples / RATE

    def feed(self, audio: np.ndarray) -> Iterator[Input]:
        """At most one guess for all of `audio`, so that a slow machine guesses less often and
        does not fall behind."""
        audio = np.concatenate([self._unjudged, audio])
        whole = len(audio) - len(audio) % _FRAME
        self._unjudged = audio[whole:]
        for frame in audio[:whole].reshape(-1, _FRAME):
            self._judge(frame)
            seconds = len(self._frames) * _FRAME / RATE
            long = len(self._settled) > _LONGEST_UTTERANCE or seconds > _LONGEST_WINDOW * 2 / 3
            if self._voiced and self._quiet >= (_BREATH if long else _PAUSE):
                yield from self.finish(self._quiet >= _PAUSE)
            elif seconds >= _LONGEST_WINDOW:
                yield from self.finish(False)
        # A guess in a breath has a whole last word, and shows where the window can be cut.
        breath = self._quiet >= _BREATH
        wait = STEP / 3 if breath and self._unguessed > self._quiet else STEP
        if self._voiced >= _LEAST_VOICE and self._unguessed >= wait:
            yield from self._guess(breath)
        elif not self._voiced and self.time - self._told >= _TICK:
            self._told = self.time
            yield Input("", self.time)

    def finish(self, ends_sentence: bool = True) -> Iterator[Input]:
        """End the utterance."""
        heard = self._voiced >= _LEAST_VOICE or self._settled
        words = self._settled + self._transcribe() if heard else []
        self._earlier = (self._earlier + words)[-_CONTEXT_WORDS:]
        self._frames, self._settled, self._breaths, self._draft = [], [], [], ()
        self._voiced = self._unguessed = 0.0
        if heard:
            text = units.join(words, self._unit)
            # A speaker may pause in mid-sentence. The stream's own silence ends that one.
            yield Input(text, self.time, ends_sentence and text.endswith(tuple(".!?。！？")), True)

    def _judge(self, frame: np.ndarray) -> None:
        with torch.inference_mode():
            chance = float(self._detector(torch.from_numpy(frame), RATE))
        self._speaking = chance >= (_UNVOICED if self._speaking else _VOICED)
        seconds = _FRAME / RATE
        self._samples += _FRAME
        self._frames.append(frame)
        self._voiced += seconds * self._speaking
        self._quiet = 0.0 if self._speaking else self._quiet + seconds
        if self._voiced:
            self._unguessed += seconds
        else:
            del self._frames[: -round(_LEAD_IN / seconds)]

    def _transcribe(self) -> list[str]:
        context = units.join((self._earlier + self._settled)[-_CONTEXT_WORDS:], self._unit)
        found = self._whisper.transcribe(
            np.concatenate(self._frames or [np.zeros(_FRAME, np.float32)]), context, self._draft
        )
        self._draft, self._unguessed = found.tokens, 0.0
        return units.split(found.text, self._unit)

    def _guess(self, breath: bool) -> Iterator[Input]:
        words = self._transcribe()
        # Whisper closes whatever it has heard with a mark, so that one is not believed yet.
        text = units.join(self._settled + words, self._unit).rstrip(_MARKS)
        if breath and words:
            self._breaths.append((len(self._frames) - 1, words))
        self._shorten(words)
        yield Input(text, self.time, final=False)

    def _shorten(self, words: list[str]) -> None:
        """Move the window's start up to a breath whose words the latest guess bears out."""
        seconds = _FRAME / RATE
        if len(self._frames) * seconds < _USUAL_WINDOW:
            return
        for frames, before in reversed(self._breaths):
            count = covered(before, words)[0]
            same_end = covered(before[-1:], words[count - 1 : count]) == (1, 0)
            if (len(self._frames) - frames) * seconds >= _KEPT and same_end and count < len(words):
                self._settled += words[:count]
                self._frames = self._frames[frames:]
                self._breaths = [
                    (at - frames, later[covered(words[:count], later)[0] :])
                    for at, later in self._breaths
                    if at > frames
                ]
                self._draft = self._whisper.tokens(units.join(words[count:], self._unit))
                return
