"""The trainers, on a real Ray with the NMT server as an actor."""

import json
import os
import runpy
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import families
import numpy as np
import pytest
import ray
import torch
import toy
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm

from simultrans.checkpoints import checkpoints
from simultrans.cluster.session import ray_session
from simultrans.data.sentences import Sentences
from simultrans.envs.labels import Arrival, label
from simultrans.envs.talk import validate_on
from simultrans.errors import UserError
from simultrans.nmt.loading import load_translator
from simultrans.nmt.remote.client import RemoteTranslator, WholePool
from simultrans.nmt.search.beam import translate_whole
from simultrans.nmt.server import serve
from simultrans.plugins import read_code
from simultrans.policies.driver import drive
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import WaitK
from simultrans.policies.specs import load_policy
from simultrans.recipes.steps import train_translator
from simultrans.runs import RunPaths
from simultrans.trainers import shards
from simultrans.trainers.policy import restoring
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.prepare import prepare
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.policy.train import train_policy
from simultrans.trainers.translation.settings import NMTSettings

TRAIN, VALID, TEST = (
    Sentences.of(*zip(*toy.pairs(size, seed), strict=True))
    for seed, size in ((10, 150), (11, 30), (12, 60))
)
SOURCES = [source.split() for source in TEST.sources]
QUICK = {
    "env_runners": 0,
    "envs_per_runner": 64,
    "batch_size": 256,
    "steps": 16_000,
    "validate_every": 4000,
    "learning_starts": 500,
    "epsilon_steps": 6000,
    "target_update": 256,
    "layers": (64,),
    "learning_rate": 0.005,
    "warm_start": 0,
}


@pytest.fixture(scope="module")
def server(toy_model):
    with ray_session(cpus=2), serve(toy_model) as name:
        yield name


def train(server, run, train=TRAIN, **values):
    settings = policy_settings(QUICK | values)
    paths = RunPaths(run, settings.learner, f"policies/{settings.learner}")
    train_policy(settings, server, train, VALID, paths)
    return load_policy(str(paths.result), trust_code=bool(settings.own_classes))


def behaviour(translator, policy):
    """How often the output is right, how often the verb is written as soon as it is read, and how
    long the words after the verb are held back."""
    right, prompt, late = [], [], []
    for machine, source, reference in zip(
        drive(translator, policy, SOURCES), SOURCES, TEST.references, strict=True
    ):
        verb = next(i for i, word in enumerate(source, 1) if word in toy.VERBS)
        right.append(" ".join(machine.words) == reference)
        prompt.append(machine.delays[1] == verb)
        late += [delay - t for t, delay in enumerate(machine.delays, 1) if t > verb]
    first = np.mean([m.delays[0] for m in drive(translator, policy, SOURCES)])
    return SimpleNamespace(
        right=np.mean(right), prompt=np.mean(prompt), late=np.mean(late), first=first
    )


def has_learnt(found):
    """Keeping one word in hand throughout would give a `late` of 0.73, and holding the subject
    until the verb a `first` of 4.5. One early wait costs next to nothing, so it may stay."""
    return found.right >= 0.85 and found.prompt >= 0.85 and found.first <= 2.5 and found.late <= 0.4


@pytest.mark.parametrize(
    "values",
    [
        # At a β of 0.1 guessing the verb nearly pays, and DQN explores enough to find that out.
        {"learner": "dqn", "env_runners": 1, "wait_penalty": 0.07, "steps": 24_000},
        pytest.param(
            {"learner": "dqn", "phrases": True, "wait_penalty": 0.07, "steps": 32_000},
            marks=[pytest.mark.slow, pytest.mark.long],
        ),
        pytest.param(
            {"learner": "pg", "baseline": "learned", "envs_per_runner": 24, "steps": 24_000},
            marks=[pytest.mark.slow, pytest.mark.long],
        ),
        {"learner": "pg", "baseline": "group", "reward": "bleu", "steps": 16_000},
        {"learner": "ppo", "rollout_length": 16, "steps": 20_000},
    ],
    ids=["dqn", "dqn-phrases", "pg-learned", "pg-group", "ppo"],
)
def test_learns_to_wait_for_the_verb_and_only_there(server, translator, tmp_path, values):
    learnt = behaviour(translator, train(server, tmp_path, **{"wait_penalty": 0.1} | values))
    assert has_learnt(learnt), learnt


@pytest.mark.parametrize("learner", ["dqn", "pg", "ppo"])
def test_a_learner_that_takes_no_steps_fails_that_check(server, translator, tmp_path, learner):
    idle = train(server, tmp_path, learner=learner, learning_rate=1e-12, steps=1000)
    assert not has_learnt(behaviour(translator, idle))
    assert not any(has_learnt(behaviour(translator, WaitK(k))) for k in range(1, 7))


