"""A training run's servers, checkpoints and commands, on a real Ray."""

import json
import os
import shutil
import signal
from pathlib import Path

import families
import numpy as np
import pytest
import ray
import torch
import toy
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from toy_training import ON_GRID, QUICK, SOURCES, TEST, TRAIN, VALID, train

from simultrans.checkpoints import checkpoints
from simultrans.cluster.session import ray_session
from simultrans.envs.labels import Arrival, label
from simultrans.errors import UserError
from simultrans.nmt.loading import load_translator
from simultrans.nmt.remote.client import RemoteTranslator, WholePool
from simultrans.nmt.search.beam import translate_whole
from simultrans.nmt.server import serve
from simultrans.policies.driver import drive
from simultrans.policies.rules import WaitK
from simultrans.policies.specs import load_policy
from simultrans.recipes.steps import train_translator
from simultrans.trainers import shards
from simultrans.trainers.policy import restoring
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.prepare import prepare
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.translation.settings import NMTSettings


def test_a_checkpoint_holds_no_grids_and_validates_under_any_servers_name(
    server, toy_model, tmp_path
):
    sizes = []
    with serve(toy_model, name="gone") as gone:
        for count in (10, 100):
            values = {"dense_sentences": count, "dense_start": "auto", "validation_sentences": 4}
            settings = policy_settings(ON_GRID | values, has_references=False)
            prepared = prepare(settings, gone, TRAIN, tmp_path / "grids", {})
            algorithm = algorithm_config(
                settings, gone, TRAIN, VALID.select(range(4)), prepared
            ).build_algo()
            saved = Path(algorithm.save_to_path(tmp_path / str(count)))
            sizes.append(sum(file.stat().st_size for file in saved.rglob("*") if file.is_file()))
            expected = algorithm.validate()
            algorithm.stop()
    assert sizes[1] < 1.01 * sizes[0]
    restored = Algorithm.from_checkpoint(str(saved))
    assert restored.validate() == expected and restored._translator.name == server
    restored.train()
    restored.stop()
    shutil.rmtree(tmp_path / "grids")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(restoring, "running_pools", dict)
        restored = Algorithm.from_checkpoint(str(saved))
        assert restored.validate() == expected
        with pytest.raises(UserError, match="no longer at"):
            restored.train()
        restored.stop()


def test_a_pool_shares_each_batch_and_labels_from_outside_as_from_inside(
    server, translator, toy_model, tmp_path, monkeypatch
):
    with serve(toy_model, servers=2) as name:
        pool = WholePool(name)
        found, expected = (
            [m.words for m in drive(t, WaitK(2), SOURCES)] for t in (pool, translator)
        )
        assert found == expected
        assert all(each["calls"] for each in ray.get([a.statistics.remote() for a in pool.actors]))
        monkeypatch.setattr(RemoteTranslator, "statistics", lambda _: {"device": "cuda"})
        labellers = shards.on_servers(label, name, 60)
        arrivals = list(map(Arrival.of_text, SOURCES[:10]))
        grid = labellers[-1](arrivals)
    assert len(labellers) == 8 and grid.has_words
    np.testing.assert_allclose(grid.features, label(translator, arrivals).features, atol=0.01)


@pytest.mark.slow
@pytest.mark.long
def test_seeds_share_their_grids_and_can_be_finished_on_the_real_env(
    server, toy_model, tmp_path, cli
):
    source, _ = toy.write_pairs(tmp_path, "text", toy.pairs(60, 3))
    options = ["--model", toy_model, "--source", source, "--out", tmp_path]
    talks = toy.write_talks(tmp_path / "talks", 3, 0)
    brief = ["--preset=pretrained", "steps=30000", "dense_sentences=20", "envs_per_runner=256"]
    result = cli("train-policy", *options, "--seeds=2", "--talks", talks, *brief)
    assert result.out.split() == [f"{tmp_path}/policies/dqn-seed{seed}" for seed in (0, 1)]
    assert len(list(tmp_path.glob("grids/*.safetensors"))) == 4, (
        "Two shards of text, and two of speech."
    )
    assert "the talks differs" in cli("train-policy", *options, "--seeds=2", *brief).error
    real = ["env=real", "features=live", "steps=600", "env_runners=0", "dense_sentences=20"]
    start = f"dense_start={tmp_path}/policies/dqn-seed0"
    assert cli("train-policy", *options, "--name=dqn-real", *real, start).ok
    history = load_policy(f"{tmp_path}/policies/dqn-real").training["history"]
    assert history[0]["steps"] == 0 and history[-1]["steps"] >= 600
    assert (
        cli("report", tmp_path).ok and "Spread over seeds" in (tmp_path / "report.html").read_text()
    )


@pytest.mark.slow
def test_a_prompted_model_is_trained_over_through_the_server(
    server, tmp_path_factory, tmp_path, cli
):
    family, folder = families.saved("llama_chat", tmp_path_factory)
    (tmp_path / "text").write_text("\n".join(family.sources))
    model = ["--model", folder, "--pair", family.pair, "--prompt", family.prompt]
    brief = {"steps": 200, "envs_per_runner": 8, "learning_starts": 32, "server_gpus": 0}
    options = ["--source", tmp_path / "text", "--out", tmp_path, *toy.assignments(brief)]
    result = cli("train-policy", *model, *options, "env_runners=0")
    assert result.ok, result.error
    assert load_policy(f"{tmp_path}/policies/dqn").training["history"][-1]["steps"] >= 200
    assert cli("translate", *model, "--policy", tmp_path, "--lag", 3, tmp_path / "text").out.strip()


