"""Speech in, with a real Whisper."""

import json
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import srt
import transformers
from recording import SAID, SPEECH, case, hear, music, samples, settled, silence, wav

from benchmarks.speech import word_error_rate
from simultrans import LiveTranslator
from simultrans.checks.recognisers import parakeet_agrees, whisper_agrees
from simultrans.errors import UserError, require_extra
from simultrans.models.hardware import best_device
from simultrans.speech.audio import RATE, read_audio
from simultrans.speech.languages import Languages
from simultrans.speech.offline import transcribe
from simultrans.speech.recogniser import load_recogniser
from simultrans.speech.voice import FRAME, VoiceDetector
from simultrans.speech.whisper.model import _loop
from simultrans.speech.words import text_of

BETWEEN_SENTENCES = 4.0  # In seconds.
OPTIONS = ["translate", "--stream", "--model", "google-t5/t5-small", "--pair", "en-de"]
OPTIONS += ["--asr", "openai/whisper-base"]


@pytest.fixture(scope="module")
def whisper():
    return load_recogniser("openai/whisper-base")


def test_silence_noise_and_music_yield_no_words_and_no_context_is_recited(whisper):
    noise = np.random.default_rng(0).normal(0, 0.05, 4 * RATE).astype(np.float32)
    nothing = np.concatenate([silence(5), music(8), noise])
    context = "Zebra Quantum Harbour. Zebra Quantum Harbour. Zebra Quantum Harbour."
    transcriber = whisper.transcriber(["en"], context)
    assert not any(given.text or given.draft for given in hear(transcriber, nothing))
    heard = hear(transcriber, np.concatenate([samples(), silence(2)]))
    assert word_error_rate(settled(heard), SAID) < 12 and "not safe" in settled(heard)
    # Speech played backwards is a voice, with no words to hold Whisper to.
    heard += hear(transcriber, np.concatenate([samples()[::-1], silence(2)]))
    shown = " ".join(f"{given.text} {given.draft}" for given in heard).lower()
    assert not any(word in shown for word in ("zebra", "quantum", "harbour"))


@pytest.mark.slow
@pytest.mark.long
def test_a_context_and_the_glossary_reach_the_recogniser(cli, tmp_path):
    (tmp_path / "about").write_text("The blockbooks\nWho produced the blockbooks\n")
    (tmp_path / "terms.csv").write_text("en,de\nthe blockbooks,die Blockbücher\n")
    options = [
        *OPTIONS,
        "--format=srt",
        "--show-source",
        Path(__file__).parents[1] / "live/cases/offset.mkv",
    ]
    assert "block books" in cli(*options).out
    assert "blockbooks" in cli(*options, "--context", tmp_path / "about").out
    assert "Blockbücher" in cli(*options, "--glossary", tmp_path / "terms.csv").out
    assert "with --asr" in cli(*OPTIONS[:-2], "--context", tmp_path / "about").error


@pytest.mark.slow
def test_skipped_drafts_change_no_settled_word_and_the_window_stays_short(whisper):
    audio = np.concatenate([samples(), samples()[::-1][:RATE] / 50] * 3 + [silence(1)])
    transcribers = [whisper.transcriber(["en"]) for _ in range(2)]
    live, behind = (hear(t, audio, w) for t, w in zip(transcribers, (None, 9), strict=True))
    assert [given for given in live if given.text] == [given for given in behind if given.text]
    assert len(behind) < len(live) and word_error_rate(settled(live), f"{SAID} " * 3) < 8
    assert settled(live).count("morning") == 3
    assert transcribers[0].state()["start"] > 5 * RATE


def test_another_language_is_named_once_and_told_among_several(whisper):
    audio, warnings = np.concatenate([samples(), silence(1)] * 2), []
    hear(whisper.transcriber(["de"], warn=warnings.append), audio, 9)
    assert len(warnings) == 1 and "like English, not German" in warnings[0]
    heard = hear(whisper.transcriber(["de", "fr", "en"], warn=warnings.append), audio, 9)
    assert {given.language for given in heard if given.text} == {"en"} and len(warnings) == 1
    assert word_error_rate(settled(heard), f"{SAID} " * 2) < 12


def test_a_short_utterance_keeps_the_language_unless_it_is_clear():
    languages, unsure = Languages(["en", "de"], print), {"en": 0.2, "de": 0.7}
    assert [languages.choose(unsure, seconds) for seconds in (0.5, 4)] == ["en", "de"]
    assert languages.choose({"en": 0.001, "de": 0.99}, 1) == "de"


def test_a_tuned_whisper_that_lists_no_languages_or_heads_hears_as_well(tmp_path):
    for file in Path(
        transformers.utils.cached_file("openai/whisper-base", "config.json")
    ).parent.iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
    tuned = load_recogniser(str(tmp_path))
    assert tuned.language("German") == "de"
    heard = hear(tuned.transcriber(["en"]), np.concatenate([samples(), silence(1)]))
    assert word_error_rate(settled(heard), SAID) < 12


def test_a_loop_of_any_length_is_cut_and_a_repetition_is_not():
    phrase = list(range(20))
    assert _loop(phrase * 3) == 40 and _loop(phrase * 2) == _loop([1, 1, 1]) == 0


def test_our_network_gives_the_scores_of_transformers():
    assert whisper_agrees(best_device()) and parakeet_agrees(best_device())


