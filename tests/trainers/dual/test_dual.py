"""Dual learning and its rivals, on a real Ray."""

import json
import shutil

import numpy as np
import pytest
import torch
import toy
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from safetensors.torch import load_file

from simultrans.checkpoints import checkpoints
from simultrans.cluster.session import ray_session
from simultrans.data.corpus import Corpus
from simultrans.data.prepare import PrepareSettings, prepare
from simultrans.errors import UserError
from simultrans.nmt.language_model import LanguageModel
from simultrans.nmt.loading import load_translator
from simultrans.nmt.pretrained.tuned import training_record
from simultrans.recipes.steps import train_translator
from simultrans.runs import RunPaths
from simultrans.trainers.dual.algorithm import DualLearning, dual_config
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.runner import RoundTripRunner
from simultrans.trainers.dual.sampler import GameSampler
from simultrans.trainers.dual.settings import dual_settings
from simultrans.trainers.dual.train import train_dual
from simultrans.trainers.translation.prefixes import PrefixBatcher
from simultrans.trainers.translation.settings import NMTSettings

PAIRS = ("vf-en", "en-vf")
BRIEF = toy.DUAL | {"steps": 160, "validate_every": 40, "env_runners": 0, "validation_sentences": 5}


@pytest.fixture(scope="module")
def cluster():
    with ray_session(cpus=2):
        yield


def arguments(run, **changes):
    files = {
        "model": [run / "models/nmt" / pair for pair in PAIRS],
        "corpus": [run / "corpus"],
        "monolingual": [run / "text" / f"monolingual.{x}" for x in ("vf", "en")],
        "lm": [run / "lm/vf", run / "lm/en"],
    }
    return [
        part for key, paths in (files | changes).items() for p in paths for part in (f"--{key}", p)
    ]


def weights(models):
    return {
        pair: {k: v.clone() for k, v in m.network.state_dict().items()}
        for pair, m in models.items()
    }


def test_bad_input_is_reported_before_any_training(dual_run, cli, tmp_path):
    run = dual_run.run
    vf, en = (run / "text" / f"monolingual.{x}" for x in ("vf", "en"))
    (tmp_path / "empty").write_text("\n\n")
    for changes, message in (
        ({"model": [run / "models/nmt/vf-en"] * 2}, "not each other's reverse"),
        ({"model": [run / "models/nmt/vf-en", "google-t5/t5-small"]}, "not a model folder"),
        ({"monolingual": [tmp_path / "empty", en]}, "empty holds no sentences"),
        ({"monolingual": [run / "text/valid.vf", en]}, "is in the validation or test set"),
        ({"monolingual": [en, vf]}, "reads like en"),
        ({"monolingual": [run / "corpus", en]}, "is parallel"),
        ({"lm": [run / "lm/vf"]}, "one --lm for each"),
        ({"lm": []}, "needs a language model"),
    ):
        result = cli("train-dual", *arguments(run, **changes), "--out", tmp_path / "out")
        assert message in result.error and "Starting Ray" not in result.err
    assert not (tmp_path / "out").exists()


def test_held_out_sentences_are_left_out_of_monolingual_text(dual_run, tmp_path, capsys):
    run, held = dual_run.run, Corpus(dual_run.run / "corpus").texts("test", "en")[0]
    (tmp_path / "en").write_text(f"ann sees end\r\n\r\n{held.upper()}\r\n", "utf-16")
    models, texts = (
        [run / "models/nmt" / p for p in PAIRS],
        [run / "text/corpus-vf", tmp_path / "en"],
    )
    assert DualInputs.read(models, run / "corpus", texts).monolingual["en"] == ("ann sees end",)
    assert "overlaps the validation or test set. Left out 1: line 3" in capsys.readouterr().err


def test_the_two_monolingual_sides_come_from_different_lines(dual_run):
    rows = toy.pairs(1600, 0)
    text = dual_run.run / "text" / "divided"
    parallel, vf, en = (
        (text / f).read_text().splitlines() for f in ("parallel.vf", "rest.vf", "rest.en")
    )
    assert (len(parallel), len(vf), len(en)) == (120, 740, 740)
    source_of = {target: source for source, target in rows}
    assert sorted([*parallel, *vf, *map(source_of.get, en)]) == sorted(source for source, _ in rows)


