"""That the benchmarks run and compare like with like. No test asserts a speed."""

import json
import runpy
from functools import partial

import pytest
import toy

from benchmarks import peers
from benchmarks.probe import live_engine, play
from benchmarks.speech import word_error_rate
from simultrans.live.session import LiveTranslator
from simultrans.nmt.loading import open_model


@pytest.fixture
def bench(cli):
    return partial(cli, program=partial(runpy.run_module, "benchmarks"))


@pytest.mark.slow
@pytest.mark.long
def test_bench_reports_its_ratios_as_json(bench, toy_model, toy_corpus):
    brief = {"envs_per_runner": 16, "learning_starts": 100, "batch_size": 64, "rollout_length": 4}
    parts = [f"--only={part}" for part in ("dqn", "streaming", "endless")]
    sizes = ["--steps=600", "--sentences=16", "--words=200", "--policy=wait-k:6"]
    options = ["--model", toy_model, "--corpus", toy_corpus.folder, *parts, *sizes, "--json"]
    result = bench(*options, *toy.assignments(brief), "validation_sentences=5")
    assert result.ok, result.error
    values = {row["measure"]: row["value"] for row in json.loads(result.out)}
    ratio = values["DQN, stock"] / values["DQN, ours"]
    assert values["DQN speed over stock RLlib's"] == pytest.approx(ratio)
    assert all(3 < values[f"DQN, {name}: replay ratio"] < 5 for name in ("ours", "stock"))
    assert 0 < values["DQN, ours: in the translator"] < values["DQN, ours"]
    assert values["largest lag"] == 5 and values["bare words, unsegmented"] > 50


@pytest.mark.slow
@pytest.mark.long
def test_dual_learning_is_timed_over_the_sentences_asked_for(bench, dual_run):
    run = dual_run.run
    forward, backward = sorted((run / "models/nmt").iterdir())
    lms = [f"--lm={run / 'lm' / language}" for language in forward.name.split("-")]
    options = ["--model", forward, "--corpus", run / "corpus", "--only=dual", "--steps=400"]
    assert "needs --reverse" in bench(*options, *lms).error
    result = bench(*options, *lms, "--reverse", backward, "--json")
    assert result.ok, result.error
    values = {row["measure"]: row["value"] for row in json.loads(result.out)}
    assert 400 <= values["dual learning, ours: played"] < 400 + 2 * 96


def test_the_peer_engine_does_the_same_work():
    model, sources = "google-t5/t5-small", [["The", "old", "man", "sells", "fresh", "fish."]]
    codec = open_model(model, "en-de").codec
    theirs = play(peers.retranslating(peers.generate(model, codec), codec, 3), sources, 1)
    ours = play(
        live_engine(LiveTranslator(model, "wait-k:3", "en-de", precision="float32")), sources, 1
    )
    assert len(ours["seconds"]) == len(theirs["seconds"]) == 6
    assert ours["translations"] == theirs["translations"]


@pytest.mark.slow
def test_under_load_every_listener_gets_every_word(bench, toy_model, toy_corpus):
    options = ["--model", toy_model, "--corpus", toy_corpus.folder, "--only=serve", "--words=160"]
    values = {row["measure"]: row["value"] for row in json.loads(bench(*options, "--json").out)}
    assert values["listeners with the whole transcript"] == 500
    assert values["source words missing from the transcripts"] == 0


@pytest.mark.parametrize(
    ("heard", "rate"),
    [("It is, not safe.", 0), ("it is safe", 25), ("so it is not save", 50), ("", 100)],
)
def test_word_error_rate(heard, rate):
    assert word_error_rate(heard, "it is not safe") == rate
