"""Talks read by synthetic voices, to evaluate on and to train on.

    pip install piper-tts
    python benchmarks/experiments/synthesise_talks.py TALKS valid|test OUT
    python benchmarks/experiments/synthesise_talks.py TEXTS train OUT

OUT gets talks.yaml, talks.en and audio/, and for evaluation talks.de.

TALKS holds those three files. Its first four talks are for validation. They take three voices in
turn, and keep their speakers' pauses. Every second one has reverberation, and noise 15 dB under
the voice.

TEXTS holds the text that `simultrans.recipes.auto` learns from. Its last sentences are read ten to
a talk, each talk at a pitch, speed and level of noise of its own, with pauses inside sentences too.
"""

import sys
import wave
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from simultrans.data.text import read_lines
from simultrans.offline.talks import read_talks
from simultrans.recipes.auto import sentences

VOICES = ("en_US/john/medium", "en_US/ljspeech/medium", "en_GB/cori/high")
RATE = 22_050
NOISE_DB = 15
REVERBERATION_SECONDS = 0.4
TRAINING_TALKS = 16
TRAINING_VOICES = 2  # The third takes five times as long.
SENTENCES_PER_TALK = 10
HESITATING = 0.35

Spoken = list[tuple[float, np.ndarray]]  # Each segment's audio, after so many seconds of silence.


@cache
def load_voice(folder: str) -> PiperVoice:
    name = f"en/{folder}/{folder.replace('/', '-')}.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    return PiperVoice.load(model, config)


def in_a_hall(audio: np.ndarray, rng: np.random.Generator, noise_db: float) -> np.ndarray:
    seconds = np.arange(int(REVERBERATION_SECONDS * RATE)) / RATE
    echo = rng.normal(size=len(seconds)) * 1e-3 ** (seconds / REVERBERATION_SECONDS)
    echo *= 0.4 / np.linalg.norm(echo)
    echo[0] = 1
    size = 1 << len(audio).bit_length()
    audio = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(echo, size))[: len(audio)]
    noise = np.convolve(rng.normal(size=len(audio)), 0.9 ** np.arange(50), "same")  # A rumble.
    return audio + noise * audio.std() / noise.std() * 10 ** (-noise_db / 20)


def say(text: str, talk: int, length: float) -> np.ndarray:
    steady = SynthesisConfig(length_scale=length, noise_scale=0.0, noise_w_scale=0.0)  # It repeats.
    chunks = load_voice(VOICES[talk % len(VOICES)]).synthesize(text, steady)
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def record(path: Path, spoken: Spoken, number: int, noise_db: float | None) -> list[dict]:
    """Write one talk, and return its segments."""
    parts = []
    segments = []
    for pause, audio in spoken:
        parts.append(np.zeros(int(pause * RATE)))
        offset = sum(map(len, parts)) / RATE
        segments.append({"wav": path.name, "offset": offset, "duration": len(audio) / RATE})
        parts.append(audio)
    audio = np.concatenate([*parts, np.zeros(RATE)])
    audio = in_a_hall(audio, np.random.default_rng(number), noise_db) if noise_db else audio
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((audio / np.abs(audio).max() * 30_000).astype("<i2").tobytes())
    print(f"{path.name}: {len(audio) / RATE / 60:.1f} minutes", flush=True)
    return segments


def for_evaluation(folder: Path, split: str, audio: Path) -> tuple[list[dict], dict[str, list]]:
    english = list(read_lines(folder / "talks.en"))
    talks = read_talks(folder / "talks.yaml", folder / "talks.de")
    talks = {"valid": talks[:4], "test": talks[4:]}[split]
    segments = []
    for number, talk in enumerate(talks):
        ends = [0.0, *(segment.offset + segment.duration for segment in talk.segments)]
        spoken = [
            (float(np.clip(segment.offset - end, 0.2, 3)), say(english[line], number, 1.1))
            for line, segment, end in zip(talk.lines, talk.segments, ends, strict=False)
        ]
        segments += record(audio / talk.name, spoken, number, NOISE_DB if number % 2 else None)
    return segments, {
        "en": [english[line] for talk in talks for line in talk.lines],
        "de": [text for talk in talks for text in talk.references],
    }


def for_training(folder: Path, audio: Path) -> tuple[list[dict], dict[str, list]]:
    lines = sentences(folder)[-TRAINING_TALKS * SENTENCES_PER_TALK :]
    segments = []
    for number in range(TRAINING_TALKS):
        rng = np.random.default_rng(number)
        voice = number % TRAINING_VOICES
        spoken = []
        pitch = rng.uniform(0.86, 1.14)
        length = rng.uniform(0.95, 1.3)
        for line in lines[number * SENTENCES_PER_TALK :][:SENTENCES_PER_TALK]:
            words = line.split()
            cut = rng.integers(2, len(words) - 1) if rng.random() < HESITATING else 0
            sound = say(" ".join(words[cut:]), voice, length * pitch)
            if cut:
                first = say(" ".join(words[:cut]).rstrip(",") + ",", voice, length * pitch)
                sound = np.concatenate([first, np.zeros(int(rng.uniform(0, 0.6) * RATE)), sound])
            places = np.arange(0, len(sound) - 1, pitch)
            spoken.append((rng.gamma(2, 0.3), np.interp(places, np.arange(len(sound)), sound)))
        noise_db = rng.uniform(8, 25) if number % 4 else None
        segments += record(audio / f"{number:02d}.wav", spoken, number, noise_db)
    return segments, {"en": lines}


def main(folder: str, split: str, out: str) -> None:
    (audio := Path(out, "audio")).mkdir(parents=True, exist_ok=True)
    if split == "train":
        segments, sides = for_training(Path(folder), audio)
    else:
        segments, sides = for_evaluation(Path(folder), split, audio)
    Path(out, "talks.yaml").write_text(yaml.safe_dump(segments, default_flow_style=None))
    for language, lines in sides.items():
        Path(out, f"talks.{language}").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
