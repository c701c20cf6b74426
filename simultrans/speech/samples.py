"""A program's audio samples, at any rate, become a recogniser's guesses."""

from collections.abc import Iterator

import av
import numpy as np
from numpy.typing import ArrayLike

from simultrans.errors import UserError
from simultrans.live.inputs import Input
from simultrans.speech.audio import Resampler
from simultrans.speech.transcriber import Transcriber

_LOWEST_RATE = 4000
_HIGHEST_RATE = 384_000
_LOUDEST = 4.0  # Floats may overshoot a little.


class Samples:
    def __init__(self, transcriber: Transcriber) -> None:
        self._transcriber = transcriber
        self._resampler = Resampler()
        self._rate = 0

    def push(self, samples: ArrayLike, rate: int) -> Iterator[Input]:
        """Bad samples are refused before any is heard."""
        audio = _as_floats(samples)
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise UserError(f"The rate is {rate}. Give the samples in a second, such as 16000.")
        if not len(audio):
            return
        if rate != self._rate:
            yield from self._drain()
        self._rate = rate
        frame = av.AudioFrame.from_ndarray(audio[None], "flt", "mono")
        frame.sample_rate = int(rate)
        yield from self._transcriber.feed(self._resampler.frame(frame))

    def finish(self) -> Iterator[Input]:
        yield from self._drain()
        yield from self._transcriber.finish()

    def _drain(self) -> Iterator[Input]:
        held = self._resampler.frame(None)
        self._resampler = Resampler()
        return self._transcriber.feed(held)


def _as_floats(samples: ArrayLike) -> np.ndarray:
    audio = (
        np.frombuffer(samples, "<i2")
        if isinstance(samples, bytes) and len(samples) % 2 == 0
        else np.asarray(samples)
    )
    if audio.ndim == 2 and audio.shape[1] == 1:
        audio = audio[:, 0]
    if audio.dtype == np.int16:
        audio = audio / 32768
    if audio.ndim != 1 or audio.dtype.kind != "f" or not (np.abs(audio) <= _LOUDEST).all():
        raise UserError("Give one channel of samples: floats from -1 to 1, or 16-bit integers.")
    return np.ascontiguousarray(audio, np.float32)
