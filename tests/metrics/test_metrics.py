import json
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans.metrics import significance
from simultrans.metrics.latency import idle_steps, sentence_latency
from simultrans.metrics.quality import (
    SentenceBLEU,
    bleu_from_statistics,
    bleu_statistics,
    corpus_bleu,
)

# Made-up traces, scored by SimulEval 1.1.4 and OmniSTEval 0.1.10.
CASES_FILE = Path(__file__).parent / "latency-cases.jsonl"
CASES = [json.loads(line) for line in CASES_FILE.read_text().splitlines()]
sentences = st.lists(
    st.sampled_from(["a", "The", "the", "cat,", "sat.", "3.5", "(on)"]), max_size=9
)


def test_latency_equals_the_reference_tools(cli):
    scored = cli("score", CASES_FILE, "--json", "--per-sentence").out.splitlines()
    assert len(scored) == len(CASES) == 60
    for line, case in zip(scored, CASES, strict=True):
        row = json.loads(line)
        assert {key: row[key] for key in case["expected"]} == pytest.approx(
            case["expected"], abs=1e-6
        )


def test_an_empty_prediction_has_no_latency():
    assert set(sentence_latency([], 5, 5).values()) == {None}


@pytest.mark.parametrize("k", [1, 2, 5, 8])
def test_wait_k_lags_by_k_and_idles_one_less(k):
    delays = [min(k + t, 8) for t in range(8)]
    scores = sentence_latency(delays, 8, 8)
    assert scores["AL"] == scores["LAAL"] == scores["DAL"] == k
    assert idle_steps(delays, 8) == k - 1


@settings(max_examples=200)
@given(sentences, sentences.filter(bool))
def test_the_reward_is_sacrebleus_sentence_bleu(words, reference):
    expected = sacrebleu.sentence_bleu(
        " ".join(words), [" ".join(reference)], smooth_method="add-k", lowercase=True
    )
    assert SentenceBLEU(reference)(words) == pytest.approx(expected.score / 100)


@given(st.lists(st.tuples(sentences, sentences.filter(bool)), min_size=1, max_size=8))
def test_summed_statistics_give_corpus_bleu(rows):
    hypotheses, references = ([" ".join(row[i]) for row in rows] for i in (0, 1))
    sums = bleu_statistics(hypotheses, references, False).sum(axis=0).tolist()
    assert bleu_from_statistics(sums) == pytest.approx(
        corpus_bleu(hypotheses, references, False)[0]
    )


def test_gain_is_paired_and_measured_against_the_best_of_the_curve():
    noise = np.r_[0, np.random.default_rng(0).normal(0, 5, significance.RESAMPLES)]

    def system(bleu, latency):
        return significance.Resampled(bleu + noise, np.full(len(noise), latency))

    curve = [system(20, 1), system(5, 2), system(30, 3)]
    gain = significance.gain_over_curve(system(27, 2), curve)
    assert gain == pytest.approx((2, 2, 2))
    assert significance.gain_over_curve(system(27, 4), curve) is None
