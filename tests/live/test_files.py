"""Subtitles and recordings as people have them.

The text in cases/ is model-written. Its recordings are made from LJ Speech (public domain).
"""

import itertools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import srt
from recording import SPEECH, wav

from simultrans import UserError
from simultrans.live.formats.captions import Captions
from simultrans.live.formats.parsers import PARSERS, input_format
from simultrans.speech.audio import RATE, read_audio

CASES = Path(__file__).with_name("cases")
T5 = ["translate", "--model", "google-t5/t5-small", "--pair", "en-de", "--format=srt"]
WATER = "Good morning, everyone. The water is not safe today."


def parsed(text, size=10**6, name=""):
    parser = PARSERS[input_format(name, text)]("input", "word")
    found = [a for i in range(0, len(text), size) for a in parser.feed(text[i : i + size], 0)]
    return [given for given in (*found, *parser.finish(0)) if given.text.strip()]


def said(text, **options):
    return " ".join(given.text.strip() for given in parsed(text, **options))


@pytest.mark.parametrize("size", [1, 13, 10**6])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((f"{n}.srt", WATER) for n in ("blank-in-cue", "crcrlf", "doublespaced", "endash")),
        ("breaks.srt", "The train leaves from the old station. We have no time."),
        ("show.ass", "The train leaves at noon. We have no time."),
        (
            "rolling.vtt",
            "today we are going to bake a cake with fresh apples and it takes one hour",
        ),
        (
            "same_time.vtt",
            "My neighbour has sold his old blue car. He now takes the bus to work every day.",
        ),
        ("deepgram-file.json", "good morning"),
    ],
)
def test_each_word_is_heard_once_and_in_the_order_of_time(name, text, size):
    content = (CASES / name).read_bytes().decode()
    times = [given.time for given in parsed(content, size)]
    assert said(content, size=size) == text and times == sorted(times)
    if size > len(content) and "\r" not in content and "json" not in name:
        assert parsed(content.replace("\n", "\r"), size) == parsed(content, size)


def test_an_untidy_file_has_the_times_of_a_clean_one():
    names = ("blank-in-cue", "crcrlf", "doublespaced", "endash")
    found = [parsed((CASES / f"{name}.srt").read_bytes().decode()) for name in names]
    assert all(each == found[0] for each in found) and found[0][-1].time == pytest.approx(6)


def cued(*texts, header=""):
    times = (f"00:00:0{i},000 --> 00:00:0{i + 1},000" for i in itertools.count())
    labels = (f"cue{i}" if header else i for i in itertools.count(1))
    return header + "".join(map("{}\n{}\n{}\n\n".format, labels, times, texts))


@pytest.mark.parametrize("header", ["", "WEBVTT\n\nNOTE a\nb\n\n"])
def test_what_only_looks_like_a_rolled_line_a_label_or_a_time_is_kept(header):
    texts = ["No.", "No.", "No.\nI mean it.", "42", "Go on, go on.", "Go on, go on.", "a --> b"]
    assert said(cued(*texts, header=header)).split() == " ".join(texts).split()


@pytest.mark.parametrize(
    ("text", "line"), [("Only prose.\n", 1), (cued("a") + "2\n00:0x:01 --> 00:00:02\nb\n", 6)]
)
def test_subtitles_that_cannot_be_read_name_their_line(text, line):
    with pytest.raises(UserError, match=f"input, line {line}: "):
        parsed(text, name="a.srt")


def test_recognisers_notes_odd_times_and_long_addresses():
    address = "https://example.org/" + "a" * 400
    records = [
        {"text": "[Music]"},
        {"text": None},
        {"text": "(applause) a[i] (NASA)", "end": "1.5"},
    ]
    records += [{"text": address, "end": "00:00:02,500"}]
    found = parsed("".join(json.dumps(record) + "\n" for record in records))
    assert [(g.text.strip(), g.time) for g in found] == [("a[i] (NASA)", 1.5), (address, 2.5)]
    assert said("[00:00:00.000 --> 00:00:03.000]  [BLANK_AUDIO]\n") == ""
    assert said(cued("[Music]")) == "[Music]", "A subtitler wrote it for the deaf."


def test_deepgrams_flux_gives_guesses():
    turn = {"type": "TurnInfo", "words": [{"word": "a"}], "audio_window_end": 1.0}
    events = [("Update", "it"), ("EagerEndOfTurn", "it costs"), ("EndOfTurn", "It costs.")]
    records = [{"type": "Connected"}, *(turn | {"event": e, "transcript": t} for e, t in events)]
    found = parsed("".join(json.dumps(record) + "\n" for record in records))
    assert [(g.text, g.final) for g in found] == [(t, e == "EndOfTurn") for e, t in events]


