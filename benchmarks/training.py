"""The speed and the memory of sampling and of DQN, beside RLlib's defaults.

Each case gets a new server, so none profits from another's caches.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil
import ray

from benchmarks.measure import Measurement, Stopwatch, memory_by_process, run_probe
from benchmarks.stock import stock_config
from simultrans.data.sentences import Sentences
from simultrans.models.int8 import has_int8
from simultrans.nmt.interface import Request
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.nmt.server import RESTART_REMARK, serve
from simultrans.progress import muted, say
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.settings import PolicySettings, policy_settings

_TRAINED = ("learners", "default_policy", "num_module_steps_trained_lifetime")
_CALLS = 1000
_GRID_SENTENCES = 30
_GRID_FACTOR = 40
_ENV = "simultrans:SimulTrans-v0"
_UNVECTORISED_ENVS = 16  # RLlib's default steps them one by one, so more would change nothing.


class Cost(NamedTuple):
    """Seconds for each env step."""

    cpu: float
    wall: float
    server: float  # The part of `cpu` that the translator took.


@dataclass(frozen=True)
class Bench:
    model: str
    pair: str
    settings: PolicySettings
    train: Sentences
    validation: Sentences
    steps: int
    prompt: str | None = None
    baseline: Path | None = None  # A checkout of another release.

    @contextmanager
    def algorithm(self, stock: str | None = None, **changes: Any) -> Iterator[Any]:
        """Ours, or stock DQN with the given way of vectorising the env."""
        settings = self.settings.model_copy(update={"validate_every": 10**12, **changes})
        logging.getLogger("ray.rllib").setLevel(logging.ERROR)
        with serve(
            self.model,
            self.pair,
            prompt=self.prompt,
            precision=settings.precision,
            servers=settings.servers,
            cache_mb=settings.cache_mb,
        ) as name:
            config = algorithm_config(settings, name, self.train, self.validation)
            with muted(RESTART_REMARK):
                algorithm = (stock_config(config, stock) if stock else config).build_algo()
            try:
                yield algorithm
            finally:
                algorithm.stop()

    def collect(self, algorithm: Any, steps: int) -> Cost:
        """Sample under random actions, after one rollout to warm up."""
        rollout = partial(algorithm.collect, self.settings.rollout_length, 1.0)
        rollout()
        return _cost(algorithm, rollout, steps)


def _cost(algorithm: Any, advance: Callable[[], object], steps: int) -> Cost:
    servers = RemoteTranslator(algorithm.config.env_config["server"]).actors

    def busy() -> float:
        return sum(s["cpu_seconds"] for s in ray.get([a.statistics.remote() for a in servers]))

    before = algorithm.sampled
    busy_before = busy()
    watch = Stopwatch()
    while algorithm.sampled - before < steps:
        advance()
    done = algorithm.sampled - before
    return Cost(watch.cpu() / done, watch.wall() / done, (busy() - busy_before) / done)


def grid(bench: Bench) -> Iterator[Measurement]:
    """With the defaults of a pretrained model. The steps' speed does not depend on how many
    sentences have been labelled, so few are."""
    examples = Path(__file__).parents[1] / "examples"
    plugged = {
        "features": f"live+{examples}/my_features.py:Clause",
        "reward": f"{examples}/my_reward.py:Careful",
    }
    network = {"network": f"{examples}/my_network.py:Gated"}
    for name, learner, own in (
        ("dqn", "dqn", {}),
        ("pg", "pg", {}),
        ("pg with own features and reward", "pg", plugged),
        ("pg with an own network too", "pg", plugged | network),
    ):
        say(f"Grid: {name}, learning included.")
        values = {"learner": learner, "dense_sentences": _GRID_SENTENCES} | own
        with replace(
            bench, settings=policy_settings(values, "pretrained")
        ).algorithm() as algorithm:
            algorithm.train()
            cost = _cost(algorithm, algorithm.train, _GRID_FACTOR * bench.steps)
        yield Measurement(f"{name} on stored grids", 1 / cost.cpu, "steps per CPU second")


def sampling(bench: Bench) -> Iterator[Measurement]:
    settings = bench.settings
    say("Sampling: a bare loop, through the actor, and with one call per env.")
    env = gymnasium.make_vec(
        _ENV,
        settings.envs_per_runner,
        model=bench.model,
        pair=bench.pair,
        prompt=bench.prompt,
        precision="int8" if settings.precision == "auto" and has_int8() else settings.precision,
        sources=bench.train,
        **settings.task,
    )
    rng = np.random.default_rng(0)
    _ = env.reset(seed=0)
    done = np.zeros(env.num_envs, bool)

    def play(rounds: int) -> int:
        nonlocal done
        steps = 0
        for _ in range(rounds):
            steps += int((~done).sum())
            done = env.step(rng.integers(2, size=env.num_envs))[2]
        return steps

    play(settings.rollout_length)
    watch = Stopwatch()
    steps = play(-(-bench.steps // env.num_envs))
    bare = watch.cpu() / steps
    with bench.algorithm() as algorithm:
        ours = bench.collect(algorithm, bench.steps).cpu
    with bench.algorithm("sync", envs_per_runner=_UNVECTORISED_ENVS) as algorithm:

        def sample(count: int) -> int:
            return algorithm.env_runner_group.foreach_env_runner(
                lambda r: sum(map(len, r.sample(num_timesteps=count, random_actions=True))),
                local_env_runner=False,
            )[0]

        sample(_UNVECTORISED_ENVS * settings.rollout_length)
        watch = Stopwatch()
        steps = sample(max(bench.steps // 12, 1))
        default = watch.cpu() / steps
    yield Measurement("sampling, bare in-process loop", bare * 1e6, "CPU µs/step")
    yield Measurement("sampling, through the actor", ours * 1e6, "CPU µs/step")
    yield Measurement("sampling, one call per env", default * 1e6, "CPU µs/step")
    yield Measurement("sampling speed over the bare loop's", bare / ours, "ratio")
    yield Measurement("sampling speed over one call per env", default / ours, "ratio")


def dqn(bench: Bench) -> Iterator[Measurement]:
    costs = {}
    for name, stock in (("ours", None), ("stock", "vector_entry_point")):
        say(f"Training DQN: {name}.")
        schedule = {"steps": bench.steps, "epsilon_steps": bench.steps // 2}
        with bench.algorithm(stock, **schedule) as algorithm:
            cost = _cost(algorithm, algorithm.train, bench.steps)
            costs[name] = cost.cpu
            trained = algorithm.metrics.peek(_TRAINED, default=0)
            yield Measurement(f"DQN, {name}", cost.cpu * 1e6, "CPU µs/step")
            yield Measurement(f"DQN, {name}: in the translator", cost.server * 1e6, "CPU µs/step")
            yield Measurement(
                f"DQN, {name}: replay ratio", trained / algorithm.sampled, "trained/sampled"
            )
            scores = algorithm.validate()
            yield Measurement(f"DQN, {name}: validation", scores["return"], "return")
            yield Measurement(f"DQN, {name}: validation quality", scores["BLEU"], "BLEU")
            yield Measurement(f"DQN, {name}: validation latency", scores["LAAL"], "LAAL")
            if not stock:
                replay = algorithm.replay
                values = len(replay) * replay.observations.shape[1]
                yield Measurement(
                    "replay", replay.rows * replay.bytes_per_row / values, "bytes/value"
                )
    yield Measurement("DQN speed over stock RLlib's", costs["stock"] / costs["ours"], "ratio")
    if bench.baseline:
        say("Training DQN: the baseline release, with its own defaults.")
        texts = {"train": bench.train, "validation": bench.validation}
        settings = schedule | {"validate_every": 10**12, "seed": bench.settings.seed}
        found = run_probe(
            bench.baseline,
            kind="dqn",
            model=bench.model,
            pair=bench.pair,
            settings=settings | {"wait_penalty": bench.settings.wait_penalty},
            **{name: [text.sources, text.references] for name, text in texts.items()},
        )
        yield Measurement("DQN, baseline", found["seconds"] * 1e6, "CPU µs/step")
        yield Measurement("DQN, baseline: validation", found["return"], "return")
        yield Measurement(
            "DQN speed over the baseline's", found["seconds"] / costs["ours"], "ratio"
        )


def recovery(bench: Bench) -> Iterator[Measurement]:
    say("Recovery: killing the server.")
    with serve(bench.model, bench.pair, prompt=bench.prompt) as name:
        translator = RemoteTranslator(name)
        pid = ray.get(translator.actors[0].__ray_call__.remote(lambda _: os.getpid()))
        psutil.Process(pid).kill()
        watch = Stopwatch()
        translator.answer([Request(("a",))])
        yield Measurement("from a server's death to its next answer", watch.wall(), "s")


def memory(bench: Bench) -> Iterator[Measurement]:
    """The caches and the buffer are sized to be full by the first reading."""
    say("Memory: a short run, and the same run at ten times the length.")
    short = bench.steps // 2
    small = {"cache_mb": 16, "envs_per_runner": 128, "replay_size": max(short // 2, 2048)}
    with bench.algorithm(None, **small) as algorithm:
        readings = []
        for steps in (short, 10 * short):
            while algorithm.sampled < steps:
                algorithm.train()
            readings.append(memory_by_process())
    growth = {
        key: readings[1][key] / size for key, size in readings[0].items() if key in readings[1]
    }
    for (pid, name), ratio in growth.items():
        ours = name == "driver" or name.startswith(("ray::NMT", "ray::Array"))
        if ours or ratio == max(growth.values()):
            yield Measurement(f"memory of {name}", readings[1][pid, name] / 1e6, "MB")
            yield Measurement(f"memory of {name} at ten times the steps", ratio, "ratio")
    yield Measurement("the most that any process grew", max(growth.values()), "ratio")


def scaling(bench: Bench) -> Iterator[Measurement]:
    most = bench.settings.envs_per_runner
    costs = {}
    shapes = [(1, envs, 1) for envs in (4, 32, 128) if envs < most]
    for runners, envs, servers in (*shapes, (1, most, 1), (2, most, 1), (2, most, 2)):
        name = f"{runners} × {envs} envs, {servers} server{'s' if servers > 1 else ''}"
        say(f"Scaling: {name}.")
        with bench.algorithm(
            envs_per_runner=envs, env_runners=runners, servers=servers
        ) as algorithm:
            cost = costs[runners, envs, servers] = bench.collect(
                algorithm, min(bench.steps, 100 * envs)
            )
        yield Measurement(f"throughput, {name}", 1 / cost.wall, "steps/s")
        yield Measurement(f"cost, {name}", cost.cpu * 1e6, "CPU µs/step")
    cost = costs[1, most, 1]
    yield Measurement(
        "two servers and runners over one", cost.wall / costs[2, most, 2].wall, "ratio"
    )
    yield Measurement("cost of a step in the server", cost.server * 1e6, "CPU µs")
    yield Measurement("cost of a step elsewhere", (cost.cpu - cost.server) * 1e6, "CPU µs")
    yield Measurement("cost of a call that the caches answer", _bare_call(bench) * 1e3, "CPU ms")
    # A runner waits for its answer, and uses the server for that share of its time.
    yield Measurement(
        "runners that saturate a server (projected)", cost.cpu / cost.server, "runners"
    )


def _bare_call(bench: Bench) -> float:
    with serve(bench.model, bench.pair, prompt=bench.prompt) as name:
        translator = RemoteTranslator(name)
        requests = [Request(("a",))]
        translator.answer(requests)
        watch = Stopwatch()
        for _ in range(_CALLS):
            translator.answer(requests)
        return watch.cpu() / _CALLS
