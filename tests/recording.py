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


def hear(transcriber, audio, waiting=None):
    blocks = np.array_split(audio, len(audio) // RATE)
    return [given for block in blocks for given in transcriber.feed(block, waiting)]


def settled(inputs):
    return "".join(given.text for given in inputs)


def music(seconds):
    """Plucked chords."""
    t = np.arange(RATE // 2) / RATE
    roots = np.random.default_rng(0).choice([220, 247, 262, 294, 330], 2 * seconds)
    notes = [sum(np.sin(2 * np.pi * root * k * t) for k in (1, 1.25, 1.5, 2)) for root in roots]
    return (np.concatenate([note * np.exp(-4 * t) for note in notes]) / 8).astype(np.float32)


def case(name):
    return np.concatenate(list(read_audio(Path(__file__).parent / f"offline/cases/{name}.opus")))
