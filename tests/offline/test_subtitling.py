"""`subtitle`, and where captions are broken."""

import unicodedata
from pathlib import Path

import pytest
import recording
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from simultrans.data import units
from simultrans.live.formats.captions import Captions
from simultrans.live.formats.layout import Layout, width
from simultrans.offline.subtitles.timing import TimedTranslation, cues_over_speech

CASES = Path(__file__).with_name("cases")
T5 = ["--model", "google-t5/t5-small", "--pair", "en-de"]
FILM = """1
00:00:01,000 --> 00:00:03,000
<i>My sister has bought a house,</i>

2
00:00:03,100 --> 00:00:05,000
and it is near the sea.

3
00:00:09,000 --> 00:00:11,000
- Is the train late?
- No, it is here.

4
00:00:12,000 --> 00:00:13,000
♪ ♪
"""


def test_a_subtitle_file_keeps_its_times_and_its_dashes(cli, tmp_path):
    (film := tmp_path / "film.srt").write_text(FILM)
    (tmp_path / "terms.csv").write_text("en,de\ntrain,eilzug\n")
    result = cli(
        "subtitle", *T5, film, "--out", tmp_path / "de.srt", "--glossary", tmp_path / "terms.csv"
    )
    assert result.ok, result.error
    cues = list(srt.parse((tmp_path / "de.srt").read_text()))
    assert [(c.start, c.end) for c in cues] == [(c.start, c.end) for c in srt.parse(FILM)]
    assert "Schwester" in cues[0].content and cues[1].content.startswith("und")
    assert [line[:2] for line in cues[2].content.splitlines()] == ["- ", "- "]
    assert "eilzug" in cues[2].content.lower() and cues[3].content == "♪ ♪"
    assert "would overwrite" in cli("subtitle", *T5, film, "--out", film).error
    assert "add --asr" in cli("subtitle", *T5, recording.SPEECH, "--out", film).error


def test_a_recording_gives_several_languages_whose_cues_start_with_its_speech(cli, tmp_path):
    sound = recording.np.concatenate([recording.silence(5), recording.samples()])
    (tmp_path / "talk.wav").write_bytes(recording.wav(sound))
    options = ["--pair=en-fr", "--asr=openai/whisper-base", "--out", tmp_path / "talk.vtt"]
    assert cli("subtitle", *T5, tmp_path / "talk.wav", *options).ok
    onset = (abs(sound) > 0.02).argmax() / recording.RATE
    for tag, word in (("de", "Wasser"), ("fr", "eau")):
        cues = webvtt.read(tmp_path / f"talk.{tag}.vtt")
        assert abs(float(cues[0].start[-6:]) - onset) < 0.5 and word in cues[-1].text


words = st.lists(
    st.sampled_from(["die", "ACL", "2023", "uns,", "Übersetzung", "und", "gut."]),
    min_size=1,
    max_size=70,
)


@given(st.lists(words, min_size=1, max_size=3), st.floats(0.05, 0.8))
def test_cues_hold_every_word_in_order_within_the_limits_and_never_overlap(sentences, pace):
    passages, now = [], 0
    for own in sentences:
        passages.append(
            TimedTranslation(" ".join(own), "de", own, [now + i * pace for i in range(len(own))])
        )
        now += len(own) * pace
    cues = cues_over_speech(passages)
    assert [w for cue in cues for line in cue.lines for w in line.split()] == sum(sentences, [])  # noqa: RUF017
    assert all(len(cue.lines) <= 2 and max(map(width, cue.lines)) <= 42 for cue in cues)
    edges = [time for cue in cues for time in (cue.start, cue.end)]
    assert edges == sorted(edges) and all(0 < cue.end - cue.start <= 7.001 for cue in cues)


