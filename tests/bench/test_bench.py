"""That the benchmarks run and compare like with like. No test asserts a speed."""

import json

import pytest
import toy

from simultrans.bench import streaming
from simultrans.live.session import LiveTranslator


@pytest.mark.slow
def test_bench_reports_its_ratios_as_json(cli, toy_model, toy_corpus):
    brief = {"envs_per_runner": 16, "learning_starts": 100, "batch_size": 64, "rollout_length": 4}
    parts = [f"--only={part}" for part in ("dqn", "streaming", "endless")]
    sizes = ["--steps=600", "--sentences=16", "--words=200", "--policy=wait-k:6"]
    options = ["--model", toy_model, "--corpus", toy_corpus.folder, *parts, *sizes, "--json"]
    result = cli("bench", *options, *toy.assignments(brief), "validation_sentences=5")
    assert result.ok, result.error
    values = {row["measure"]: row["value"] for row in json.loads(result.out)}
    assert values["DQN speed over stock RLlib's"] == values["DQN, stock"] / values["DQN, ours"]
    assert all(3 < values[f"DQN, {name}: replay ratio"] < 5 for name in ("ours", "stock"))
    assert 0 < values["DQN, ours: in the translator"] < values["DQN, ours"]
    assert values["largest lag"] == 5 and values["bare words, unsegmented"] > 50


def test_the_rival_engine_does_the_same_work(tmp_path):
    model, sources = "google-t5/t5-small", [["The", "old", "man", "sells", "fresh", "fish."]]
    _, generate, limit = next(streaming._rivals(model, "en-de", str(tmp_path)))
    theirs = streaming._play(streaming._retranslating(generate, limit), sources, 1)
    ours = streaming._play(streaming._ours(LiveTranslator(model, "wait-k:3", "en-de")), sources, 1)
    assert len(ours[0]) == len(theirs[0]) == 6 and ours[1] == theirs[1]
