"""Nothing said is changed or lost on its way to the translator. The text is model-written."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans import LiveTranslator
from simultrans.live.inputs import Input
from simultrans.live.segmentation.sentences import Segmentation
from simultrans.live.source import Source
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.prepare import Preparation
from simultrans.nmt.loading import load_translator
from simultrans.offline.lines import chunks_of, joined, through

PLAIN = [
    "the",
    "screw",
    "is",
    "long",
    "and",
    "we",
    "met",
    "them",
    "in",
    "a",
    "small",
    "room",
    "with",
    "about",
    "people",
]
NUMBERS = ["5", "3.5", "1,455", "-40", "20%", "1/2", "$9", "twenty fifteen", "forty-second"]
NUMBERS += ["between five hundred and six hundred", "twenty first", "thirty seven", "a hundred"]
UNITS = ["5 mm", "10 um", "mm", "km/h", "hm", "kg", "pH"]
NEGATIONS = ["not", "no", "never", "didn't", "uh-uh", "mm-hmm", "mhm"]
ACRONYMS = ["US GDP", "WHO AIDS", "ER", "UM", "IT", "SALT II", "Umm Kulthum"]
FOREIGN = [
    "प्रिया",
    "ابراهيم",
    "北京",
    "Αθήνα",
    "Владимир",
    "Nguyễn",
    "Dvořák",
    "น้ำ",
    "김민수",
    "שָׁלוֹם",
]
FOREIGN += ["5µm", "¥500", "p<0.05", "x²≥4", "21\\1/2", "ZX1", "https://a.org/~b?c=" + "d" * 400]


@pytest.fixture(scope="module")
def t5():
    return load_translator("google-t5/t5-small", "en-de", precision="auto")


def given_to(t5, text, **options):
    chunks = chunks_of(Preparation(t5.info, t5.alphabet, **options), text.split())
    return " ".join(word for chunk in chunks for word in chunk.words)


def sentences(*kinds):
    words = st.sampled_from([word for kind in (PLAIN, *kinds) for word in kind])
    starts = st.sampled_from(["Then", "I", "US GDP rose", "WHO AIDS experts", "Between"])
    return st.builds(lambda a, b: " ".join([a, *b, "today."]), starts, st.lists(words, max_size=9))


@settings(max_examples=300)
@given(sentences(NUMBERS, UNITS, NEGATIONS, ACRONYMS))
def test_written_text_reaches_the_translator_as_it_is(t5, text):
    assert given_to(t5, text) == text


@settings(max_examples=300)
@given(sentences(FOREIGN, NUMBERS))
def test_a_translator_that_copies_gives_back_names_and_signs_in_any_script(t5, text):
    def copy(chunks):
        each = [chunk.words for _, chunk in chunks]
        assert not any(t5.alphabet.lacks(c) for words in each for c in "".join(words))
        return [(words, [len(words)] * len(words)) for words in each]

    (written,) = through(copy, Preparation(t5.info, t5.alphabet), [text.split()])
    assert " ".join(joined(written)[0]) == text


@pytest.mark.parametrize(
    "text",
    [
        "between five hundred and six hundred people came",
        "between one hundred and five people came",
        "from five hundred and six hundred",
        "the last bus leaves at twenty fifteen",
        "it takes fifteen twenty minutes",
        "there is a forty second delay",
        "we have twenty first year students",
        "open twenty four seven",
        "a hundred and sixty five came",
        "it is two thousandths of that",
    ],
)
def test_bare_numbers_that_could_mean_something_else_stay_words(t5, text):
    assert given_to(t5, text).lower() == text


@pytest.mark.parametrize(
    ("said", "prepared"),
    [
        ("Um, the bus is uh late.", "The bus is late."),
        ("Did you, um?", "Did you, ?"),
        ('He said "um" twice.', 'He said "um" twice.'),
        ("THE US ARMY AND NASA ARE IN LONDON.", "The US army and NASA are in London."),
        ("THANK YOU.", "Thank you."),
        ("NATO EU.", "NATO EU."),
        ("bit.ly/x is the link.", "bit.ly/x is the link."),
        ("@ana wrote it.", "@ana wrote it."),
    ],
)
def test_what_is_rewritten_and_that_verbatim_leaves_it(t5, said, prepared):
    assert given_to(t5, said) == prepared
    assert given_to(t5, said, verbatim=True) == said


def test_verbatim_reaches_the_translator_from_the_command_line(cli):
    options = ["translate", "--model", "google-t5/t5-small", "--pair", "en-de"]
    for more in ([], ["--stream"]):
        usual, kept = (
            cli(*options, *more, *flag, stdin=b"we hired thirty seven people").out
            for flag in ([], ["--verbatim"])
        )
        assert "37" in usual and "37" not in kept != ""


TERMS = {"ticket": "Vorgang", "GPU": "GPU", "new": "neu", "Apple": "Apple Inc", "policy": "Regel"}
TERMS |= {"machine learning": "ML", "Yahoo! Finance": "YF"}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Five tickets and two policies.", ["Vorgang", "Regel"]),
        ("A ticket-based, non-GPU plan.", ["Vorgang", "GPU"]),
        ("Two GPUs do machine-learning.", ["GPUs", "ML"]),
        ("See Yahoo! Finance today.", ["YF"]),
        ("The news on Apples, ticketing and a machine. Learning is hard.", []),
    ],
)
def test_a_term_is_found_in_the_plural_and_with_a_hyphen_and_nowhere_else(t5, text, found):
    terms = Glossary.of(TERMS, ["en"], "word")
    chunks = chunks_of(Preparation(t5.info, t5.alphabet, glossary=terms), text.split())
    assert [each.original for chunk in chunks for each in chunk.placeholders] == found


def heard(inputs, source=None):
    source = source or Source(Segmentation("en", "word", True), 2.0)
    found = [each for given in (*inputs, Input("", end=True)) for each in source.take(given)]
    return [" ".join(each.words) for each in found if each.ended and each.words]


SAID = [
    "the shop is closed",
    "the shop is open",
    "the shop is not open",
    "we will come back tomorrow with the others",
    "nobody knows why it takes so long",
    "please call the doctor",
]


def guesses(rng, text, start):
    """As a recogniser grows an utterance. It may stall, mishear its last word, or drop back."""
    words, now = text.split(), start
    for length in range(1, len(words) + 1):
        now += 0.4
        if rng.random() < 0.2:
            yield Input(" ".join([*words[: length - 1], "wrong"]), now, final=False)
        if length > 6 and rng.random() < 0.3:
            yield Input(words[0], now, final=False)
        for _ in range(rng.randint(1, 2) + (length == len(words))):
            yield Input(" ".join(words[:length]), now, final=False)


@settings(max_examples=500)
@given(st.integers(0, 10**6))
def test_no_run_of_guesses_swallows_or_doubles_a_sentence(seed):
    """An utterance ends with its final, with a silence, with both, or with a fresh start."""
    rng, inputs, now = random.Random(seed), [], 0.0
    said = rng.sample(SAID, 4)
    for text, following in zip(said, [*said[1:], ""], strict=True):
        inputs += guesses(rng, text, now)
        now = inputs[-1].time
        ending = rng.choice(["final", "silence", "both", "restart"])
        if ending in ("silence", "both") or (ending == "restart" and text[:3] == following[:3]):
            inputs.append(Input(rng.choice(["", text]), now := now + 3, final=False))
        if ending in ("final", "both"):
            final = rng.choice([True, None])  # Vosk does not mark it.
            inputs.append(Input(text if not final else rng.choice(["", text]), now, True, final))
    assert heard(inputs) == said


VOCABULARY = ["ana", "pan", "miru.", "Leo", "12.", "stop", "um", "hon,", "ZX1", "♪"]
TEXTS = st.lists(st.sampled_from(VOCABULARY), max_size=25).map(" ".join)
INPUTS = st.builds(
    Input,
    TEXTS,
    st.none() | st.floats(0, 20),
    st.sampled_from([False, False, False, True]),
    st.sampled_from([False, False, False, True, None]),
    st.none() | st.floats(0, 20),
    st.none() | st.none() | TEXTS,
)


@pytest.mark.parametrize("policy", ["wait-k:1", "auto:1", "local-agreement:2"])
@settings(max_examples=40)
@given(st.lists(INPUTS, max_size=7))
def test_no_input_crashes_a_stream_or_spoils_the_next_sentence(translator, policy, inputs):
    live = LiveTranslator(translator, policy)
    stream = live.stream()
    lines = [word.line for given in inputs for word in stream.take(given)]
    lines += [word.line for word in stream.flush()]
    assert lines == sorted(lines) and stream.heard == 0
    text = "Ana pan miru ima stop."
    assert stream.push(text, end=True) == live.stream().push(text, end=True)


@settings(max_examples=200)
@given(st.lists(INPUTS, max_size=6), st.lists(INPUTS, max_size=4))
def test_a_source_goes_on_from_its_state_as_if_it_had_not_stopped(before, after):
    going, restored = (Source(Segmentation("en", "word", True), 2.0) for _ in range(2))
    given = [each._replace(draft=None) for each in (*before, *after)]
    out = [sentence for each in given[: len(before)] for sentence in going.take(each)]
    settled = [*zip(out[-1].words, out[-1].times, strict=True)][: going.settled] if out else []
    restored.restore(going.line, going.count, settled, json.loads(json.dumps(going.state())))
    assert heard(given[len(before) :], restored) == heard(given[len(before) :], going)


@settings(max_examples=200)
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), max_size=5))
def test_drafts_that_are_skipped_change_no_sentence(steps):
    anchors = [Input(text, draft=draft) for text, draft, _ in steps]
    drafts = [Input("", draft=draft) for *_, draft in steps]
    both = [given for pair in zip(anchors, drafts, strict=True) for given in pair]
    last = Input("", draft="")
    assert heard([*both, last]) == heard([*anchors, last])


def test_words_that_come_together_are_read_together_and_pushed_text_word_by_word(translator):
    live, text = LiveTranslator(translator, "wait-k:1"), "ana pan hon miru ima stop"
    together = live.stream().push(text, end=True, final=True)
    assert together == LiveTranslator(translator, "batch").stream().push(text, end=True)
    assert [word.read for word in live.stream().push(text, end=True)][:3] == [1, 2, 3]


def test_a_final_that_ends_a_sentence_at_translated_words_doubles_none(t5):
    stream, text = LiveTranslator(t5, "wait-k:1").stream(), "We like dogs Peter has a red car and"
    words = [word for _ in range(2) for word in stream.push(text, final=False)]
    words += stream.push("We like dogs. Peter has a red car and a boat.", final=True)
    assert len(re.findall("Peter", " ".join(words))) == 1 and "Boot" in words[-1]
    assert stream.line == 2
