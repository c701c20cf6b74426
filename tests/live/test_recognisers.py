"""Guesses, silences and time stamps in the session, and the formats that recognisers write."""

import itertools
import json
import random

import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans import LiveTranslator, UserError
from simultrans.live.formats.parsers import PARSERS, input_format
from simultrans.live.formats.recognisers import RecogniserJSON
from simultrans.live.formats.subtitles import Subtitles
from simultrans.live.revisions import covered


@pytest.fixture(scope="module")
def live(translator):
    return LiveTranslator(translator, "batch")


def edited(words, rng, vocabulary):
    words, at = list(words), rng.randrange(len(words))
    words[at : at + rng.randrange(2)] = rng.sample(vocabulary, rng.randrange(3))
    return words


@settings(max_examples=150)
@given(seed=st.integers(0, 10**6))
def test_whatever_was_guessed_the_translator_hears_the_final(live, seed):
    rng, ((source, _),) = random.Random(seed), toy.pairs(1, seed)
    words, stream = source.split(), live.stream()
    for length in range(4, len(words) + 1):
        guess = " ".join(edited(words[:length], rng, ["um", "leo", "twenty"]))
        for _ in range(rng.randint(1, 2)):
            assert stream.push(guess, final=False) == []
    found = stream.push(source, end=True, final=True)
    assert found[0].source == tuple(words) and found == live.stream().push(source, end=True)


@settings(max_examples=300)
@given(seed=st.integers(0, 10**6))
def test_a_revision_of_words_that_are_out_loses_and_doubles_no_later_one(seed):
    rng = random.Random(seed)
    words = rng.sample(["water", "is", "not", "safe", "today", "doctor", "said", "clearly"], 8)
    cut = rng.randint(3, 7)
    out = [*edited(words[: cut - 2], rng, ["um", "a", "twenty"]), *words[cut - 2 : cut]]
    assert covered(out, words)[0] == cut


def test_a_negation_is_never_taken_for_a_respelling():
    assert covered(["it", "is", "now"], ["it", "is", "not", "safe"])[0] == 2
    assert covered(["we", "have", "twenty", "five"], ["We", "have", "25", "cats."])[0] == 3


def test_a_guess_counts_once_repeated_and_is_not_heard_twice_after_a_pause(translator):
    stream = LiveTranslator(translator, "wait-k:1").stream()
    assert stream.push("ana pan", final=False, time=1) == [] and stream.heard == 0
    assert stream.push("ana pan miru", final=False, time=1.2)[0] == "ann" and stream.heard == 2
    ended = stream.push("", final=False, time=3.5)
    assert stream.line == 1 and {word.time for word in ended} == {3.2}
    assert ended[0].source == ("ana", "pan", "miru")
    stream.push("ana pan miru leo hon", final=True, time=4)
    assert stream.source == ("leo", "hon")


@pytest.mark.parametrize(
    ("stamps", "times"),
    [([10, 3, 11, 12], [10, 10, 11, 12]), ([1, 900, 3, 4], [1, 900, 900, 4])],
    ids=["one slips back", "one leaps ahead"],
)
def test_a_wrong_time_stamp_moves_no_later_word(live, stamps, times):
    stream = live.stream()
    assert [stream.push("ana stop", end=True, time=time)[0].time for time in stamps] == times
    with pytest.raises(UserError, match="not a number of seconds"):
        stream.push("ana", time=float("nan"))


def piece(word, start):
    return {"word": word, "start": start, "end": start + 1, "probability": 0.9}


