"""Dual learning as an RLlib Algorithm.

An iteration plays one game from each language. In a game the runners translate monolingual
sentences K ways and reward each, the learner applies both gradients, and the weights go back.
An env step is one monolingual sentence. With `overlap`, a game's update is made while the runners
play the next.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from simultrans.config import build
from simultrans.envs.round_trip import Trip
from simultrans.nmt.search.judge import Weights
from simultrans.trainers.algorithm import BaseAlgorithm, configure_common
from simultrans.trainers.dual.gradients import (
    Columns,
    backward_columns,
    forward_columns,
)
from simultrans.trainers.dual.inputs import DualInputs, Tunable
from simultrans.trainers.dual.learner import FINITE, DualLearner, TranslatorModule
from simultrans.trainers.dual.players import reverse
from simultrans.trainers.dual.runner import SPACE, RoundTripRunner
from simultrans.trainers.dual.sampler import GameSampler
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.translation.prefixes import Example
from simultrans.trainers.translation.supervised import validation_bleu
from simultrans.upgrades.runs import DUAL_KEYS

Batches = dict[str, Columns]  # By module.

_WATCHED = ("fluency", "reconstruction", "log_perplexity", "length_ratio", "copy_rate")
_TOKENS = "num_tokens_trained_lifetime"


class DualConfig(AlgorithmConfig):
    """`dual` holds the keys of `train-dual`, and Tune can sweep any of them."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or DualLearning)
        self.inputs: DualInputs | None = None
        self.dual: dict[str, Any] = {}

    @property
    def settings(self) -> DualSettings:
        return build(DualSettings, DUAL_KEYS | self.dual)

    def get_default_learner_class(self) -> type:
        return DualLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=TranslatorModule)

    def get_multi_rl_module_spec(self, **kwargs: Any) -> MultiRLModuleSpec:
        assert self.inputs is not None
        shared = {"inputs": self.inputs, "settings": self.settings}
        return MultiRLModuleSpec(
            rl_module_specs={
                pair: RLModuleSpec(
                    TranslatorModule, SPACE, SPACE, model_config=shared | {"pair": pair}
                )
                for pair in self.inputs.models
            }
        )


def dual_config(settings: DualSettings, inputs: DualInputs) -> Any:
    inputs.check(settings)
    from simultrans.trainers.dual.distillation import Distillation

    config = DualConfig(Distillation if settings.distil_epochs else None)
    config.inputs = inputs
    config.dual = settings.model_dump()
    config.environment(observation_space=SPACE, action_space=SPACE)
    config.multi_agent(policies=set(inputs.models), policy_mapping_fn=lambda pair, _: pair)
    # There are no connectors whose state RLlib would have to merge.
    config.env_runners(
        env_runner_cls=RoundTripRunner,
        num_gpus_per_env_runner=settings.runner_gpus,
        merge_env_runner_states=False,
        broadcast_env_runner_states=False,
    )
    return configure_common(config, settings)


