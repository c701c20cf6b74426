"""What streaming costs the recogniser, and whether the whole pipeline keeps up with a recording."""

import time
from collections.abc import Iterator
from pathlib import Path

import jiwer
import numpy as np
import psutil

from benchmarks.measure import Measurement
from simultrans.data.languages import language_code, parse_pair
from simultrans.data.text import read_lines
from simultrans.live.inputs import Input
from simultrans.live.session import LiveTranslator
from simultrans.live.text.words import bare
from simultrans.progress import say
from simultrans.speech.audio import read_audio
from simultrans.speech.offline import transcribe
from simultrans.speech.recogniser import load_recogniser
from simultrans.speech.words import text_of

_PARTS = 4


def word_error_rate(heard: str, said: str) -> float:
    """In per cent, without case or punctuation."""
    found, wanted = ([*filter(None, map(bare, t.replace("-", " ").split()))] for t in (heard, said))
    return 100 * jiwer.wer(" ".join(wanted), " ".join(found))


def speech(
    live: LiveTranslator, asr: str, audio: Path, transcript: Path | None
) -> Iterator[Measurement]:
    language = language_code(parse_pair(live.pair)[0])
    recogniser = load_recogniser(asr)
    transcriber = recogniser.transcriber([language])
    stream = live.stream()
    say("Speech: streaming the recording.")
    finals = []
    marks = [(0.0, time.process_time(), 0)]

    def inputs() -> Iterator[Input]:
        for block in read_audio(audio):
            yield from transcriber.feed(block)
        yield from transcriber.finish()

    for given in inputs():
        stream.take(given)
        finals.append(given.text)
        marks.append((transcriber.time, time.process_time(), psutil.Process().memory_info().rss))
    seconds, cpu, memory = np.transpose(marks)
    edges = np.linspace(0, seconds[-1], _PARTS + 1)
    costs = np.diff(np.interp(edges, seconds, cpu)) / np.diff(edges)
    yield Measurement("recording", seconds[-1] / 60, "minutes")
    yield Measurement("recognising and translating", costs.mean(), "CPU s per s of audio")
    yield Measurement("its time, last quarter over first", costs[-1] / costs[0], "ratio")
    # Had the audio come in real time, each step would start once it and the last had arrived.
    behind = cpu[1:] + np.maximum.accumulate(seconds[1:] - cpu[:-1]) - seconds[1:]
    for name, quarter in (("first", seconds[1:] <= edges[1]), ("last", seconds[1:] > edges[-2])):
        if quarter.any():
            yield Measurement(f"lag from computing, {name} quarter", behind[quarter].mean(), "s")
    first, last = np.interp(edges[[1, -1]], seconds, np.maximum.accumulate(memory))
    yield Measurement("peak memory", last / 2**20, "MB")
    yield Measurement("that over the first quarter's", last / first, "ratio")
    if transcript:
        say("Speech: the whole file at once.")
        said = " ".join(read_lines(transcript))
        yield Measurement("word errors, streaming", word_error_rate(" ".join(finals), said), "%")
        whole = text_of(transcribe(recogniser, read_audio(audio), language, ""))
        yield Measurement("word errors, whole file", word_error_rate(whole, said), "%")
