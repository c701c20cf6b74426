"""Audio for the tests. sample.opus is a Piper voice that reads model-written text."""

import io
import wave
from functools import cache
from pathlib import Path

import numpy as np

import simultrans
from simultrans.speech.audio import RATE, read_audio

SPEECH = Path(simultrans.__file__).parent / "data/sample.opus"
SAID = "good morning and welcome to the museum the water in this fountain is not safe to drink"


@cache
def samples():
    return np.concatenate(list(read_audio(SPEECH)))


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def pcm(audio):
    return (audio * 32767).astype("<i2").tobytes()


def wav(audio):
    """From [samples], or [samples, channels]."""
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((audio[:1].size, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm(audio))
    return content.getvalue()