PIECES = [piece(" It", 0), piece(" cost", 1), piece(" 3", 2), piece(".5", 2)]
WHOLE = {"text": " It cost 3.5", "start": 0, "end": 3}
FORMATS = {
    "whisper": json.dumps({"text": "x", "segments": [WHOLE | {"tokens": [1]}], "language": "en"}),
    "whisper with words": json.dumps(
        {"text": "x", "segments": [WHOLE | {"words": PIECES}]}, indent=2
    ),
    "word pieces": "".join(json.dumps(item) + "\n" for item in PIECES),
    "a list": json.dumps(PIECES, indent=1),
    "whisper.cpp": json.dumps(
        {
            "result": {"language": "en"},
            "transcription": [
                {"offsets": {"from": 0, "to": 3000}, "text": " It cost 3.5"},
                {"offsets": {"from": 3000, "to": 3000}, "text": " [BLANK_AUDIO]"},
            ],
        },
        indent="\t",
    ),
    "whisper.cpp's lines": "[00:00:00.000 --> 00:00:03.000]   It cost 3.5\n",
    "transformers": json.dumps(
        {"text": "x", "chunks": [{"timestamp": [0, 3], "text": " It cost 3.5"}]}
    ),
    "srt": "1\r\n00:00:00,000 --> 00:00:03,000\r\n<i>It cost</i>\r\n3.5\r\n\r\n",
    "vtt": "WEBVTT\n\nNOTE not this\n\nintro\n00:00.000 --> 00:03.000 line:0\n<v Ann>It cost 3.5\n",
}


def parsed(text, size):
    parser = PARSERS[input_format("", text)]("input", "word")
    found = [a for i in range(0, len(text), size) for a in parser.feed(text[i : i + size], 0)]
    return [arrival for arrival in (*found, *parser.finish(0)) if arrival.text.strip()]


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_timed_words(name, size):
    found = [(arrival.text.strip(), arrival.time) for arrival in parsed(FORMATS[name], size)]
    assert found == [("It", 1), ("cost", 2), ("3.5", 3)]


def test_vosk_and_deepgram_tell_guesses_from_finals():
    vosk = '{\n  "partial" : "it cost"\n}\n' + json.dumps(
        {"result": [piece("it", 0), piece("costs", 1)], "text": "it costs"}, indent=2
    )
    assert [a[:4] for a in parsed(vosk, 5)] == [
        ("it cost", None, False, False),
        ("it costs", 2, True, True),
    ]
    result = {"type": "Results", "start": 1, "duration": 2, "is_final": True, "speech_final": False}
    result["channel"] = {"alternatives": [{"transcript": "it costs", "words": []}]}
    deepgram = json.dumps(result) + '\n{"type": "Metadata"}\n'
    assert [a[:4] for a in parsed(deepgram, 99)] == [("it costs", 3, False, True)]


@pytest.mark.parametrize(
    "bad", ['{"hypothesis": "a"}', '{"segments": [3]}', '{"text": "a", "end": 1e308}', "[" * 9999]
)
def test_json_of_an_unknown_shape_is_refused_by_line(bad):
    with pytest.raises(UserError, match="input, line 3: "):
        parsed('{"text":\n "a"}\n' + bad + "\n", 50)


KEYS = [
    "text",
    "word",
    "partial",
    "result",
    "segments",
    "words",
    "final",
    "start",
    "end",
    "channel",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from([*KEYS, "alternatives", "offsets", "timestamp"]), inner, max_size=4
        )
    ),
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4))
def test_any_json_gives_arrivals_or_a_message(value):
    try:
        found = parsed(json.dumps(value), 99)
    except UserError as error:
        assert "line 1" in str(error)
    else:
        assert all(arrival.time is None or arrival.time >= 0 for arrival in found)


def test_a_long_document_is_parsed_only_a_few_times(monkeypatch):
    decode, parsed_sizes = json.JSONDecoder.raw_decode, []

    def counted(self, text, start):
        parsed_sizes.append(len(text) - start)
        return decode(self, text, start)

    monkeypatch.setattr(json.JSONDecoder, "raw_decode", counted)
    words = [{"word": "ana", "end": number} for number in range(30_000)]
    text = json.dumps({"words": words}, indent=0)
    parser = RecogniserJSON("input", "word")
    pieces = (text[start : start + 4096] for start in range(0, len(text), 4096))
    found = [given for piece in pieces for given in parser.feed(piece, 0)]
    assert len([*found, *parser.finish(0)]) == len(words)
    assert sum(parsed_sizes) < 4 * len(text)


def test_an_endless_line_of_subtitles_is_refused_without_reading_on():
    pieces = itertools.chain(["1\n00:00:01,000 --> 00:00:02,000\n"], itertools.repeat("x" * 4096))
    with pytest.raises(UserError, match="longer than the limit"):
        parser = Subtitles("film.srt", "word")
        [list(parser.feed(piece, 0)) for piece in pieces]