def test_a_language_model_learns_its_languages_order(dual_run, cli, tmp_path):
    options = ["--corpus", dual_run.run / "text/corpus-en", "--out", tmp_path]
    result = cli("train-lm", *options, *toy.assignments(toy.DUAL_RECIPE["lm"]))
    assert "validation perplexity" in result.err
    lm, sentences = LanguageModel.load(tmp_path / "lm/en"), [en for _, en in toy.pairs(20, 7)]
    assert (
        lm.perplexity(sentences)
        < 10
        < lm.perplexity([" ".join(s.split()[::-1]) for s in sentences])
    )


def test_batches_start_half_bilingual_and_land_on_the_floor(dual_run):
    settings = dual_settings(toy.DUAL | {"prefix_share": 1.0})
    sampler = GameSampler(dual_run.inputs, PAIRS[0], dual_run.inputs.model(PAIRS[1]), settings)
    dealt = [sampler.sample(played, np.random.default_rng(0)) for played in (0, 240, 3000)]
    assert [(len(mono), len(pairs)) for mono, pairs in dealt] == [(20, 20), (26, 14), (32, 8)]
    assert any(example.visible[0] < len(example.source) for example in dealt[0][1]), "Prefix paths."


@pytest.mark.slow
def test_the_recipe_learns_from_monolingual_text_and_reports(cluster, dual_run, cli, tmp_path):
    run = shutil.copytree(dual_run.run, tmp_path / "run")
    result = cli("run", dual_run.recipe, "--out", run)
    assert result.ok, result.error
    scored = json.loads((run / "eval/systems.json").read_text())
    systems = {row["system"]: row["directions"] for row in scored["systems"]}
    assert list(systems) == ["nmt", "continued", "pseudo", "joint", "dual"]
    for pair in PAIRS:
        start = systems["nmt"][pair]
        for name in ("pseudo", "joint", "dual"):
            assert systems[name][pair]["BLEU"] > start["BLEU"] + 3, (name, pair)
        assert systems["dual"][pair]["reconstruction"] > start["reconstruction"] + 5
    page = (run / "report.html").read_text()
    for heading in (
        "dual over pseudo",
        "Learning curves",
        "Translating simultaneously",
        "Round trips",
    ):
        assert heading in page
    assert cli("report", run).ok
    assert cli("run", dual_run.recipe, "--out", run).out == result.out

    model = run / "models/dual/vf-en"
    assert cli("translate", "--model", model, stdin=b"ana pan miru ima stop").out.startswith("ann")
    policy = [
        "--corpus",
        run / "corpus",
        "--out",
        run,
        "steps=300",
        "env_runners=0",
        "envs_per_runner=8",
    ]
    assert cli("train-policy", "--model", model, *policy).ok


@pytest.mark.slow
@pytest.mark.long
def test_the_game_goes_on_from_a_rival_and_is_charged_for_it(cluster, dual_run, cli, tmp_path):
    run = shutil.copytree(dual_run.run, tmp_path / "run")
    alone = [f"systems.{name}=null" for name in ("continued", "pseudo")] + ["evaluate.policies=[]"]
    alone += [f"systems.dual.{key}" for key in ("start=joint", "steps=80", "env_runners=0")]
    wrong = cli("run", dual_run.recipe, "--out", run, *alone, "systems.dual.start=dual")
    assert "start=dual is not a rival" in wrong.error
    assert cli("run", dual_run.recipe, "--out", run, *alone).ok
    for pair in PAIRS:
        joint, dual = (training_record(run / "models" / name / pair) for name in ("joint", "dual"))
        best = max(epoch["BLEU"] for epoch in joint["history"])
        assert dual["history"][0][f"{pair} BLEU"] == pytest.approx(best)
        assert dual["tokens"] == joint["tokens"] + dual["history"][-1]["tokens"] / 2


def test_a_rival_that_only_harms_keeps_its_start(dual_run, cli, tmp_path, monkeypatch):
    """With no corpus all its pairs are synthetic, and those are trained on whole."""
    batch, whole = PrefixBatcher.__call__, []
    monkeypatch.setattr(
        PrefixBatcher, "__call__", lambda *given: whole.extend(given[3]) or batch(*given)
    )
    valid = tmp_path / "valid.tsv"
    valid.write_text("".join(f"{a}\t{b}\n" for a, b in toy.pairs(20, 1)))
    options = [*arguments(dual_run.run, corpus=[]), "--valid", valid, "--out", tmp_path / "run"]
    harmful = [
        "epochs=1",
        "batch_tokens=30",
        "learning_rate=1",
        "round_sentences=60",
        "precision=float32",
    ]
    result = cli("train-dual", *options, "--system=pseudo", *harmful)
    assert result.ok, result.error
    assert whole and all(whole)
    for pair in PAIRS:
        start = load_file(dual_run.run / "models/nmt" / pair / "model.safetensors")
        kept = load_file(tmp_path / "run/models/pseudo" / pair / "model.safetensors")
        assert all(torch.equal(start[name], kept[name]) for name in start)


