"""The report: its comparison with the best rule, its worst sentences, and users' text in it."""

import csv
import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import toy

from simultrans.evaluation import plots
from simultrans.evaluation.comparison import Comparison
from simultrans.evaluation.points import System
from simultrans.evaluation.standings import BEST_RULE, ITS_CONTROL, ITS_START, Standings
from simultrans.metrics.significance import RESAMPLES, Resampled
from simultrans.policies.specs import shipped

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
    best, *rules, auto = (row for row in comparison.gains if row["at_equal"] == "LAAL")
    assert auto["over"] == "auto" and "over auto" in result.err
    assert best["over"] == BEST_RULE and f"over the best rule ({best['rule']})" in result.err
    assert best["gain"] == min(row["gain"] for row in rules)
    assert "at equal DAL" in result.err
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
    table = (out / "tables/scores.tex").read_text().splitlines()
    assert table[4].startswith(r"=1+1 \$x\textasciicircum{}\$\textless{}b\textgreater{} & $")
    assert len({row.count(" & ") for row in table if " & " in row}) == 1
    figure = (out / "figures/quality-LAAL.pdf").read_bytes()
    assert figure.startswith(b"%PDF") and b"/Type3" not in figure
    assert "System & Over & At equal LAAL & At equal DAL" in (out / "tables/gains.tex").read_text()


def seeded(name, seed, lag, laal, bleu, **settings):
    training = {"steps": 9, "settings": {"seed": seed, "features": "live", **settings}}
    scores = {"policy": f"{name}-seed{seed}:{lag}", "LAAL": laal, "DAL": laal, "BLEU": bleu}
    return System(scores["policy"], "dqn", "read-write", training, scores | {"precision": "int8"})


def test_seeds_are_a_mean_at_each_lag_and_a_line_joins_only_one_policys_lags():
    seeds = [seeded("a", s, lag, lag + s / 10, 20 + lag + s) for s in range(3) for lag in (2, 5)]
    other = [seeded("b", 0, lag, lag, 30, layers=[8]) for lag in (3, 4)]
    whole = {"policy": "batch", "LAAL": 20, "BLEU": 31, "precision": "float32"}
    standings = Standings([*seeds, *other, System("batch", "batch", "", None, whole)], [])
    standings.axes = ("LAAL", "DAL")
    assert [(row["BLEU"], row["BLEU_sd"]) for row in standings.spreads()] == [(23, 1), (26, 1)]
    (axes,) = plots.quality_latency(standings, "LAAL").axes
    lines = [line.get_xydata().round(2).tolist() for line in axes.lines if line.get_lw() == 2]
    assert lines == [[[2.1, 23], [5.1, 26]], [[3, 30], [4, 30]]]
    assert "batch ran in float32, and the others in int8" in axes.get_title("right")
    points = axes.transData.transform([point for line in lines for point in line])
    assert not any(text.get_window_extent().count_contains(points) for text in axes.texts)


class Exact(Standings):
    """As if there were so many sentences that resampling them changed nothing."""

    def resample(self, system):
        bleu, latency = (np.full(1 + RESAMPLES, system.scores[key]) for key in ("BLEU", "LAAL"))
        return dict.fromkeys(self.axes, Resampled(bleu, latency))


def test_a_feature_is_judged_along_its_curve_against_its_control_and_by_its_seeds_spread():
    def gain(extras):
        plain = [seeded("a", s, lag, lag, 20 + lag + s) for s in range(3) for lag in (2, 4, 6)]
        own = [
            seeded("b", s, lag, lag - 0.5, 19.5 + lag + s + extra, features="live+idea.py:Mine")
            for s, extra in enumerate(extras)
            for lag in (2, 4, 6)
        ]
        standings = Exact([*plain, *own], [])
        rows = [row for row in standings.gains if row["at_equal"] == "LAAL"]
        assert {row["over"] for row in rows} == {ITS_CONTROL}
        assert not any(row["policy"].endswith(":2") for row in rows), "It is outside that curve."
        assert standings.headlines()[0].startswith("b (3 seeds), whole curve, at equal LAAL: +1.0")
        return rows[-1]

    steady, unsteady = gain([1, 1, 1]), gain([0, 1, 2])
    assert [steady[key] for key in ("low", "gain", "high")] == pytest.approx([1, 1, 1])
    # Student's t with two degrees of freedom: 4.30 standard errors either side.
    assert unsteady["high"] - unsteady["low"] == pytest.approx(2 * 4.30 / 3**0.5, rel=0.15)


def test_a_policy_is_shown_beside_its_start_and_one_that_is_its_start_says_so(
    cli, toy_model, translator, tmp_path
):
    policy = shipped("support-rule")
    policy.observer = replace(policy.observer, info=translator.info)
    policy.learner = "dqn"
    policy.save(tmp_path / "untrained")
    # Version 2 named it for its learner, though it never took a step.
    stored = tmp_path / "untrained/policy.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"format_version": 2}))
    policy.training = policy.training | {"steps": 5}
    policy.save(tmp_path / "trained")
    shutil.copytree(tmp_path / "untrained", tmp_path / "trained/start")
    source, reference = toy.write_pairs(tmp_path, "text", toy.pairs(20, 5))
    options = ["--source", source, "--reference", reference, "--out", tmp_path / "out"]
    options += [f"--policy={tmp_path / name}" for name in ("untrained", "trained:3")]
    result = cli("evaluate", "--model", toy_model, *options, f"--metric={__file__}:Length")
    assert "untrained (no RL), whole curve, at equal LAAL" in result.err
    assert "Warning: untrained (no RL) is the policy that its run started from" in result.err
    comparison = Comparison(tmp_path / "out")
    assert [system.family for system in comparison.systems][:2] == ["rule", "dqn"]
    lags = [s.name_and_lag[1] for s in comparison.systems if s.family == "dqn"]
    assert lags == [3, 2, 4, 6] and "trained, whole curve, at equal DAL" in result.err
    over_start = next(g for g in comparison.gains if g["over"] == ITS_START)
    assert over_start["policy"] == "trained:3" and abs(over_start["gain"]) < 1e-6
    assert "had no part in these scores" in (tmp_path / "out/report.html").read_text()
    trace = comparison.systems[1].traces[0]
    waited = [read for read in range(1, len(trace.source)) if read not in trace.delays]
    assert {each.read for each in trace.refusals} >= set(waited) != set()
    assert all(wait >= commit for *_, (wait, commit) in trace.refusals)
    assert "; WAIT " in (tmp_path / "out/report.html").read_text()
    first, _ = json.loads((tmp_path / "out/scores.json").read_text())
    lengths = [len(trace.words) for trace in comparison.systems[0].traces]
    assert list(first["metrics"].values()) == [pytest.approx(sum(lengths) / 20)]


class Length:
    def scores(self, sources, translations, references):
        assert len(sources) == len(references) == 20
        return [len(text.split()) for text in translations]
