"""A subtitle file is a document, of which only the words change."""

import os
import re
from pathlib import Path

import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans.errors import UserError
from simultrans.live.segmentation.sentences import Segmentation
from simultrans.live.source import Source
from simultrans.offline.subtitles.document import WRITTEN, Document
from simultrans.offline.subtitles.rewriting import translated

CASES = Path(__file__).with_name("cases")
# With SIMULTRANS_SUBTITLES, a folder of other people's files is tried too.
FOLDERS = [
    CASES,
    CASES.parents[1] / "live/cases",
    *map(Path, filter(None, [os.environ.get("SIMULTRANS_SUBTITLES")])),
]
FILES = [
    file
    for folder in FOLDERS
    for file in sorted(folder.rglob("*"))
    if file.suffix in WRITTEN and file.stem != "cp1252"
]


def through(document, change=str, asked=None):
    def translate(sentences):
        texts = [" ".join(sentence.words) for sentence in sentences]
        if asked is not None:
            asked.extend(texts)
        return list(map(change, texts))

    return translated(document, Source(Segmentation("en", "word", True), 0), translate, "en")


def changed(text):
    return text.replace("e", "é").replace("o", "ö")


def restored(text):
    return text.replace("é", "e").replace("ö", "o").replace("É", "E").replace("Ö", "O")


def read(folder, text, suffix):
    (path := folder / f"file{suffix}").write_text(text)
    return Document.read(path)


def asked_for(path):
    asked = []
    through(Document.read(path), asked=asked)
    return asked


LINES = [
    *("I love you.", "Help me.", "and then we", "went home,", "BERLIN, 1961", "1961", "-12 boxes."),
    *("- No, she went.", "(door closes)", "♪ The road is long ♪", "♪ ♪", "Press <Enter> now"),
    *("You have {count} notes.", "JOHN: Over here--", "<i>so cold</i> today", "<b>Look</b>"),
    *("We met from 00:01:00,000 to 00:02:00,000.", "A 👩‍🔬 spoke."),
]
cues = st.lists(
    st.tuples(
        st.integers(0, 30),
        st.integers(1, 40),
        st.lists(st.sampled_from(LINES), min_size=1, max_size=2),
        st.booleans(),
    ),
    min_size=1,
    max_size=8,
)


def file_of(drawn, suffix):
    point = "," if suffix == ".srt" else "."
    blocks = ["WEBVTT", "STYLE\n::cue { color: lime }"] if suffix == ".vtt" else []
    start = 0
    for number, (gap, length, lines, special) in enumerate(drawn, 1):
        start += gap
        stamps = (
            f"00:00:{tenths // 10:02d}{point}{tenths % 10}00" for tenths in (start, start + length)
        )
        times = " --> ".join(stamps)
        text = "\n".join(lines)
        if suffix == ".srt":
            blocks.append(f"{number}\n{times}\n" + ("{\\an8}" if special else "") + text)
        else:
            text = text.replace("<Enter>", "&lt;Enter&gt;")
            named = f"NOTE a remark\n\ncue {number}\n{times} line:0 align:left\n<v Ana>{text}"
            blocks.append(named if special else f"{times}\n{text}")
    return "\n\n".join(blocks) + "\n\n"


