"""Speech in, with a real Whisper. speech.opus is a Piper voice that reads model-written text."""

import io
import json
import sys
import wave
from pathlib import Path

import av
import numpy as np
import pytest
import srt

from simultrans.bench.speech import word_error_rate
from simultrans.errors import UserError, require_extra
from simultrans.live.speech.audio import RATE, read_audio
from simultrans.live.speech.transcriber import Transcriber
from simultrans.live.speech.whisper import Whisper

SPEECH = Path(__file__).parents[1] / "speech.opus"
SAID = "good morning and welcome to the museum the water in this fountain is not safe to drink"
BETWEEN_SENTENCES = 4.0  # In seconds.
OPTIONS = ["translate", "--stream", "--model", "google-t5/t5-small", "--pair", "en-de"]
OPTIONS += ["--asr", "openai/whisper-base"]


@pytest.fixture(scope="module")
def samples():
    return np.concatenate(list(read_audio(SPEECH)))


def wav(samples):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return content.getvalue()


def music(seconds):
    """Plucked chords."""
    t = np.arange(RATE // 2) / RATE
    roots = np.random.default_rng(0).choice([220, 247, 262, 294, 330], 2 * seconds)
    notes = [sum(np.sin(2 * np.pi * root * k * t) for k in (1, 1.25, 1.5, 2)) for root in roots]
    return (np.concatenate([note * np.exp(-4 * t) for note in notes]) / 8).astype(np.float32)


def test_silence_noise_and_music_yield_no_words_and_speech_goes_on_after_them(samples):
    noise = np.random.default_rng(0).normal(0, 0.05, 4 * RATE).astype(np.float32)
    nothing = np.concatenate([np.zeros(5 * RATE, np.float32), music(8), noise])
    transcriber = Transcriber(Whisper("openai/whisper-base", "en"), "word")

    def hear(audio):
        blocks = np.array_split(audio, len(audio) // RATE)
        return [arrival for block in blocks for arrival in transcriber.feed(block)]

    for _ in range(2):
        assert not any(arrival.text for arrival in hear(nothing))
        heard = hear(np.concatenate([samples, nothing[: 2 * RATE]]))
        finals = " ".join(arrival.text for arrival in heard if arrival.final)
        assert word_error_rate(finals, SAID) < 12 and "not safe" in finals


def test_a_file_gives_words_timed_to_the_recording_and_a_pause_ends_a_sentence(
    cli, samples, tmp_path
):
    """Whether Whisper writes a full stop in a short pause depends on the CPU's rounding."""
    between = int(BETWEEN_SENTENCES * RATE)
    paused = np.insert(samples, between, np.zeros(3 * RATE))
    (tmp_path / "a.wav").write_bytes(wav(paused))
    rows = cli(*OPTIONS, "--format=jsonl", tmp_path / "a.wav").out.splitlines()
    words = {word["word"].strip(".,"): word for word in map(json.loads, rows)}
    assert words["Museum"]["line"] < words["nicht"]["line"]
    assert 0 < words["Museum"]["time"] < BETWEEN_SENTENCES + 3 < words["nicht"]["time"]
    times = [json.loads(row)["time"] for row in rows]
    assert times == sorted(times) and times[-1] < len(paused) / RATE + 0.1


def test_piped_audio_gives_captions(cli, samples):
    late = np.concatenate([np.zeros(10 * RATE), samples])
    cues = list(srt.parse(cli(*OPTIONS, "--format=srt", stdin=wav(late)).out))
    assert cues[0].start.total_seconds() > 10 and "nicht" in " ".join(c.content for c in cues)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.mp4", "aac"), ("a.flac", "flac"), ("a.mkv", "flac")]
)
def test_formats_rates_and_channels_give_the_same_sound(name, codec, samples, tmp_path):
    with av.open(SPEECH) as source, av.open(tmp_path / name, "w") as target:
        stream = target.add_stream(codec, 44_100, layout="stereo")
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    found = np.concatenate(list(read_audio(tmp_path / name)))

    def loudness(audio):
        return np.abs(audio[: len(samples) // 3200 * 3200]).reshape(-1, 3200).mean(axis=1)

    assert len(found) == pytest.approx(len(samples), abs=RATE / 5)
    assert np.corrcoef(loudness(found), loudness(samples))[0, 1] > 0.9


def test_bad_input_gets_one_message(cli, tmp_path, monkeypatch):
    for content in (b"", b"Not a recording.\n", b"#EXTM3U\n#EXTINF:1,\nother.wav\n"):
        (tmp_path / "a.wav").write_bytes(content)
        with pytest.raises(UserError, match="is not audio or video"):
            list(read_audio(tmp_path / "a.wav"))
    with pytest.raises(UserError, match="is a t5 model"):
        Whisper("google-t5/t5-small", "en")
    assert "does not exist" in cli(*OPTIONS, tmp_path / "none.wav").error
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UserError, match=r"pip install '\.\[speech\]'"):
        require_extra("speech", "Speech", "av")