ON_GRID = {"preset": "pretrained", "dense_sentences": 100, "dense_start": "scratch"}
ON_GRID |= {"steps": 500_000, "validate_every": 500_000, "envs_per_runner": 512, "batch_size": 1024}
ON_GRID |= {"target_update": 4096, "epsilon_steps": 250_000, "validation_sentences": 16}


def train_on_grid(server, run, passages=(), **values):
    settings = policy_settings(ON_GRID | values, has_references=False)
    paths = RunPaths(run, settings.learner, f"policies/{settings.learner}")
    texts = Sentences.of(TRAIN.sources, None), VALID
    code = read_code(settings.own_classes)
    prepared = prepare(settings, server, texts[0], run / "grids", code, passages)
    train_policy(settings, server, *texts, paths, prepared=prepared)
    return load_policy(str(paths.result), trust_code=bool(code))


@pytest.mark.parametrize("learner", ["dqn", "pg"])
def test_on_grids_it_learns_the_pacing_and_which_words_to_trust(
    server, translator, tmp_path, cli, learner
):
    talks, unseen = (
        toy.passages(toy.write_talks(tmp_path / f"talks{seed}", count, seed), translator.info)
        for seed, count in ((20, 30), (21, 10))
    )
    policy = train_on_grid(server, tmp_path, talks, learner=learner)
    start = load_policy(f"{tmp_path}/policies/{learner}/start")
    assert (policy.family, start.family) == (learner, "start")
    quick, slow = (behaviour(translator, policy.at_lag(lag)) for lag in (2.5, 12))
    assert quick.right >= 0.8 and quick.first <= 2.5 and quick.late <= 1, quick
    assert slow.right >= 0.9 and slow.first >= 5, slow
    trusting = LearnedPolicy(policy.network, policy.observer, "read-write", learner)
    trusting.listens = False  # It takes every guess for text.
    learnt, *others = (
        validate_on(translator, each, unseen, 0.022) for each in (policy, trusting, start)
    )
    assert learnt["BLEU"] > 85 and all(learnt["return"] > other["return"] for other in others)

    assert cli("report", tmp_path).ok
    page = (tmp_path / "report.html").read_text()
    assert "Training reward and loss" in page and "over its start" not in page, "It knew nothing."


IDEA = f"""
import torch
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule


class Verb:
    names = ("ready",)

    def observe(self, state):
        ready = any(word in {set(toy.VERBS)} for word in state.source) or not state.words
        return [2 if ready and state.lag > 0 else -2]


class OnlyMine(torch.nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.layer = torch.nn.Linear(1, actions + 1)

    def forward(self, observations):
        found = self.layer(observations[:, -1:])
        return found[:, 1:], found[:, 0]


class Module(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.body = OnlyMine(self.observation_space.shape[0], int(self.action_space.n))

    def _forward(self, batch, **kwargs):
        return {{"action_dist_inputs": self.body(batch["obs"])[0]}}

    def compute_values(self, batch, embeddings=None):
        return self.body(batch["obs"])[1]
"""


@pytest.mark.parametrize("network", ["OnlyMine", "Module"])
def test_an_own_feature_and_network_learn_on_grids_and_travel_with_the_policy(
    server, translator, toy_model, tmp_path, cli, network
):
    """The network sees nothing but that feature, so it learns only if the grids hold it."""
    (idea := tmp_path / "idea.py").write_text(IDEA)
    values = {"features": f"live+{idea}:Verb", "network": f"{idea}:{network}", "lags": (3, 4)}
    values |= {"learner": "pg", "steps": 60_000, "learning_rate": 0.1, "dense_sentences": 30}
    train_on_grid(server, tmp_path / "run", validation_sentences=4, **values)
    moved = shutil.move(tmp_path / "run/policies/pg", tmp_path / "moved")
    idea.unlink()
    assert str(tmp_path) not in (moved / "policy.json").read_text()
    for name in [name for name in sys.modules if name.startswith("simultrans_plugin")]:
        del sys.modules[name]
    learnt = behaviour(translator, load_policy(str(moved), trust_code=True))
    assert learnt.right >= 0.85 and learnt.prompt >= 0.85 and learnt.first == 1, learnt
    live = ["translate", "--stream", "--model", toy_model, "--policy", f"{moved}:3"]
    assert "--trust-code" in cli(*live, stdin=b"x").error
    said = cli(*live, "--trust-code", stdin=TEST.sources[0].encode())
    assert said.out.strip() == TEST.references[0]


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