@pytest.mark.slow
def test_checkpoints_restore_everywhere_and_need_no_unpickling_to_use(
    server, translator, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    exported = train(server, tmp_path, env_runners=1, steps=2000, validate_every=1000)
    saved = shutil.move(checkpoints(tmp_path / "checkpoints" / "dqn")[-1], "moved")
    weights = load_policy(saved).network.state_dict()
    assert exported.training["history"][-1]["steps"] >= 2000
    assert list((tmp_path / "tensorboard" / "dqn").glob("events.*"))

    restored = Algorithm.from_checkpoint(str(tmp_path / saved))
    try:
        assert restored.sampled >= 2000
        torch.testing.assert_close(restored.policy().network.state_dict(), weights)
        restored.train()
        restored.restore_from_path(saved)  # Older than what the runner now holds.
        for held in restored.env_runner_group.foreach_env_runner(
            lambda runner: runner.module.network.state_dict()
        ):
            torch.testing.assert_close(held, weights)
    finally:
        restored.stop()
    for pickled in (tmp_path / saved).rglob("*.pkl"):
        pickled.unlink()
    assert next(drive(translator, load_policy(saved), SOURCES)).words


@pytest.mark.slow
def test_a_plain_tuner_sets_beta_and_keeps_a_usable_checkpoint(server, tmp_path):
    learner = "pg"  # The shipped example, which is tested too, uses DQN.
    settings = policy_settings(QUICK | {"learner": learner, "validate_every": 1})
    config = algorithm_config(settings, server, TRAIN, VALID)
    config.env_config["wait_penalty"] = tune.grid_search([0.3])
    run = tune.RunConfig(storage_path=tmp_path, stop={"training_iteration": 2}, verbose=0)
    (result,) = tune.Tuner(config.algo_class, param_space=config, run_config=run).fit()
    assert result.error is None and result.metrics["validation"]["BLEU"] > 0
    policy = load_policy(result.checkpoint.path)
    assert policy.family == learner and policy.training["settings"]["wait_penalty"] == 0.3


def test_the_server_answers_as_a_local_translator_even_after_being_killed(server, translator):
    remote = RemoteTranslator(server)
    expected = [machine.words for machine in drive(translator, WaitK(2), SOURCES)]
    assert [machine.words for machine in drive(remote, WaitK(2), SOURCES)] == expected
    os.kill(ray.get(remote.actors[0].__ray_call__.remote(lambda self: os.getpid())), signal.SIGKILL)
    assert [machine.words for machine in drive(remote, WaitK(2), SOURCES)] == expected
    device = ray.get(remote.actors[0].statistics.remote())["device"]
    assert device == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(UserError, match="No NMT server named 'other'"):
        RemoteTranslator("other")


@pytest.mark.slow
@pytest.mark.long
def test_two_workers_train_a_translator_through_ray_train(server, toy_corpus, tmp_path):
    model = train_translator(toy_corpus, None, NMTSettings(**toy.NMT | {"workers": 2}), tmp_path)
    found = translate_whole(load_translator(model).model, TEST.sources)
    assert np.mean([a == b for a, b in zip(found, TEST.references, strict=True)]) >= 0.85


@pytest.mark.slow
@pytest.mark.long
def test_a_recipe_runs_from_raw_text_to_a_report(server, tmp_path, cli):
    (tmp_path / "text.csv").write_text(
        "vf,en\n" + "".join(f"{source},{target}\n" for source, target in toy.pairs(1200, 1))
    )
    recipe = {
        "pair": "vf-en",
        "train": "text.csv",
        "nmt": toy.NMT,
        "policy": QUICK | {"steps": 700},
        "policies": {"dqn-a": {}, "dqn-b": {"seed": 1}, "pg": {}},
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(recipe))
    arguments = ["run", tmp_path / "mine.yaml", "--out", tmp_path / "run"]
    first = cli(*arguments)
    assert first.ok, first.error
    run = tmp_path / "run"
    assert set(json.loads((run / "manifest.json").read_text())["steps"]) == {
        "model",
        *(f"policies/{name}" for name in recipe["policies"]),
    }
    page = (run / "report.html").read_text()
    assert "Spread over seeds" in page and "over confidence" in page and "Learning curves" in page
    for stored in (*run.glob("policies/*/*.json"), *run.glob("eval/*.json"), run / "manifest.json"):
        assert str(tmp_path) not in stored.read_text()

    again = cli(*arguments)
    assert again.out == first.out and again.err.count("already trained") == 4
    assert "wait_penalty was 0.04, now 0.5" in cli(*arguments, "policy.wait_penalty=0.5").error


def test_a_request_for_more_cpus_than_there_are_fails_at_once(server):
    with pytest.raises(UserError, match="needs 999 CPUs"), ray_session(cpus=999):
        pass
