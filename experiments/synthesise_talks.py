"""Talks read by synthetic voices, for `evaluate --segments --asr` and `bench --only speech`.

    pip install piper-tts
    python experiments/synthesise_talks.py TALKS valid|test OUT

TALKS holds talks.en, talks.de and talks.yaml. The first four talks are for validation. OUT gets
the same three files and audio/. The talks take three voices in turn, and keep their speakers'
pauses. Every second talk has reverberation, and noise 15 dB under the voice.
"""

import sys
import wave
from pathlib import Path

import numpy as np
import yaml
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from simultrans.data.text import read_lines
from simultrans.evaluation.talks import read_talks

VOICES = ("en_US/john/medium", "en_US/ljspeech/medium", "en_GB/cori/high")
RATE = 22_050
NOISE_DB, REVERBERATION_SECONDS = 15, 0.4
STEADY = SynthesisConfig(length_scale=1.1, noise_scale=0.0, noise_w_scale=0.0)  # So it repeats.


def load_voice(folder: str) -> PiperVoice:
    name = f"en/{folder}/{folder.replace('/', '-')}.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    return PiperVoice.load(model, config)


def in_a_hall(audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    seconds = np.arange(int(REVERBERATION_SECONDS * RATE)) / RATE
    echo = rng.normal(size=len(seconds)) * 1e-3 ** (seconds / REVERBERATION_SECONDS)
    echo *= 0.4 / np.linalg.norm(echo)
    echo[0] = 1
    size = 1 << len(audio).bit_length()
    audio = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(echo, size))[: len(audio)]
    noise = np.convolve(rng.normal(size=len(audio)), 0.9 ** np.arange(50), "same")  # A rumble.
    return audio + noise * audio.std() / noise.std() * 10 ** (-NOISE_DB / 20)


def main(folder: str, split: str, out: str) -> None:
    english = list(read_lines(Path(folder, "talks.en")))
    talks = read_talks(Path(folder, "talks.yaml"), Path(folder, "talks.de"))
    talks = {"valid": talks[:4], "test": talks[4:]}[split]
    Path(out, "audio").mkdir(parents=True, exist_ok=True)
    segments = []
    for number, talk in enumerate(talks):
        voice, parts, spoken_until = load_voice(VOICES[number % len(VOICES)]), [], 0.0
        for line, segment in zip(talk.lines, talk.segments, strict=True):
            parts.append(np.zeros(int(np.clip(segment.offset - spoken_until, 0.2, 3) * RATE)))
            spoken_until = segment.offset + segment.duration
            chunks = voice.synthesize(english[line], STEADY)
            offset = sum(map(len, parts)) / RATE
            parts.append(np.concatenate([chunk.audio_float_array for chunk in chunks]))
            segments.append({"wav": talk.name, "offset": offset, "duration": len(parts[-1]) / RATE})
        audio = np.concatenate([*parts, np.zeros(RATE)])
        audio = in_a_hall(audio, np.random.default_rng(number)) if number % 2 else audio
        with wave.open(str(Path(out, "audio", talk.name)), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((audio / np.abs(audio).max() * 30_000).astype("<i2").tobytes())
        print(f"{talk.name}: {len(audio) / RATE / 60:.1f} minutes", flush=True)
    Path(out, "talks.yaml").write_text(yaml.safe_dump(segments, default_flow_style=None))
    sides = {
        "en": [english[line] for talk in talks for line in talk.lines],
        "de": [text for talk in talks for text in talk.references],
    }
    for language, lines in sides.items():
        Path(out, f"talks.{language}").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