def test_preferring_the_best_paid_to_the_greedy_raises_its_reward(cluster, dual_run):
    values = toy.AGAINST_GREEDY | {"alpha": 1.0, "prior": 0.0, "samples": 4, "anneal": False}
    values |= {"forward_rate": 0.005, "bilingual_start": 0.0, "bilingual_floor": 0.0}
    settings = dual_settings(BRIEF | values | {"validate_every": 10**6, "weight_decay": 0.0})
    algorithm = dual_config(settings, dual_run.inputs).build_algo()
    sentences = dual_run.inputs.validation["vf"]

    def greedy_reward():
        algorithm.models()
        games = algorithm.env_runner.sample(pair=PAIRS[0], sentences=sentences, seed=0)
        return sum(trips[0].reward for trips in games) / len(games)

    before = greedy_reward()
    for _ in range(8):
        algorithm.train()
    assert greedy_reward() > before + 1
    algorithm.stop()


def test_the_reinforce_term_alone_raises_the_reward_and_spares_the_rest(cluster, dual_run):
    values = toy.UNBIASED | {
        "alpha": 1.0,
        "forward_rate": 0.005,
        "samples": 4,
        "temperature": 1.0,
        "anneal": False,
    }
    values |= {"bilingual_start": 0.0, "bilingual_floor": 0.0, "weight_decay": 0.0}
    algorithm = dual_config(
        dual_settings(BRIEF | values | {"validate_every": 10**6}), dual_run.inputs
    ).build_algo()
    returns = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(10)]
    assert max(returns[:2]) + 0.2 < min(returns[-2:])
    for language, lm in algorithm.env_runner.lms.items():
        frozen = dual_run.inputs.lm(language).network.state_dict()
        torch.testing.assert_close(lm.network.state_dict(), frozen, atol=0, rtol=0)
    algorithm.stop()


@pytest.mark.parametrize("rate", [0, 0.001])
def test_a_teacher_stays_as_it_was_while_its_partner_learns(cluster, dual_run, tmp_path, rate):
    paths, (teacher, pupil) = RunPaths(tmp_path, "dual", "models/dual"), PAIRS
    with pytest.raises(UserError, match="Give vf-en or en-vf"):
        train_dual(dual_settings(BRIEF | {"teacher": "en-de"}), dual_run.inputs, paths)
    train_dual(
        dual_settings(BRIEF | {"teacher": teacher, "forward_rate": rate}), dual_run.inputs, paths
    )
    last = checkpoints(paths.checkpoints)[-1] / "models"
    before = weights({pair: dual_run.inputs.model(pair) for pair in PAIRS})
    after = weights({pair: load_translator(last / pair).model for pair in PAIRS})
    torch.testing.assert_close(after[teacher], before[teacher], atol=0, rtol=0)
    assert not torch.equal(after[pupil]["head.weight"], before[pupil]["head.weight"])


@pytest.mark.parametrize(
    "runners", [0, pytest.param(2, marks=[pytest.mark.slow, pytest.mark.long])]
)
def test_each_runner_plays_a_whole_game_and_keeps_what_has_not_changed(cluster, dual_run, runners):
    values = {"teacher": PAIRS[0], "forward_rate": 0, "env_runners": runners, "overlap": False}
    values |= {"batch_size": 8, "bilingual_start": 0, "bilingual_floor": 0}
    algorithm = dual_config(dual_settings(BRIEF | values), dual_run.inputs).build_algo()

    def translators(runner):
        runner.seen = [*getattr(runner, "seen", []), [runner.translator(p) for p in PAIRS]]
        return [first is last for first, last in zip(runner.seen[0], runner.seen[-1], strict=True)]

    for _ in range(2):
        algorithm.train()
        kept = algorithm.on_runners(translators)
    algorithm.stop()
    assert algorithm.sampled == 2 * 8 * max(runners, 1) and kept == [[True, False]] * len(kept)