def test_a_run_that_cannot_beat_its_start_exports_it_under_that_name(server, tmp_path, capsys):
    values = {"learner": "pg", "dense_start": "auto", "dense_sentences": 20, "steps": 10_000}
    policy = train_on_grid(server, tmp_path, learning_rate=30.0, trust_ratio=None, **values)
    assert (policy.family, policy.training["steps"]) == ("start", 0)
    assert "no step of pg beat the policy" in capsys.readouterr().err


@pytest.mark.slow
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
def test_a_run_that_ends_behind_wait_k_says_so(server, tmp_path, capsys):
    values = {"learner": "pg", "learning_rate": 1e-12, "steps": 1, "features": "thesis"}
    gains = [
        train(server, tmp_path / str(seed), seed=seed, **values).training["gain_over_wait_k"]
        for seed in range(3)
    ]
    assert capsys.readouterr().err.count("behind wait-k") == sum(gain < 0 for gain in gains) > 0


@pytest.mark.slow
def test_a_users_features_and_reward_train_on_a_remote_runner(server, translator, tmp_path):
    examples = Path(__file__).parents[3] / "examples"
    values = {"features": f"{examples}/my_features.py:Few", "env_runners": 1}
    values |= {"learner": "pg", "baseline": "group", "steps": 12_000}
    policy = train(server, tmp_path, reward=f"{examples}/my_reward.py:Punctual", **values)
    assert policy.observer.size == 4 and behaviour(translator, policy).right >= 0.7


def test_ppo_honours_the_optimizer(server):
    settings = policy_settings(QUICK | {"learner": "ppo", "optimizer": "rmsprop"})
    algorithm = algorithm_config(settings, server, TRAIN).build_algo()
    (optimizer,) = algorithm.learner_group._learner._optimizer_parameters
    algorithm.stop()
    assert isinstance(optimizer, torch.optim.RMSprop)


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


def test_a_large_beta_buys_latency_with_quality(server, translator, tmp_path):
    hasty = train(server, tmp_path, wait_penalty=1.0, reward_scale=1, steps=8000)
    assert behaviour(translator, hasty).right < 0.5
    verbs = [machine.delays[1] for machine in drive(translator, hasty, SOURCES)]
    assert np.mean(verbs) < 2.5, "The verb is read after 4.5 words on average."


def test_source_text_alone_and_a_warm_start_suffice(server, translator, tmp_path):
    values = {"learner": "pg", "warm_start": 8000, "steps": 8000}
    policy = train(server, tmp_path, Sentences.of(TRAIN.sources, None), **values)
    learnt = behaviour(translator, policy)
    assert learnt.right >= 0.85 and learnt.late <= 0.3


@pytest.mark.slow
def test_the_thesis_preset_is_table_6_3_and_learns(server, translator, tmp_path):
    config = algorithm_config(
        policy_settings({"preset": "thesis", "env_runners": 0}), server, TRAIN
    )
    algorithm = config.build_algo()
    (optimizer,) = algorithm.learner_group._learner._optimizer_parameters
    widths = [layer.out_features for layer in algorithm.policy().network.trunk[::2]]
    algorithm.stop()
    assert isinstance(optimizer, torch.optim.RMSprop) and optimizer.param_groups[0]["lr"] == 2.5e-4
    assert widths == [512, 64] and config.gamma == 0.99 and config.td_error_loss_fn == "mse"
    assert not config.double_q and not config.dueling and config.n_step == 1

    values = {"preset": "thesis", "layers": (64,), "learning_rate": 1e-3, "batch_size": 128}
    assert behaviour(translator, train(server, tmp_path, steps=10_000, **values)).right >= 0.8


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


@pytest.mark.slow
def test_rllibs_own_appo_learns_on_grids_and_evaluate_scores_it(
    server, translator, toy_model, tmp_path, cli, monkeypatch
):
    arrivals = [Arrival.of_text(source.split()) for source in TRAIN.sources[:60]]
    label(translator, arrivals).save(tmp_path / "grids/toy.safetensors")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["appo.py", "grids", "appo", "30000"])
    runpy.run_path(str(Path(__file__).parents[3] / "examples/appo.py"))
    source, reference = toy.write_pairs(tmp_path, "text", toy.pairs(20, 5))
    options = ["--model", toy_model, "--source", source, "--reference", reference, "--out", "out"]
    options += ["--policy=appo:3", "--policy=random:0.5", "companions=false"]
    assert "--trust-code" in cli("evaluate", *options).error
    assert cli("evaluate", *options, "--trust-code").ok
    learnt, chance = json.loads((tmp_path / "out/scores.json").read_text())
    assert learnt["return"] > chance["return"] + 0.1, (learnt, chance)
