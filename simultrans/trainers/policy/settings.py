"""The settings of `train-policy`."""

import operator
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from simultrans.config import build, merge, take_preset
from simultrans.envs.task import MAX_ENVS, Task
from simultrans.errors import UserError
from simultrans.nmt.interface import SERVER_TIMEOUT, RunPrecision
from simultrans.nmt.translator import DEFAULT_CACHE_MB
from simultrans.policies.features.observer import LAG_SETS
from simultrans.runs import PLACEMENT_KEYS, read_manifest
from simultrans.trainers.settings import RLSettings


class PolicySettings(Task, RLSettings):
    learner: Literal["dqn", "pg", "ppo"] = Field("dqn", description="The RLlib algorithm")
    env: Literal["real", "grid"] = Field(
        "real", description="Whether it steps through the translator, or replays labelled grids"
    )
    steps: int = Field(
        80_000, ge=0, description="Env steps. With 0, dense targets alone teach the policy"
    )
    reward: str = "regret"
    horizon: int | None = Field(3, ge=1)
    use_references: bool = Field(
        True, description="False trains on agreement, even where there are references"
    )
    dense_sentences: int = Field(
        0, ge=0, description="Sentences whose prefixes are labelled, to learn support from"
    )
    dense_start: str = Field(
        "auto",
        description="What it goes on from: `auto`, `scratch`, or with `features=live` a policy's "
        "folder",
    )

    layers: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = Field(
        (128, 64), max_length=16, description="Hidden sizes"
    )
    bottleneck: int = Field(
        32,
        ge=0,
        le=8192,
        description="The width to which the translator's vectors first shrink, or 0",
    )
    discount: float = Field(1.0, gt=0, le=1, description="γ")
    reward_scale: float = Field(10.0, gt=0, description="Applied inside DQN and PG only")
    optimizer: Literal["adam", "rmsprop"] = Field("adam", description="For every learner")
    learning_rate: float = Field(1e-3, gt=0, description="At the start")
    anneal: bool = Field(True, description="The rate falls linearly, to a twentieth")
    batch_size: int = Field(512, ge=2, le=1_000_000, description="Transitions in an update")
    warm_start: int = Field(
        0,
        ge=0,
        description="Steps that follow the oracle. Under `regret`, PG takes an eighth of `steps`",
    )

    replay_size: int = Field(300_000, ge=1, le=100_000_000, description="DQN: transitions kept")
    replay_ratio: float = Field(
        4.0, gt=0, le=10_000, description="DQN: transitions trained on for each one sampled"
    )
    learning_starts: int = Field(2000, ge=0, description="DQN: steps before the first update")
    rollout_length: int = Field(
        8, ge=1, le=10_000, description="Steps of each env between updates. PG plays whole episodes"
    )
    n_step: int = Field(1, ge=1, description="DQN: steps of reward in a target")
    double: bool = Field(True, description="DQN: double Q-learning")
    dueling: bool = Field(True, description="DQN: a dueling head")
    loss: Literal["huber", "mse"] = Field("mse", description="DQN: on the TD error")
    target_update: int = Field(
        2000, ge=1, description="DQN: sampled steps between copies to the target network"
    )
    epsilon_start: float = Field(
        0.2, ge=0, le=1, description="DQN: the first chance of a random action"
    )
    epsilon_end: float = Field(0.05, ge=0, le=1, description="DQN: the last")
    epsilon_steps: int = Field(40_000, ge=1, description="DQN: the steps between the two")

    baseline: Literal["learned", "group"] = Field(
        "learned", description="PG: a learned value, or the mean of the sentence's other episodes"
    )
    episodes_per_sentence: int = Field(4, ge=2, description="PG: for `baseline=group`")
    trust_ratio: float | None = Field(
        1.4,
        gt=1,
        description="PG: a step stops counting once the minibatches before it have moved its "
        "action's probability by this factor",
    )
    entropy_bonus: float = Field(
        0.01, ge=0, description="PG and PPO: the weight of the policy's entropy"
    )

    train_sentences: int = Field(100_000, ge=1, description="The first so many are used")
    validation_sentences: int = Field(300, ge=1, description="The first so many are used")
    envs_per_runner: int = Field(
        512, ge=1, le=MAX_ENVS, description="They share each call to the server"
    )
    cache_mb: float = Field(DEFAULT_CACHE_MB, gt=0, description="Each NMT server's caches")
    precision: RunPrecision = Field("auto", description="The NMT server's")
    servers: int = Field(
        1,
        ge=1,
        le=1024,
        description="NMT servers. Runners take them in turn, and a sweep's trials share them",
    )
    server_cpus: int = Field(
        0,
        ge=0,
        description="CPUs, and threads, reserved for each. With 0 it borrows those of its "
        "waiting runners",
    )
    server_gpus: float | None = Field(
        None,
        ge=0,
        le=1,
        description="A server's share of one GPU. By default the free ones are shared out",
    )
    server_timeout: float = Field(
        SERVER_TIMEOUT, gt=0, description="Seconds after which a silent server counts as dead"
    )

    _given: frozenset[str] = frozenset()  # The keys that the user chose.

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.warm_start and (self.reward != "regret" or self.learner == "ppo"):
            raise ValueError("warm_start needs reward=regret, and the learner dqn or pg.")
        if self.dense_sentences and (self.features not in LAG_SETS or self.phrases):
            raise ValueError("Dense targets need features=named or live, and no phrases.")
        on_grid = self.fits_grid and self.dense_sentences and self.learner != "ppo"
        if self.env == "grid" and not on_grid:
            raise ValueError(
                "env=grid needs the learner dqn or pg, dense_sentences, features=live, "
                "reward=support, the pacing read-write, and LAAL or DAL as the latency."
            )
        live = self.features == "live"
        if self.dense_start not in ("auto", "scratch") and not live:
            raise ValueError("dense_start is auto or scratch, unless features=live.")
        if live and self.dense_start == "scratch" and not (self.dense_sentences and self.steps):
            raise ValueError("From scratch, features=live needs dense_sentences and steps.")
        if self.reward == "support" and self.phrases:
            raise ValueError("reward=support judges one word at a time, so it takes no phrases.")
        if not self.steps and not self.dense_sentences:
            raise ValueError(
                "steps=0 needs dense_sentences, as there is else nothing to learn from."
            )
        grouped = self.learner == "pg" and self.baseline == "group"
        if grouped and self.envs_per_runner % self.episodes_per_sentence:
            raise ValueError("envs_per_runner must be a multiple of episodes_per_sentence.")
        if self.learner == "dqn" and self.replay_size < max(self.learning_starts, self.round_steps):
            raise ValueError(
                f"replay_size must be at least learning_starts and one round of sampling "
                f"({self.round_steps:,} steps)."
            )
        if self.n_step > self.rollout_length:
            raise ValueError("n_step cannot exceed rollout_length.")
        return self

    @property
    def round_steps(self) -> int:
        return max(self.env_runners, 1) * self.envs_per_runner * self.rollout_length

    @property
    def task(self) -> dict[str, Any]:
        return self.model_dump(include=set(Task.model_fields))