@settings(max_examples=60)
@given(cues, st.sampled_from([".srt", ".vtt", ".ass"]))
def test_only_the_words_change(tmp_path, drawn, suffix):
    text = file_of(drawn, suffix if suffix != ".ass" else ".vtt")
    if suffix == ".ass":
        text = read(tmp_path, text, ".vtt").text(".ass")
    document = read(tmp_path, text, suffix)
    assert through(document).text(suffix) == text

    def but_line_breaks(text):
        return restored(text).replace("\u2060", "").replace("\\N", " ").split()

    other = through(document, changed).text(suffix)
    assert but_line_breaks(other) == but_line_breaks(text)
    spoken = any(re.search("[eo]", line) for _, _, lines, _ in drawn for line in lines)
    assert (other != text) == spoken


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_real_file_keeps_its_cues_in_every_format(file, tmp_path):
    try:
        document = Document.read(file)
    except UserError as error:
        assert file.parent not in FOLDERS and file.name in str(error)
        return

    def shown(document):
        """Its times and its words, though those may move within their sentence."""
        events = sorted(document.file.get_text_events(), key=lambda event: event.start)
        plain = ((e.start // 10, e.end // 10, document.markup.plain(e.text)) for e in events)
        cues = [cue for cue in dict.fromkeys(plain) if cue[2]]
        words = restored(" ".join(cue[2] for cue in cues)).replace("\u2060", "").split()
        return [*(cue[:2] for cue in cues), *words]

    assert through(document).text(file.suffix) == document.text(file.suffix)
    for suffix in {".srt", ".vtt", file.suffix} if shown(document) else ():
        assert shown(read(tmp_path, through(document, changed).text(suffix), suffix)) == shown(
            document
        )


@pytest.mark.parametrize(
    ("name", "sentences"),
    [
        ("repeat.srt", "I love you.|I love you.|I always did.|Help me.|Help me.|Help me."),
        (
            "no-stop.srt",
            "BERLIN, 1961|We have to leave tonight.|Phone ringing|I will call you tomorrow."
            "|I wanted to tell you that|Close the window, please.",
        ),
        (
            "lyrics.srt",
            "The sun is rising over the hill|My heart is far from home|The night is long"
            "|The road is dark|Turn off the radio.",
        ),
        ("overlap.ass", "I bought the bread in the old town.|Post Office"),
        ("same-start.ass", "Good morning.|The shop is closed."),
        ("dash-number.srt", "How many?|12 boxes."),
        ("brackets.srt", "You have {count} new messages.|Press <Enter> to start the program."),
    ],
)
def test_a_sentence_runs_on_only_where_it_clearly_does(name, sentences):
    assert asked_for(CASES / name) == sentences.split("|")


def test_a_minus_is_no_speaker_and_a_rolled_line_is_translated_once(tmp_path):
    read(tmp_path, "1\n00:00:01,000 --> 00:00:02,000\nIt was\n-12 outside.\n", ".srt")
    assert asked_for(tmp_path / "file.srt") == ["It was -12 outside."]
    rolling = asked_for(FOLDERS[1] / "rolling.vtt")
    assert (
        " ".join(rolling)
        == "today we are going to bake a cake with fresh apples and it takes one hour"
    )


def test_layers_styles_and_places_cross_formats(tmp_path):
    layers = through(Document.read(CASES / "layers.ass"), changed)
    events = pysubs2.SSAFile.from_string(layers.text(".ass"))
    assert [e.text for e in events] == [
        f"{{\\bord{n}\\pos(100,40)}}Thé shöp is clöséd." for n in (4, 2, 0)
    ]
    assert layers.text(".srt") == "1\n00:00:01,000 --> 00:00:04,000\n{\\an8}Thé shöp is clöséd.\n\n"
    styled = Document.read(CASES / "style.srt")
    assert (
        "<i>The river was cold that year.</i>" in (vtt := styled.text(".vtt")) and "line:0" in vtt
    )
    assert read(tmp_path, vtt, ".vtt").text(".srt").split() == styled.text(".srt").split()


def test_a_tag_inside_a_cue_keeps_its_place_in_a_longer_translation(tmp_path):
    document = read(
        tmp_path, "1\n00:00:01,000 --> 00:00:02,000\nI saw <i>Titanic</i> twice.\n", ".srt"
    )
    other = through(document, lambda _: "Ich habe mir gestern Titanic zweimal angesehen.")
    assert "<i>Titanic</i>" in other.text(".srt")
    assert "Es <i>Titanic.</i>" in through(document, lambda _: "Es Titanic.").text(".srt")
