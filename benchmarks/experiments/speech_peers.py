"""Recognisers' word errors, and their CPU time on one thread, in one run.

    python benchmarks/experiments/speech_peers.py TALKS LANGUAGE ENGINE...

TALKS holds audio/, talks.yaml and talks.LANGUAGE, and may hold context/. An ENGINE is one of:

    live:MODEL       ours, as the audio comes
    context:MODEL    that, with each talk's context
    whole:MODEL      ours, as `subtitle` hears
    buffered:MODEL   transformers' Parakeet in int8, on a sliding buffer
    release:FOLDER   whisper-base, live, in a checkout of commit dc93927
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

RATE = 16_000
# Of the sliding buffer, in frames of 80 ms. Its words come 1.3 to 2.6 s after they were said.
LEFT = 48
CHUNK = 16
RIGHT = 16
FRAME = 1280

Engine = Callable[[np.ndarray, str], str]  # From audio and its context.


def streamed(transcriber: Any, audio: np.ndarray) -> str:
    blocks = np.array_split(audio, 10 * len(audio) // RATE)
    inputs = [given for block in blocks for given in transcriber.feed(block)]
    return "".join(given.text for given in (*inputs, *transcriber.finish()))


def ours(kind: str, model: str, language: str) -> Engine:
    from simultrans.speech.offline import transcribe
    from simultrans.speech.recogniser import load_recogniser
    from simultrans.speech.words import text_of

    recogniser = load_recogniser(model)
    if kind == "whole":
        return lambda audio, context: text_of(transcribe(recogniser, [audio], language, context))
    return lambda audio, context: streamed(recogniser.transcriber([language], context), audio)


def release(kind: str, folder: str, language: str) -> Engine:
    from simultrans.live.speech.transcriber import Transcriber
    from simultrans.live.speech.whisper import Whisper

    whisper = Whisper("openai/whisper-base")
    return lambda audio, _: streamed(Transcriber(whisper, [language]), audio)


def buffered(kind: str, model: str, language: str) -> Engine:
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(model)
    network = transformers.ParakeetForTDT.from_pretrained(model).eval()
    linear = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    torch.ao.quantization.quantize_dynamic(network.encoder.layers, linear, inplace=True)

    def run(audio: np.ndarray, _: str) -> str:
        pieces = []
        for start in range(0, len(audio) // FRAME, CHUNK):
            first = max(start - LEFT, 0)
            buffer = audio[first * FRAME : (start + CHUNK + RIGHT) * FRAME]
            features = processor.feature_extractor(buffer, sampling_rate=RATE, return_tensors="pt")
            output = network.generate(**features, return_dict_in_generate=True)
            durations = output.durations[0]
            frames = (first + durations.cumsum(0) - durations).tolist()
            in_chunk = False  # A word belongs to the chunk in which it starts.
            for token, frame in zip(output.sequences[0].tolist(), frames, strict=True):
                piece = processor.tokenizer.convert_ids_to_tokens(token)
                in_chunk = start <= frame < start + CHUNK if piece[0] == "▁" else in_chunk
                if in_chunk and not piece.startswith("<"):
                    pieces.append(piece)
        return "".join(pieces).replace("▁", " ")

    return run


def hear(engine: str, language: str, jobs: list[list[str]]) -> None:
    """In a process of its own, which may have another release on its path."""
    from simultrans.process import tune_memory

    tune_memory()
    kind, _, name = engine.partition(":")
    run = {"release": release, "buffered": buffered}.get(kind, ours)(kind, name, language)
    for path, context in jobs:
        audio = np.load(path)
        started = time.process_time()
        text = run(audio, context if kind == "context" else "")
        cpu = time.process_time() - started
        print(json.dumps([text, cpu, len(audio) / RATE, psutil.Process().memory_info().rss]))


def main(folder: str, language: str, *engines: str) -> None:
    from tempfile import TemporaryDirectory

    from benchmarks.speech import word_error_rate
    from simultrans.offline.talks import context_of, read_talks, recordings
    from simultrans.speech.audio import read_audio

    talks = read_talks(Path(folder, "talks.yaml"), Path(folder, f"talks.{language}"))
    said = [" ".join(talk.references) for talk in talks]
    contexts = Path(folder, "context") if Path(folder, "context").is_dir() else None
    with TemporaryDirectory() as scratch:
        jobs = []
        for talk, file in zip(talks, recordings(talks, Path(folder, "audio")), strict=True):
            np.save(path := f"{scratch}/{len(jobs)}.npy", np.concatenate(list(read_audio(file))))
            jobs.append([path, context_of(talk, contexts, "utf-8")])
        for engine in engines:
            root = (
                engine.removeprefix("release:")
                if "release:" in engine
                else Path(__file__).parents[2]
            )
            env = os.environ | {"PYTHONPATH": str(root), "OMP_NUM_THREADS": "1"}
            command = [sys.executable, __file__, "--hear", engine, language, json.dumps(jobs)]
            output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout
            heard, cpu, seconds, memory = zip(*map(json.loads, output.splitlines()), strict=True)
            errors = word_error_rate(" ".join(heard), " ".join(said))
            print(
                f"{engine}: {errors:.1f}% word errors, "
                f"{sum(cpu) / sum(seconds):.3f} CPU s a second, "
                f"{memory[0] >> 20} MB after the first talk and {memory[-1] >> 20} after the last",
                flush=True,
            )
            print(json.dumps(heard, ensure_ascii=False), file=sys.stderr)


if __name__ == "__main__":
    if sys.argv[1] == "--hear":
        hear(sys.argv[2], sys.argv[3], json.loads(sys.argv[4]))
    else:
        main(*sys.argv[1:])