@pytest.mark.slow
def test_guesses_are_stored_and_replay_without_the_recogniser(cli, tmp_path):
    (tmp_path / "a.yaml").write_text("- {wav: sample.opus, offset: 0, duration: 8}")
    (tmp_path / "a.de").write_text("Guten Morgen. Das Wasser ist nicht sicher.")
    (tmp_path / "about").mkdir()
    (tmp_path / "about" / "sample.txt").write_text("Welcome to the museum")
    options = ["evaluate", *OPTIONS[2:6], "--policy=auto:3", "--segments", tmp_path / "a.yaml"]
    options += ["--reference", tmp_path / "a.de"]
    heard = [*options, *OPTIONS[6:], "--source", SPEECH, "--out", tmp_path / "heard"]
    assert cli(*heard, "--context", tmp_path / "about").ok
    assert "the speech differs" in cli(*heard).error
    assert cli(*options, "--source", tmp_path / "heard/guesses", "--out", tmp_path / "again").ok
    first, again = (
        json.loads(next(tmp_path.glob(f"{n}/logs/*/talks.jsonl")).read_text())
        for n in ("heard", "again")
    )
    assert (first["prediction"], first["delays"]) == (again["prediction"], again["delays"])
    assert "Wasser" in first["prediction"]


def test_a_file_gives_words_timed_to_the_recording_and_a_pause_ends_a_sentence(cli, tmp_path):
    """Whether Whisper writes a full stop in a short pause depends on the CPU's rounding."""
    between = int(BETWEEN_SENTENCES * RATE)
    paused = np.insert(samples(), between, np.zeros(3 * RATE))
    (tmp_path / "a.wav").write_bytes(wav(paused))
    rows = cli(*OPTIONS, "--format=jsonl", tmp_path / "a.wav").out.splitlines()
    words = {word["word"].strip(".,"): word for word in map(json.loads, rows)}
    assert words["Museum"]["line"] < words["nicht"]["line"]
    assert 0 < words["Museum"]["time"] < BETWEEN_SENTENCES + 3 < words["nicht"]["time"]
    times = [json.loads(row)["time"] for row in rows]
    assert times == sorted(times) and times[-1] < len(paused) / RATE + 0.1


def test_piped_audio_gives_captions(cli):
    late = np.concatenate([np.zeros(10 * RATE), samples()])
    cues = list(srt.parse(cli(*OPTIONS, "--format=srt", stdin=wav(late)).out))
    assert cues[0].start.total_seconds() > 10 and "nicht" in " ".join(c.content for c in cues)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.mp4", "aac"), ("a.flac", "flac"), ("a.mkv", "flac")]
)
def test_formats_rates_and_channels_give_the_same_sound(name, codec, tmp_path):
    with av.open(SPEECH) as source, av.open(tmp_path / name, "w") as target:
        stream = target.add_stream(codec, 44_100, layout="stereo")
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    found = np.concatenate(list(read_audio(tmp_path / name)))

    def loudness(audio):
        return np.abs(audio[: len(samples()) // 3200 * 3200]).reshape(-1, 3200).mean(axis=1)

    assert len(found) == pytest.approx(len(samples()), abs=RATE / 5)
    assert np.corrcoef(loudness(found), loudness(samples()))[0, 1] > 0.9


def test_bad_input_gets_one_message(cli, tmp_path, monkeypatch):
    for content in (b"", b"Not a recording.\n", b"#EXTM3U\n#EXTINF:1,\nother.wav\n"):
        (tmp_path / "a.wav").write_bytes(content)
        with pytest.raises(UserError, match="is not audio or video"):
            list(read_audio(tmp_path / "a.wav"))
    with pytest.raises(UserError, match="is a t5 model"):
        load_recogniser("google-t5/t5-small")
    assert "does not exist" in cli(*OPTIONS, tmp_path / "none.wav").error
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UserError, match=r"pip install '\.\[speech\]'"):
        require_extra("speech", "Speech", "av")


@pytest.mark.slow
def test_a_quiet_sentence_and_a_phrase_said_again_are_heard(whisper):
    assert "fine typography" in text_of(transcribe(whisper, [case("quiet")], "en", ""))
    assert "typography" in settled(hear(whisper.transcriber(["en"]), case("quiet"), 9))
    assert text_of(transcribe(whisper, [case("said-again")], "en", "")).count("surpassed") == 4


@pytest.mark.slow
def test_a_program_pushes_audio_and_recordings_need_no_references(cli, tmp_path):
    live = LiveTranslator("google-t5/t5-small", pair="en-de", asr="openai/whisper-base")
    assert (live.lag, LiveTranslator(live.translator).lag) == (3, 4)
    stream = live.stream()
    for bad, rate in ((np.zeros((9, 2)), RATE), (np.full(9, 9e3), RATE), (np.zeros(9), 16)):
        with pytest.raises(UserError, match="Give"):
            stream.push_audio(bad, rate)
    doubled = np.repeat((samples() * 32767).astype(np.int16), 2)
    words = [w for block in np.array_split(doubled, 40) for w in stream.push_audio(block, 2 * RATE)]
    assert words and "Wasser" in live.join([*words, *stream.flush()])
    with pytest.raises(UserError, match="asr="):
        LiveTranslator(live.translator).stream().push_audio(doubled, RATE)
    result = cli("evaluate", *OPTIONS[2:], "--policy=auto:3", "--source", SPEECH, "--out", tmp_path)
    logged = json.loads(Path(result.out.strip()).read_text())
    assert "Wasser" in logged["prediction"] and logged["delays"][0] < logged["source_length"]


def test_a_very_quiet_voice_is_heard_after_a_loud_one_as_it_is_alone():
    def voiced(detector, audio):
        return sum(map(detector.hears, audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME)))

    used, quiet = VoiceDetector(), samples() / 200
    voiced(used, np.concatenate([samples(), samples(), silence(1.5)]))
    assert voiced(used, quiet) > 0.8 * voiced(VoiceDetector(), quiet) > 100