def test_each_direction_is_exported_at_its_own_best(cluster, dual_run, tmp_path, monkeypatch):
    scores = iter([(9, 1), (5, 2), (4, 7), (3, 3), (2, 2)])

    def scripted(algorithm):
        found = {f"{pair} BLEU": score for pair, score in zip(PAIRS, next(scores), strict=True)}
        return found | {"BLEU": sum(found.values()) / 2, "tokens": 0}

    monkeypatch.setattr(DualLearning, "validate", scripted)
    paths = RunPaths(tmp_path, "dual", "models/dual")
    train_dual(dual_settings(BRIEF), dual_run.inputs, paths)
    first, second = (training_record(paths.result / pair) for pair in PAIRS)
    assert (first["steps"], second["steps"]) == (0, second["history"][2]["steps"])


@pytest.mark.slow
def test_runners_that_cannot_start_are_reported(cluster, dual_run):
    class Broken(RoundTripRunner):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            assert not self.worker_index, "This node lacks something."

    config = dual_config(dual_settings(BRIEF | {"env_runners": 1}), dual_run.inputs)
    with pytest.raises(UserError, match="No env runner could start"):
        config.env_runners(env_runner_cls=Broken).build_algo()


def test_the_paper_preset_on_a_transformer_with_other_vocabularies(
    cluster, dual_run, cli, tmp_path
):
    files = {"train": toy.write_pairs(tmp_path, "train", toy.pairs(300, 3))}
    other = prepare(files, ("vf", "en"), PrepareSettings(tokenizer="moses"), tmp_path / "corpus")
    shape = toy.NMT | {
        "architecture": "transformer",
        "encoder_layers": 1,
        "feed_forward": 32,
        "epochs": 3,
    }
    backward = train_translator(other, ("en", "vf"), NMTSettings(**shape), tmp_path / "nmt")
    given = arguments(dual_run.run, model=[dual_run.run / "models/nmt/vf-en", backward])
    brief = ["steps=240", "env_runners=0", "precision=float32", "validation_sentences=5"]
    result = cli("train-dual", *given, "--preset", "paper", "--out", tmp_path / "out", *brief)
    assert result.ok, result.error
    last = checkpoints(tmp_path / "out/checkpoints/dual")[-1] / "models"
    before, after = (load_translator(folder).model.info for folder in (backward, last / "en-vf"))
    assert after.name == "transformer en-vf" and after.fingerprint != before.fingerprint


@pytest.mark.parametrize("search", ["beam", "sample"])
def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_checkpoint(
    cluster, dual_run, tmp_path, search
):
    values = {"optimizer": "sgd", "backward_rate": 1e30, "anneal": False, "validate_every": 1000}
    values["search"] = search
    paths = RunPaths(tmp_path, "dual", "models/dual")
    with pytest.raises(UserError, match="diverged"):
        train_dual(dual_settings(BRIEF | values), dual_run.inputs, paths)
    kept = load_translator(checkpoints(paths.checkpoints)[-1] / "models/vf-en").model.network
    assert (
        all(values.isfinite().all() for values in kept.parameters()) and not paths.result.exists()
    )


@pytest.mark.slow
@pytest.mark.long
def test_a_plain_tuner_sweeps_alpha_and_its_checkpoint_restores_everywhere(
    cluster, dual_run, tmp_path
):
    config = dual_config(dual_settings(BRIEF | {"env_runners": 1}), dual_run.inputs)
    config.dual["alpha"] = tune.grid_search([0.25])
    run = tune.RunConfig(storage_path=tmp_path, stop={"training_iteration": 2}, verbose=0)
    (result,) = tune.Tuner(config.algo_class, param_space=config, run_config=run).fit()
    assert result.error is None and result.metrics["validation"]["BLEU"] > 0

    moved = shutil.move(result.checkpoint.path, tmp_path / "moved")
    restored = Algorithm.from_checkpoint(str(moved))
    try:
        assert restored.settings.alpha == 0.25 and restored.sampled > 0
        saved = {pair: load_translator(moved / "models" / pair).model for pair in PAIRS}
        torch.testing.assert_close(weights(restored.models()), weights(saved))
        for held in restored.env_runner_group.foreach_env_runner(
            lambda runner: {
                pair: runner.module[pair].network.state_dict() for pair in runner.models
            }
        ):
            torch.testing.assert_close(held, weights(saved))
        restored.train()
    finally:
        restored.stop()
