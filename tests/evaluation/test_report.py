"""The report: its comparison with the best rule, its worst sentences, and users' text in it."""

import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
import toy

from simultrans.evaluation.comparison import BEST_RULE, Comparison

RULES = ["batch", "wait-k:1", "wait-k:3", "wait-k:5", "alignatt:1", "hold:1", "confidence:0.9:1:9"]


@pytest.fixture
def evaluated(cli, toy_model, toy_policy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "=1+1 \x1b[31m$x^$<b>"
    shutil.copytree(toy_policy, name)
    pairs = [(f"{a} \x1b]0;<i>\x07", b) for a, b in toy.pairs(3, 4)] + toy.pairs(20, 5)
    source, reference = toy.write_pairs(tmp_path, "text", pairs)
    files = ["--source", source, "--reference", reference, "--out", "out"]
    result = cli(
        "evaluate", "--model", toy_model, *(f"--policy={p}" for p in (name, *RULES)), *files
    )
    assert result.ok, result.error
    return result, tmp_path / "out"


def test_the_best_rule_is_the_hardest_to_beat_and_losses_come_worst_first(evaluated):
    result, out = evaluated
    comparison = Comparison(out)
    best, *rules = (row for row in comparison.gains() if row["at_equal"] == "LAAL")
    assert best["over"] == BEST_RULE and f"over the best rule ({best['rule']})" in result.err
    assert best["gain"] == min(row["gain"] for row in rules if row["within"] >= best["within"])
    hasty = next(system for system in comparison.systems if system.label == "wait-k:1")
    losses = comparison.losses(hasty)
    assert losses and all(hasty.traces[i].words != whole for i, whole in losses)
    assert not comparison.losses(comparison.systems[1])
    page = (out / "report.html").read_text()
    assert "Where most was lost" in page and "Fidelity" in page and "float32, c" in page
    assert json.loads((out / "scores.json").read_text())[0]["precision"] == "float32"


def test_users_text_stays_text(evaluated):
    result, out = evaluated
    page = (out / "report.html").read_text()
    files = [*out.glob("tables/*.csv"), *out.glob("figures/*.svg")]
    for text in (result.out, result.err, page, *(path.read_text() for path in files)):
        assert "\x1b" not in text and "\x07" not in text
    assert "$x^$&lt;b&gt;" in page and "<i>" not in page
    for path in out.glob("figures/*.svg"):
        ElementTree.parse(path)
    first = next(csv.DictReader((out / "tables/gains.csv").open()))
    assert first["policy"] == "'=1+1 $x^$<b>" and float(first["low"]) <= float(first["high"])