POLICY_PRESETS: dict[str, dict[str, Any]] = {
    "default": {"features": "scalars"},
    # For large models. These values are for the real env, where each step is costly and so is
    # replayed often. They apply when a user's choice rules the grid out.
    "pretrained": {
        "env": "grid",
        "features": "named",
        "reward": "support",
        "dense_sentences": 360,
        "steps": 9000,
        "layers": (64,),
        "batch_size": 256,
        "replay_ratio": 16.0,
        "learning_starts": 500,
        "target_update": 256,
        "epsilon_start": 0.15,
        "epsilon_steps": 10_000,
        "validation_sentences": 50,
        "validate_every": 4500,
        "envs_per_runner": 96,
        "cache_mb": 1024,
    },
    # Table 6.3, and one update on 32 transitions for every fourth step, as in the DQN paper.
    "thesis": {
        "pacing": "thesis",
        "reward": "bleu",
        "trust_ratio": None,
        "steps": 300 * 25_000,
        "layers": (512, 64),
        "bottleneck": 0,
        "discount": 0.99,
        "reward_scale": 1.0,
        "optimizer": "rmsprop",
        "learning_rate": 2.5e-4,
        "anneal": False,
        "batch_size": 32,
        "replay_size": 1_000_000,
        "replay_ratio": 8.0,
        "double": False,
        "dueling": False,
        "target_update": 1000,
        "epsilon_start": 1.0,
        "epsilon_end": 0.1,
        "epsilon_steps": 200_000,
        "validate_every": 25_000,
    },
}

# Steps on a grid cost next to nothing, so they are many and come in large batches.
_ON_GRID: dict[str, Any] = {
    "features": "live",
    "reward": "support",
    "lags": (1.2, 7.0),
    "wait_penalty": 0.015,  # At which the LAAL comes out near the lag wanted.
    "dense_sentences": 360,
    "layers": (64, 64),
    "steps": 6_000_000,
    "validate_every": 3_000_000,
    "validation_sentences": 50,
    "cache_mb": 1024,
    "env_runners": 0,
    "envs_per_runner": 4096,
    "batch_size": 4096,
    "learning_rate": 3e-3,
    "replay_size": 300_000,
    "replay_ratio": 1.0,
    "learning_starts": 20_000,
    "target_update": 32_768,
    "epsilon_start": 0.1,
    "epsilon_end": 0.02,
    "epsilon_steps": 2_000_000,
    "baseline": "group",
    "episodes_per_sentence": 8,
    "entropy_bonus": 0.003,
}
_DQN_ON_GRID = {"batch_size": 2048, "reward_scale": 30.0}
# With another value for one of these, `pretrained` trains on the real env.
_NEEDED_BY_GRID: dict[str, Callable[[Any], Any]] = {
    "learner": lambda value: value != "ppo",
    "features": lambda value: value == "live",
    "reward": lambda value: value == "support",
    "pacing": lambda value: value != "thesis",
    "latency": lambda value: value != "waits",
    "phrases": operator.not_,
    "warm_start": operator.not_,
    "dense_sentences": bool,
    "steps": bool,
}