def test_a_line_breaks_at_a_phrase_and_not_in_a_name_or_after_a_stray_word():
    lines = Layout("de").wrap
    assert "ACL 2023" in "|".join(
        lines(
            [
                "Wir",
                "stellen",
                "heute",
                "für",
                "die",
                "ACL",
                "2023",
                "unsere",
                "neue",
                "Arbeit",
                "vor",
            ]
        )
    )
    assert lines(["uns,", "dass", "diese", "Modelle", "sehr", "gut", "übersetzen"])[0] != "uns,"
    assert lines(["Wenn", "der", "Zug", "zu", "spät", "kommt,", "nehmen", "wir", "den", "Bus"])[
        0
    ].endswith("kommt,")


@pytest.mark.parametrize(
    ("language", "text", "columns", "whole"),
    [
        ("th", "วันนี้เราจะไปที่พิพิธภัณฑ์แห่งชาติด้วยกันแล้วก็กลับบ้านตอนเย็นหลังจากกินข้าว", 35, "พิพิธภัณฑ์"),
        ("ja", "私たちは今日、新しい博物館で New York の写真をたくさん見ました。", 26, "博物館"),
        ("zh", "我们今天下午一起去国家博物馆参观新的展览，然后坐火车回家吃晚饭。", 32, "博物馆"),
    ],
)
def test_text_without_spaces_breaks_between_words_at_its_own_length(language, text, columns, whole):
    """Published, and live, where it comes a character at a time."""
    for shift in range(8):
        said = text[shift:].lstrip("ัี้") if language == "th" else text[shift:]
        written = []
        live = Captions("srt", "", written.append, language)
        for number, unit in enumerate(units.split(said, "char")):
            live.add(units.spell(unit), number / 8)
        live.end_cue()
        layout = Layout(language)
        live_lines = [x for cue in srt.parse("".join(written)) for x in cue.content.splitlines()]
        for lines in (layout.wrap(layout.words(said)), live_lines):
            assert "".join(lines).replace(" ", "") == said.replace(" ", "")
            assert max(map(width, lines)) <= columns and len(lines) > 1
            assert not any(unicodedata.category(line[0]) == "Mn" for line in lines)
            assert whole not in said or any(whole in line for line in lines), lines


def test_a_cue_stays_while_its_words_are_said_and_a_live_one_does_not_linger():
    said = ["Breathe", "in,", "hold", "it,", "and", "out,", "slowly,", "let", "it", "go."]
    times = [0, 0.5, 2.4, 2.7, 4.5, 4.8, 6.4, 8.0, 8.3, 8.6]
    cues = cues_over_speech([TimedTranslation(" ".join(said), "en", said, times, 9.9)])
    for word, time in [*zip(said, times, strict=True), ("go.", 9.8)]:
        assert any(c.start <= time <= c.end and word in " ".join(c.lines) for c in cues), word
    written = []
    live = Captions("srt", " ", written.append, "en")
    live.add("Well,", 0)
    live.add("yes.", 20)
    live.end_cue()
    assert [(c.end - c.start).seconds for c in srt.parse("".join(written))] == [1, 1]


def test_a_file_that_was_not_named_is_never_replaced(cli, tmp_path):
    (film := tmp_path / "film.srt").write_text(FILM)
    (tmp_path / "talk.de.srt").write_text("Mine.")
    result = cli("subtitle", *T5, "--pair=en-fr", film, "--out", tmp_path / "talk.srt")
    assert "talk.de.srt exists" in result.error
    assert (tmp_path / "talk.de.srt").read_text() == "Mine."
    assert not (tmp_path / "talk.fr.srt").exists()


def test_words_in_brackets_and_a_windows_file_come_through_a_real_translator(cli, tmp_path):
    def translated(name, *options):
        assert cli("subtitle", *T5, CASES / name, "--out", tmp_path / name, *options).ok
        return (tmp_path / name).read_text().replace("\u2060", "")

    assert "{count}" in (text := translated("brackets.srt")) and "<Enter>" in text
    assert "Café" in translated("cp1252.srt", "--encoding=cp1252")
    refused = cli("subtitle", *T5, CASES / "cp1252.srt", "--out", tmp_path / "a.srt").error
    assert "--encoding cp1252" in refused
    assert (
        "SRT, WebVTT, ASS"
        in cli("subtitle", *T5, CASES / "format.sbv", "--out", tmp_path / "a.srt").error
    )
