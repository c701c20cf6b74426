"""`subtitle`, and where captions are broken."""

import recording
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from simultrans.live.formats.layout import COLUMNS, Layout, width
from simultrans.offline.subtitling import TimedTranslation, cues_over_speech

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
    assert all(len(cue.lines) <= 2 and max(map(width, cue.lines)) <= COLUMNS for cue in cues)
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
    japanese = Layout("ja")
    assert japanese.words("私は New York、です。")[2:4] == [" New", " York、"]