class DualLearning(BaseAlgorithm, Algorithm):
    exported = "models"
    criterion = "BLEU"

    @classmethod
    def get_default_config(cls) -> DualConfig:
        return DualConfig()

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.settings: DualSettings = self.config.settings
        inputs: DualInputs = self.config.inputs
        self._codecs = {pair: self.env_runner.module[pair].codec for pair in inputs.models}
        self._samplers = {
            pair: GameSampler(inputs, pair, self.env_runner.models[reverse(pair)], self.settings)
            for pair in inputs.models
            if self.settings.sides == 2 or pair == self.settings.teacher
        }
        count = self.settings.validation_sentences
        self._validation = {pair: inputs.validation_for(pair, count) for pair in inputs.models}
        self._watched: dict[str, list[float]] = defaultdict(list)  # Since the last validation.
        self._due: list[Batches] = []  # The last games', until they are learnt from.
        # A module's weights get a new version whenever they change, and travel once for each.
        self._versions = dict.fromkeys(inputs.models, 0)
        self._published: dict[str, tuple[int, Any]] = {}

    def training_step(self) -> None:
        """Each runner plays a game of its own, and each game makes one update."""
        played = self.sampled
        overlap = self.settings.overlap and self.config.num_env_runners
        for side, (pair, sampler) in enumerate(self._samplers.items()):
            rng = np.random.default_rng([self.settings.seed, played, side])
            drawn: list[tuple[list[str], list[Example]]] = []
            for _ in self._runners():
                ahead = self.settings.sides * sum(len(own) for own, _ in drawn)
                drawn.append(sampler.sample(played + ahead, rng))
            play = self._game(pair, [own for own, _ in drawn], int(rng.integers(2**31)))
            if overlap:
                with ThreadPoolExecutor(1) as thread:
                    playing = thread.submit(play)
                    self._learn()
                results = playing.result()
            else:
                results = play()
            if not results:
                return  # Every runner is being restarted.
            self._watch(pair, [trips for games in results.values() for trips in games])
            self._due = [
                self._batches(pair, games, drawn[i][1], rng) for i, games in results.items()
            ]
            if not overlap:
                self._learn()

    def _runners(self) -> list[int]:
        return self.env_runner_group.healthy_worker_ids() or [0]

    def _weights(self) -> dict[str, tuple[int, Any]]:
        """Each module's version, with its weights or their reference in the object store."""
        held = {pair: version for pair, (version, _) in self._published.items()}
        if changed := [pair for pair, now in self._versions.items() if held.get(pair) != now]:
            for pair, weights in self.learner_group.get_weights(changed).items():
                shared = ray.put(weights) if self.config.num_env_runners else weights
                self._published[pair] = self._versions[pair], shared
        return dict(self._published)

    def _game(
        self, pair: str, shares: list[list[str]], seed: int, judge: Weights | None = None
    ) -> Callable[[], dict[int, list[list[Trip]]]]:
        """Under the weights as they are now, each runner plays one share of sentences. The result
        has the trips of each share that was played."""
        runners = self._runners()
        weights = self._weights()

        def play(runner: RoundTripRunner) -> tuple[int, list[list[Trip]]]:
            if runner.worker_index not in runners[: len(shares)]:  # It has only just come back.
                return 0, []
            runner.load(weights)
            share = runners.index(runner.worker_index)
            mine = shares[share]
            return share, runner.sample(pair=pair, sentences=mine, seed=seed + share, weights=judge)

        return lambda: {share: games for share, games in self.on_runners(play) if games}

    def _batches(
        self, pair: str, games: list[list[Trip]], bilingual: list[Example], rng: np.random.Generator
    ) -> Batches:
        settings = self.settings
        back = reverse(pair)
        batches: Batches = {}
        if back != settings.teacher:
            batches[back] = backward_columns(games, bilingual, self._codecs[back], settings)
        if settings.forward_rate and pair != settings.teacher:
            batches[pair] = forward_columns(games, self._codecs[pair], settings, rng)
        return {module: columns for module, columns in batches.items() if columns}

    def _watch(self, pair: str, games: list[list[Trip]]) -> None:
        trips = [trip for game in games for trip in game]
        rewards = [trip.reward for trip in trips]
        if not all(map(math.isfinite, rewards)):
            raise self.diverged()
        self.count(len(games), rewards)
        for key in _WATCHED:
            self._watched[f"{pair} {key}"].append(fmean(getattr(trip, key) for trip in trips))

    def _learn(self, played: int | None = None) -> None:
        """`played` sets the learning rate."""
        due = self._due
        self._due = []
        for batches in filter(None, due):
            results = self.learn(batches, None, self.sampled if played is None else played)
            for module in batches:
                self._versions[module] += 1
                if not all(float(r[module][FINITE]) == 1 for r in results if module in r):
                    raise self.diverged()
            tokens = sum(int((columns["labels"] >= 0).sum()) for columns in batches.values())
            self.metrics.log_value(_TOKENS, tokens, reduce="lifetime_sum")

    def models(self) -> dict[str, Tunable]:
        """The two translators as they are now, by pair. `.save(folder, {})` exports one."""
        self._learn()
        self.env_runner.load(self._weights())
        return self.env_runner.models

    def validate(self) -> dict[str, float]:
        """Greedy BLEU in each direction and its mean, and the games' means since the last time."""
        scores = {
            f"{pair} BLEU": validation_bleu(
                self.env_runner.translator(pair), self._validation[pair]
            )
            for pair in self.models()
        }
        watched = {key: fmean(values) for key, values in self._watched.items()}
        self._watched.clear()
        tokens = int(self.metrics.peek(_TOKENS, default=0))
        return {"BLEU": fmean(scores.values()), **scores, **watched, "tokens": tokens}

    @property
    def kept_apart(self) -> dict[str, str]:
        return {pair: f"{pair} BLEU" for pair in self._codecs}

    def describe(self, scores: dict[str, float]) -> str:
        return "BLEU " + ", ".join(f"{scores[f'{p} BLEU']:.1f} {p}" for p in self._codecs)

    def export(self, folder: Path) -> None:
        training = {"settings": self.settings.model_dump(), "steps": self.sampled}
        for pair, model in self.models().items():
            model.save(folder / pair, training)

    def sync_runners(self) -> None:
        self._due = []
        self._versions = {pair: version + 1 for pair, version in self._versions.items()}
        weights = self._weights()
        self.env_runner_group.foreach_env_runner(lambda runner: runner.load(weights))
