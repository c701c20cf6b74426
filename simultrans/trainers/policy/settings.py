"""The settings of `train-policy`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from simultrans.config import build, take_preset
from simultrans.envs.task import MAX_ENVS, Task
from simultrans.errors import UserError
from simultrans.files import is_native
from simultrans.nmt.interface import SERVER_TIMEOUT, RunPrecision
from simultrans.nmt.translator import DEFAULT_CACHE_MB
from simultrans.plugins import names_plugin, read_code
from simultrans.policies.features.observer import split_features
from simultrans.runs import resumed_values
from simultrans.trainers.policy.presets import POLICY_PRESETS
from simultrans.trainers.settings import RLSettings


class PolicySettings(Task, RLSettings):
    learner: Literal["dqn", "pg", "ppo"] = Field("dqn", description="The RLlib algorithm")
    env: Literal["real", "grid"] = Field(
        "real", description="Whether it steps through the translator, or replays labelled grids"
    )
    steps: int = Field(80_000, ge=0, description="Env steps")
    reward: str = "regret"
    horizon: int | None = Field(3, ge=1)
    use_references: bool = Field(
        True, description="False trains on agreement, even where there are references"
    )
    dense_sentences: int = Field(
        0, ge=0, description="With `features=live`: sentences whose grids are labelled"
    )
    dense_start: str = Field(
        "auto",
        description="With `features=live`: start from `auto`, `scratch` or a policy's folder",
    )

    layers: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = Field(
        (128, 64), max_length=16, description="Hidden sizes"
    )
    network: str | None = Field(
        None, description="A torch module or an RLModule of your own, as `idea.py:Net`"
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
        description="NMT servers, which a sweep's trials share. If it is not given, as many as "
        "[the cluster has room for](cluster.md#placement)",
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

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.network is not None and not names_plugin(self.network):
            raise ValueError("network must name a class, as in idea.py:Net.")
        if self.warm_start and (self.reward != "regret" or self.learner == "ppo"):
            raise ValueError("warm_start needs reward=regret, and the learner dqn or pg.")
        live = self.is_live
        if self.dense_start not in ("auto", "scratch") and not live:
            raise ValueError("dense_start is auto or scratch, unless features=live.")
        if self.network and self.dense_start not in ("auto", "scratch"):
            raise ValueError("A network of your own starts afresh. Drop dense_start.")
        if live and self.dense_start == "scratch" and not self.dense_sentences:
            raise ValueError("From scratch, features=live needs dense_sentences.")
        if self.reward == "support" and self.phrases:
            raise ValueError("reward=support judges one word at a time, so it takes no phrases.")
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
    def own_classes(self) -> list[str]:
        return [*self.plugins, *filter(None, [self.network])]

    @property
    def task(self) -> dict[str, Any]:
        return self.model_dump(include=set(Task.model_fields))


# Agreement punishes a synonym as hard as an error, so the same latency takes a larger β.
AGREEMENT_WAIT_PENALTY = 0.2
SUPPORT_WAIT_PENALTY = 0.022  # About what a word more of lag gains in support, at a LAAL of 4.
_REAL_STEPS_PER_SECOND = 45  # Over t5-small, on one CPU core.


def default_preset(model: str | None) -> str:
    """`pretrained` for a Hugging Face model, and `default` for one of our own."""
    return "default" if model is None or is_native(model) else "pretrained"


def policy_settings(
    values: Mapping[str, Any],
    preset: str = "default",
    prefix: str = "",
    name: str | None = None,
    has_references: bool = True,
    run: Path | None = None,
) -> PolicySettings:
    """`values` over one table: that of their learner, in the preset that they name or else in
    `preset`. A policy's `name` starts with its learner, which need not be given again.

    If another release began that policy in `run`, it keeps the settings that it began with.
    """
    values = dict(values)
    if name is not None:
        values["learner"] = _learner_in(name, values.get("learner"))
    learner = str(values.get("learner", "dqn"))
    if run and (began := resumed_values(run, f"policies/{name or learner}", values)):
        return build(PolicySettings, began, prefix)

    # A learner that has no table is refused below, by the check that it fails.
    tables = {key: each.get(learner, each["dqn"]) for key, each in POLICY_PRESETS.items()}
    chosen = values.get("preset", _preset_for_env(values, preset))
    values = take_preset(values, tables, chosen)
    if values.get("reward") == "support":
        values.setdefault("wait_penalty", SUPPORT_WAIT_PENALTY)
    references = has_references and values.get("use_references", True)
    if not references and values.get("pacing") != "thesis":
        values.setdefault("wait_penalty", AGREEMENT_WAIT_PENALTY)
    settings = build(PolicySettings, values, prefix)
    if settings.env == "grid":
        _check_grids_serve(settings)
    if settings.env == "real" and chosen == "pretrained":
        raise UserError(
            "The preset pretrained is sized for stored grids. With env=real, give the preset real, "
            "or onward to go on from a policy that was learnt on grids."
        )
    if not settings.steps:
        raise UserError(f"{prefix}steps is 0, so nothing would be learnt. Give some steps.")
    if settings.dense_sentences and not settings.is_live:
        raise UserError(f"{prefix}dense_sentences needs features=live. Drop it, or set that.")
    # From a cold start, REINFORCE needs far more steps than these presets give it.
    if learner == "pg" and settings.reward == "regret" and "warm_start" not in values:
        return settings.model_copy(update={"warm_start": settings.steps // 8})
    return settings


def _check_grids_serve(settings: PolicySettings) -> None:
    reasons = settings.beyond_grids(read_code(filter(names_plugin, [settings.reward])))
    for key, refused in (
        ("learner", settings.learner == "ppo"),
        ("warm_start", settings.warm_start),
        ("dense_sentences", not settings.dense_sentences),
    ):
        reasons += [f"{key}={getattr(settings, key)}"] if refused else []
    if reasons:
        hours = settings.steps / _REAL_STEPS_PER_SECOND / 3600
        fewer = POLICY_PRESETS["real"]["dqn"]["steps"]
        raise UserError(
            f"Stored grids cannot serve {' or '.join(reasons)}. The real env can, but it asks the "
            f"translator at every step. Over t5-small these {settings.steps:,} steps would take "
            f"about {hours:.2g} hours of a CPU core. Add preset=real, which takes {fewer:,} steps."
        )


def _learner_in(name: str, given: str | None) -> str:
    match = re.fullmatch(r"(dqn|pg|ppo)[\w.-]*", name)
    if not match or given not in (None, match[1]):
        raise UserError(
            f"'{name}' cannot name this policy. Start it with the learner "
            f"({given or 'dqn, pg or ppo'}), and go on with letters, digits, '.', '-' and '_'."
        )
    return match[1]


def _preset_for_env(values: Mapping[str, Any], preset: str) -> str:
    """Someone who names an env and no preset gets a preset that is sized for that env."""
    if values.get("env") == "grid":
        return "pretrained"
    if values.get("env") == "real" and split_features(str(values.get("features")))[0] == "live":
        return "onward"
    if values.get("env") == "real" and preset == "pretrained":
        return "real"
    return preset
