"""The shipped policy, on model-written sentences that it never saw."""

import pytest

from simultrans.data.sentences import SAMPLE_SENTENCES, Sentences
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.metrics.significance import level_at
from simultrans.nmt.loading import load_translator
from simultrans.policies.driver import drive
from simultrans.policies.specs import load_policy


@pytest.mark.slow
def test_it_beats_wait_k_and_more_lag_buys_quality():
    translator = load_translator("google-t5/t5-small", "en-de", precision="auto")
    sample = Sentences.read(SAMPLE_SENTENCES, None)
    longest = sorted(range(len(sample)), key=lambda i: -len(sample.sources[i]))[:40]
    text = EvaluationSet.prepare(translator.info, sample.select(longest), lambda: translator)

    def point(spec):
        scores = summarise(trace_policy(translator, load_policy(spec), text), False)
        return scores["LAAL"], scores["BLEU"]

    quick, slow, *rule = map(point, ("auto:3", "auto:6", "wait-k:2", "wait-k:3", "wait-k:4"))
    assert quick[1] > level_at(quick[0], *zip(*rule, strict=True))
    assert quick[0] + 1 < slow[0] and quick[1] < slow[1] and abs(quick[0] - 3) < 1


@pytest.mark.parametrize("spec", ["auto:0", "auto:-1", "auto:nan", "auto:99", "auto:x", "auto:3:4"])
def test_a_bad_lag_is_refused(cli, toy_model, spec):
    assert "lag" in cli("translate", "--model", toy_model, "--policy", spec).error.lower()


def test_no_lag_is_so_short_that_it_guesses_without_end():
    translator = load_translator("google-t5/t5-small", "en-de", precision="auto")
    source = ["The", "train", "to", "the", "airport", "leaves", "every", "twenty", "minutes."]
    (machine,) = drive(translator, load_policy("auto:0.5"), [source])
    assert len(machine.words) <= len(source) + 3 and "Flughafen" in machine.words