# Agreement punishes a synonym as hard as an error, so the same latency takes a larger β.
AGREEMENT_WAIT_PENALTY = 0.2
SUPPORT_WAIT_PENALTY = 0.022  # About what a word more of lag gains in support, at a LAAL of 4.

# A policy that starts as the greedy rule needs only small corrections.
_AFTER_DENSE = {"learning_rate": 3e-4, "epsilon_start": 0.08, "entropy_bonus": 0.0}
_WITHOUT_DENSE = {"dense_sentences": 0, "features": "scalars", "reward": "regret", "steps": 24_000}

# Keys that release 1 lacked, at the values that do what it did.
_AS_IN_RELEASE_1 = {
    "precision": "float32",
    "horizon": None,
    "dense_sentences": 0,
    "trust_ratio": None,
}

_LEARNER_DEFAULTS: dict[str, dict[str, Any]] = {
    "pg": {"learning_rate": 3e-3, "envs_per_runner": 128},
    "ppo": {"envs_per_runner": 128, "rollout_length": 32},
}


def default_preset(model: str | None) -> str:
    """`pretrained` for a Hugging Face model, and `default` for one of our own."""
    return "default" if model is None or Path(model, "model.json").is_file() else "pretrained"


def policy_settings(
    values: Mapping[str, Any],
    preset: str = "default",
    prefix: str = "",
    name: str | None = None,
    has_references: bool = True,
) -> PolicySettings:
    """The learner's defaults, under the preset, under `values` (which may name another preset).

    A policy's name starts with its learner, which need not be given again.
    """
    given = frozenset(values)
    values = take_preset(values, POLICY_PRESETS, preset)
    if values.get("pacing") == "thesis" and not given & {"features", "dense_sentences"}:
        values["features"] = "scalars" if values.get("dense_sentences") else "thesis"
    if name is not None:
        match = re.fullmatch(r"(dqn|pg|ppo)[\w.-]*", name)
        if not match or values.setdefault("learner", match[1]) != match[1]:
            raise UserError(
                f"'{name}' cannot name this policy. Start it with the learner "
                f"({values.get('learner', 'dqn, pg or ppo')}), and go on with letters, digits, "
                "'.', '-' and '_'."
            )
    defaults = _LEARNER_DEFAULTS.get(str(values.get("learner")), {})
    stated = (given | {"learner"}) & values.keys()
    chosen = (fits(values[key]) for key, fits in _NEEDED_BY_GRID.items() if key in stated)
    if values.get("env") == "grid" and "env" not in given and not all(chosen):
        values["env"] = "real"
    if values.get("env") == "grid":
        own = _ON_GRID | (_DQN_ON_GRID if values.get("learner", "dqn") == "dqn" else {})
        values |= {k: v for k, v in own.items() if k not in given}
    elif values.get("dense_sentences") and "dense_sentences" not in given:
        # A choice that dense targets cannot serve switches them off, with what goes with them.
        unfit = values.get("features") not in LAG_SETS or values.get("phrases")
        if unfit or values.get("warm_start") or values.get("pacing") == "thesis":
            values |= {k: v for k, v in _WITHOUT_DENSE.items() if k not in given}
    if values.get("features") == "live":  # So that it can go on from a policy learnt on grids.
        values |= {k: _ON_GRID[k] for k in ("layers", "lags", "wait_penalty") if k not in given}
    if values.get("dense_sentences") and values.get("env") != "grid":
        values |= {k: v for k, v in _AFTER_DENSE.items() if k not in given}
    if values.get("reward") == "support":
        values.setdefault("wait_penalty", SUPPORT_WAIT_PENALTY)
    if values.get("pacing") != "thesis" and not (
        has_references and values.get("use_references", True)
    ):
        values.setdefault("wait_penalty", AGREEMENT_WAIT_PENALTY)
    settings = build(PolicySettings, merge(defaults, values), prefix)
    # From a cold start, REINFORCE needs far more steps than these presets give it.
    if settings.learner == "pg" and settings.reward == "regret" and "warm_start" not in values:
        settings = settings.model_copy(update={"warm_start": settings.steps // 8})
    settings._given = given
    return settings


def resumed(settings: PolicySettings, run: Path, name: str) -> PolicySettings:
    """A policy that an earlier release began keeps that release's defaults."""
    recorded = read_manifest(run)["steps"].get(f"policies/{name}", {}).get("config")
    if recorded is None or "env" in recorded:
        return settings
    kept = {k: v for k, v in (_AS_IN_RELEASE_1 | recorded).items() if k not in PLACEMENT_KEYS}
    given = settings.model_dump(include=set(settings._given))
    # What the grid's defaults chose for this machine would not suit the real env.
    placed = policy_settings({"env": "real", "learner": settings.learner}, "pretrained")
    base = settings if settings.env == "real" else placed
    return build(PolicySettings, base.model_dump() | kept | given)
