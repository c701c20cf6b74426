"""Whole talks, scored in seconds."""

import json
from itertools import accumulate

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from simultrans.metrics.longform import resegment, word_lags
from simultrans.offline.talks import read_talks

PAIRS = toy.pairs(6, 4)
PAUSE = 3


@pytest.fixture
def evaluate(cli, toy_model, tmp_path):
    """Two talks of three segments, spoken at a word a second."""
    source, reference = toy.write_pairs(tmp_path, "talks", PAIRS)
    lengths = [len(text.split()) for text, _ in PAIRS]
    segments = [
        {"wav": f"{name}.wav", "offset": offset, "duration": length}
        for name, own in (("a", lengths[:3]), ("b", lengths[3:]))
        for length, offset in zip(own, accumulate([0, *(n + PAUSE for n in own)]), strict=False)
    ]

    def run(*policies, source=source, segments=segments, out="out", settings=()):
        (tmp_path / "talks.yaml").write_text(json.dumps(segments))
        files = ["--source", source, "--reference", reference, "--out", tmp_path / out]
        files += ["--segments", tmp_path / "talks.yaml", *settings]
        result = cli("evaluate", "--model", toy_model, *files, *(f"--policy={p}" for p in policies))
        return json.loads((tmp_path / out / "scores.json").read_text()) if result.ok else result

    run.segments = segments
    return run


def test_waiting_costs_seconds_and_buys_quality(evaluate, tmp_path):
    quick, slow = evaluate("wait-k:1", "wait-k:7")
    assert quick["BLEU"] < 90 < slow["BLEU"]
    assert 0 < quick["LongYAAL"] < 4 < slow["LongYAAL"] < slow["LongYAAL-CA"]
    logged = [json.loads(row) for row in (tmp_path / "out" / slow["log"]).read_text().splitlines()]
    assert [talk["source"] for talk in logged] == ["a.wav", "b.wav"]
    for talk in logged:
        assert len(talk["prediction"].split()) == len(talk["delays"]) == len(talk["elapsed"])
        assert talk["delays"][0] == 7000 and talk["delays"] == sorted(talk["delays"])
    assert "spread evenly" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_untimed_policies_share_their_work_and_score_the_same(evaluate, toy_policy, tmp_path):
    policies = "wait-k:2", "wait-k:6", "batch", toy_policy
    timed, shared = evaluate(*policies), evaluate(*policies, out="shared", settings=["timed=false"])
    for a, b in zip(timed, shared, strict=True):
        assert (a["BLEU"], a["LongYAAL"]) == (b["BLEU"], b["LongYAAL"])
        assert a["LongYAAL-CA"] and b["LongYAAL-CA"] is None
    assert "<td>auto:4</td>" in (tmp_path / "shared/report.html").read_text()


def test_a_recognisers_time_stamps_give_the_same_as_spread_words(evaluate, tmp_path):
    (tmp_path / "heard").mkdir()
    for segment, (text, _) in zip(evaluate.segments, PAIRS, strict=True):
        with (tmp_path / "heard" / segment["wav"]).with_suffix(".jsonl").open("a") as file:
            for start, word in enumerate(text.split(), segment["offset"]):
                print(json.dumps({"word": word, "start": start, "end": start + 1}), file=file)
    (spread,), (timed,) = (
        evaluate("wait-k:3"),
        evaluate("wait-k:3", source=tmp_path / "heard", out="timed"),
    )
    assert (timed["BLEU"], timed["LongYAAL"]) == pytest.approx((spread["BLEU"], spread["LongYAAL"]))


def test_bad_segments_are_named(evaluate):
    good = evaluate.segments
    for segments, message in (
        (good[:5], "there are 5 segments"),
        ([good[1], good[0], *good[2:]], "segment 2: it starts before"),
        ([*good[:5], good[5] | {"duration": 1e308}], "segment 6"),
        ({"wav": "a"}, "must list segments"),
    ):
        assert message in evaluate("wait-k:3", segments=segments).error


def test_lags_are_behind_an_even_writer_and_end_with_the_talk():
    assert word_lags([2, 3, 7], duration=4, reference_length=4, talk_end=7) == [2, 2]
    assert word_lags([2, 3], duration=4, reference_length=1, talk_end=7) == [2, 1]


@given(st.lists(st.lists(st.text("abcde", min_size=1, max_size=4), min_size=1), min_size=1))
def test_the_references_own_words_go_back_to_their_segments(references):
    owners = [i for i, reference in enumerate(references) for _ in reference]
    words = [word for reference in references for word in reference]
    assert resegment(words, references) == owners
    fewer = resegment(words[::2], references)
    assert fewer == sorted(fewer) and len(fewer) == len(words[::2])


def test_a_no_break_space_does_not_lengthen_a_reference(tmp_path):
    (tmp_path / "a.yaml").write_text("- {wav: a, offset: 0, duration: 2}")
    (tmp_path / "a.de").write_text("Es sind 53\xa0Aufgaben.\r\n", "utf-8")
    assert read_talks(tmp_path / "a.yaml", tmp_path / "a.de")[0].lengths == [3]
