"""Sentence ends, long sentences, loops and captions."""

import itertools

import pytest
import srt
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans import LiveTranslator
from simultrans.live.formats.captions import Captions
from simultrans.live.text.prepare import Preparation
from simultrans.metrics.fidelity import Translated, fidelity, repeats
from simultrans.nmt.codec import Alphabet
from simultrans.nmt.model import ModelInfo
from simultrans.offline.lines import chunks_of, translate_lines
from simultrans.policies.rules import WaitK


def chunks(text, pair="en-de"):
    info = ModelInfo("", pair, "", "word", "word", 1, 1)
    return chunks_of(Preparation(info, Alphabet()), text.split())


@pytest.mark.parametrize(
    ("pair", "text"),
    [
        ("en-de", "It is late.| Why?| We met in 2020.| Yes"),
        ("en-de", "Mr. J. Smith met the U.S. President in the U.S.| They talked."),
        ("en-de", "Pens, paper, etc. for room No. 4 and so on, etc.| We left."),
        ("en-de", "She is 12.| Do you know?| No.| Peter does."),
        ("en-de", "We should... wait.| Or not...| Let us go."),
        ("en-de", '"Stop!" he said.| "Why?"| She left.'),
        ("de-en", "Am 3. Oktober kam er z.B. mit Dr. Weber.| Er war 12.| Das war gut."),
        ("de-en", "Er sagte: »Es ist spät.«| Dann ging er."),
        ("fr-en", "Il dit : « Il est tard. »| Pourquoi ?| Un « Ah ! » sonne.| Et « Qui ? »| Lui."),
        ("fr-en", "Le « plan B », dit-il, est bon.| Il dit : « Il pleut.| Rentrons vite."),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(pair, text):
    found = chunks(text.replace("|", ""), pair)
    assert "| ".join(" ".join(chunk.words) for chunk in found) == text


def test_only_a_doubtful_end_waits_for_the_next_word():
    assert [chunk.closed_at for chunk in chunks("It is late. She is 12. Do it")] == [3, 7, 8]


WORDS = [
    "ana",
    "pan,",
    "miru.",
    "Leo",
    "12.",
    "etc.",
    "The",
    "uh",
    "...",
    "♪",
    "«",
    "»",
    "HON",
    "KI",
    "www.a.de",
    "stop",
]


@settings(max_examples=60)
@given(words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=12))
def test_a_line_gives_the_same_words_live_and_from_a_file(translator, words):
    words = [*words, "stop"]
    (written,) = translate_lines(translator, WaitK(2), [words])
    stream = LiveTranslator(translator, "wait-k:2", segment=False).stream()
    live = [new for n, word in enumerate(words, 1) for new in stream.push(word, n == len(words))]
    assert [(word, word.read, word.joins) for word in live] == written and stream.line == 1


def test_a_long_sentence_is_cut_at_its_clauses():
    assert [len(p.words) for p in chunks("a b c d e f, " * 30)] == [48, 48, 48, 36]
    assert [len(p.words) for p in chunks("word " * 150)] == [64, 64, 22]


def test_no_translation_loops_unless_its_source_does(untrained):
    """Random weights repeat themselves at once."""
    sources = [
        f"ana pan mizu hon ki {verb} ima mata stop".split() for verb in ("miru", "kau", "uru")
    ]
    for written in translate_lines(untrained, WaitK(1), sources):
        words = [word.text for word in written]
        assert words and not any(
            a == b == c for a, b, c in zip(words, words[1:], words[2:], strict=False)
        )


def test_fidelity_counts_what_was_kept():
    source, reference = "Then Anna paid 3,500 for 12 bots.", "Dann zahlte Anna 3.500 für 12 Bots."
    found = [Translated(source, text, reference) for text in (reference, "Ja ja ja 12")]
    expected = {"numbers": 75, "names": 50, "terms": 50, "loops": 50, "dropped": 50}
    assert fidelity(found, [("bots", "Bots")]) == expected
    assert repeats("a b c x a b c y a b c") and not repeats("in der A, in der B und in der C")


def cues(text, seconds_per_word=0.3):
    written = []
    captions = Captions("srt", " ", written.append, "de")
    for i, word in enumerate(text.split()):
        captions.add(word, i * seconds_per_word)
    captions.end_cue()
    return [cue.content for cue in srt.parse("".join(written))]


@given(count=st.integers(2, 40), pace=st.sampled_from([0.1, 0.4, 3]))
def test_no_cue_is_one_stray_word(count, pace):
    words = list(
        itertools.islice(itertools.cycle(["Wir", "fahren", "mit", "der", "Straßenbahn"]), count)
    )
    found = cues(" ".join(words), pace)
    assert " ".join(found).split() == words and all(len(cue.split()) > 1 for cue in found)


def test_lines_break_at_phrases():
    assert cues("Wir danken Ihnen allen, und wir sehen uns morgen wieder.") == [
        "Wir danken Ihnen allen,\nund wir sehen uns morgen wieder."
    ]
    (cue,) = cues("Meine Schwester arbeitet in einem kleinen Krankenhaus")
    assert cue == "Meine Schwester arbeitet\nin einem kleinen Krankenhaus"


def test_a_cue_is_written_when_it_is_due_and_not_with_the_next_word():
    written = []
    captions = Captions("srt", " ", written.append)
    for word in ("Wir", "warten", "hier", "auf"):
        captions.add(word, 1.0)
    captions.tick(4.9)
    assert "".join(written) == ""
    captions.tick(5.0)
    assert "Wir warten hier" in "".join(written)


def test_captions_can_show_the_source(cli, toy_model):
    options = ["translate", "--stream", "--model", toy_model, "--format=srt", "--show-source"]
    (cue,) = srt.parse(cli(*options, stdin=b"ana pan miru ima stop\n").out)
    assert cue.content == "<i>ana pan miru ima stop</i>\nann sees bread now end"