def test_a_syntax_error_deep_in_a_document_is_placed():
    lines = json.dumps({"segments": [{"text": " a"}] * 300}, indent=1).splitlines()
    lines[502] += " oops"
    with pytest.raises(UserError, match="line 503: not JSON"):
        parsed("\n".join(lines) + "\n")


def cues_of(result):
    cues = [
        (c.start.total_seconds(), c.end.total_seconds(), c.content) for c in srt.parse(result.out)
    ]
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(cues))
    return cues


def test_a_files_translation_shows_during_its_source_and_each_dash_starts_a_cue(cli):
    starts = [start for start, *_ in cues_of(cli(*T5, CASES / "timing.srt"))]
    assert starts == pytest.approx([1, 10, 20, 30, 33.1])
    assert [text[:2] for *_, text in cues_of(cli(*T5, CASES / "dash.srt"))] == ["- "] * 4
    assert "Nachbar" in cues_of(cli(*T5, "--stream", CASES / "same_time.vtt"))[0][2]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs `ffmpeg` on the PATH")
def test_ffmpeg_shows_our_srt_as_it_was_said():
    parts, words = [], ["p", "<", "0.05", "<b>a</b>", "R&D", "&lt;", "a\\Nb"]
    captions = Captions("srt", " ", parts.append)
    for word in words:
        captions.add(word, 1)
    captions.end_cue()
    command = ["ffmpeg", "-v", "error", "-f", "srt", "-i", "-", "-f", "ass", "-"]
    shown = subprocess.run(command, input="".join(parts), capture_output=True, text=True).stdout
    assert shown.rpartition(",,")[2].replace("\u2060", "").split() == words


def loud_seconds(path, **options):
    audio = np.concatenate(list(read_audio(path, **options)))
    tenths = np.abs(audio[: len(audio) // 1600 * 1600]).reshape(-1, 1600).max(axis=1)
    return np.flatnonzero(tenths > 0.05) / 10


def test_audio_that_starts_late_or_has_a_gap_keeps_its_times():
    assert loud_seconds(CASES / "offset.mkv")[0] == pytest.approx(5, abs=0.2)
    loud = loud_seconds(CASES / "gap.mkv")
    assert loud[0] < 0.2 and loud[loud > 3][0] == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize(("name", "seconds"), [("damaged.mp3", 7.9), ("joined.mp3", 7.0)])
def test_a_bad_packet_is_skipped_with_a_warning(name, seconds, caplog):
    assert loud_seconds(CASES / name)[-1] == pytest.approx(seconds, abs=0.3)
    assert len(caplog.records) == 1 and "Skipping" in caplog.text


def test_an_inverted_channel_is_heard_and_two_speakers_are_both_kept(tmp_path):
    mono = np.concatenate(list(read_audio(SPEECH)))
    for right, wanted in ((-mono, mono), (mono[::-1], (mono + mono[::-1]) / 2)):
        (tmp_path / "a.wav").write_bytes(wav(np.stack([mono, right], axis=1)))
        assert np.concatenate(list(read_audio(tmp_path / "a.wav"))) == pytest.approx(
            wanted, abs=1e-3
        )


def test_the_track_in_the_source_language_is_taken_and_named(caplog):
    path = CASES / "two_tracks.mkv"
    options = ({"language": "en"}, {}, {"language": "de"}, {"language": "en", "track": 1})
    assert [loud_seconds(path, **each)[-1] > 3 for each in options] == [True, True, False, False]
    assert "1 (deu), 2 (eng). Taking 2" in caplog.text
    with pytest.raises(UserError, match="no sound track 3"):
        loud_seconds(path, track=3)


def test_a_file_that_yields_no_words_says_so(cli, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(np.zeros(RATE)))
    (tmp_path / "a.srt").write_text(cued(""))
    assert "no speech was heard" in cli(*T5, "--asr=openai/whisper-base", tmp_path / "a.wav").err
    assert "no words were found" in cli(*T5, tmp_path / "a.srt").err
    assert "Warning" not in cli(*T5, CASES / "timing.srt").err


@pytest.mark.parametrize("size", [1, 10**6])
def test_one_repeat_makes_no_rolling_captions(size):
    content = (CASES.parents[1] / "offline/cases/repeat.srt").read_text()
    assert said(content, size=size) == "I love you. I love you. I always did." + " Help me." * 3
    assert said(cued("Press <Enter> or {count}.")) == "Press <Enter> or {count}."


def test_captions_that_roll_all_through_a_file_are_heard_once():
    assert (
        said(cued("we go", "we go\nto the", "to the\nold town", "old town\nnow"))
        == "we go to the old town now"
    )
