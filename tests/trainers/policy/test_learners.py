"""Each learner learns, on a real Ray with the NMT server as an actor."""

import json
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toy
from toy_training import ON_GRID, QUICK, SOURCES, TEST, TRAIN, VALID, train

from simultrans.data.sentences import Sentences
from simultrans.envs.labels import Arrival, label
from simultrans.envs.talk import validate_on
from simultrans.plugins import read_code
from simultrans.policies.driver import drive
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import WaitK
from simultrans.policies.specs import load_policy
from simultrans.runs import RunPaths
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.prepare import prepare
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.policy.train import train_policy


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


def test_a_run_that_cannot_beat_its_start_exports_it_under_that_name(server, tmp_path, capsys):
    values = {"learner": "pg", "dense_start": "auto", "dense_sentences": 20, "steps": 10_000}
    policy = train_on_grid(server, tmp_path, learning_rate=30.0, trust_ratio=None, **values)
    assert (policy.family, policy.training["steps"]) == ("start", 0)
    assert "no step of pg beat the policy" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_ends_behind_wait_k_says_so(server, tmp_path, capsys):
    values = {"learner": "pg", "learning_rate": 1e-12, "steps": 1, "features": "thesis"}
    gains = [
        train(server, tmp_path / str(seed), seed=seed, **values).training["gain_over_wait_k"]
        for seed in range(3)
    ]
    assert capsys.readouterr().err.count("behind wait-k") == sum(gain < 0 for gain in gains) > 0


@pytest.mark.slow
@pytest.mark.long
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
@pytest.mark.long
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
