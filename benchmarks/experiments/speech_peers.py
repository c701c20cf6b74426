"""CPU time on one thread and word errors: ours and WhisperLiveKit's, in one run.

    python benchmarks/experiments/speech_peers.py MODEL TALKS [PEER_PYTHON]

TALKS holds audio/, talks.yaml and talks.en, and may hold context/.
PEER_PYTHON is the Python of an environment with this project and `whisperlivekit`. The peer runs
its default, SimulStreaming with CTranslate2's encoder in int8, and guesses as often as we do.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speech import word_error_rate
from simultrans.data.text import read_lines
from simultrans.offline.talks import read_talks
from simultrans.process import tune_memory
from simultrans.speech.audio import RATE, read_audio

Engine = Callable[[np.ndarray, str], str]  # From audio and its context.


def blocks(audio: np.ndarray, seconds: float) -> list[np.ndarray]:
    return np.array_split(audio, int(len(audio) / RATE / seconds))


def through(transcriber: Any, audio: np.ndarray) -> Iterable[Any]:
    for block in blocks(audio, 0.1):
        yield from transcriber.feed(block)
    yield from transcriber.finish()


def ours(model: str) -> Engine:
    from simultrans.speech.transcriber import Transcriber
    from simultrans.speech.whisper import Whisper

    whisper = Whisper(model)
    return lambda audio, context: "".join(
        given.text for given in through(Transcriber(whisper, ["en"], context), audio)
    )


def peer(model: str) -> Engine:
    from ctranslate2.converters import TransformersConverter
    from transformers.utils import cached_file
    from whisperlivekit.core import TranscriptionEngine
    from whisperlivekit.simul_whisper.backend import SimulStreamingOnlineProcessor

    with tempfile.TemporaryDirectory() as folder:
        TransformersConverter(model, copy_files=["tokenizer.json"]).convert(
            folder, None, "int8", True
        )
        weights = str(Path(cached_file(model, "config.json")).parent)
        paths = {"encoder_model_path": folder, "decoder_model_path": weights}
        engine = TranscriptionEngine(lan="en", backend="faster-whisper", warmup_file="", **paths)

    def run(audio: np.ndarray, _: str) -> str:
        online = SimulStreamingOnlineProcessor(engine.asr)
        words = []
        seconds = 0.0
        for block in blocks(audio, 0.8):
            online.insert_audio_chunk(block, seconds := seconds + len(block) / RATE)
            words += online.process_iter()[0]
        return "".join(word.text for word in (*words, *online.process_iter(is_last=True)[0]))

    return run


def measure(name: str, model: str, folder: Path) -> None:
    tune_memory()
    engine = {"ours": ours, "peer": peer}[name.split()[0]](model)
    english = list(read_lines(folder / "talks.en"))
    heard = []
    said = []
    seconds = 0.0
    cpu = 0.0
    for talk in read_talks(folder / "talks.yaml", folder / "talks.en"):
        audio = np.concatenate(list(read_audio(folder / "audio" / talk.name)))
        about = (folder / "context" / talk.name).with_suffix(".txt")
        started = time.process_time()
        heard.append(engine(audio, " ".join(read_lines(about)) if "context" in name else ""))
        seconds = seconds + len(audio) / RATE
        cpu = cpu + time.process_time() - started
        said.append(" ".join(english[line] for line in talk.lines))
    errors = word_error_rate(" ".join(heard), " ".join(said))
    print(f"{name}: {cpu / seconds:.3f} CPU s for each second, {errors:.1f}% word errors")
    print(json.dumps(heard, ensure_ascii=False), file=sys.stderr)


def main(model: str, folder: str, peer_python: str = "") -> None:
    root = str(Path(__file__).resolve().parents[2])
    python = sys.executable
    runs = [("ours", python, root)]
    if Path(folder, "context").is_dir():
        runs.append(("ours with context", python, root))
    if peer_python:
        runs.append(("peer", peer_python, root))
    for name, program, path in runs:
        env = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        subprocess.run([program, __file__, "--engine", name, model, folder], env=env, check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--engine":
        measure(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    else:
        main(*sys.argv[1:])
