"""An env runner that returns arrays. RLlib's episode objects cost more than the translator does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from simultrans.models.policy import BARRED, Network
from simultrans.trainers.policy.module import network_of

# How often a warm start strays from the oracle, so that it also shows how to recover.
_STRAY = 0.1


@dataclass(frozen=True)
class SampleRequest:
    """What to sample. It carries the weights, so no runner can act on stale ones."""

    weights: dict[str, np.ndarray]
    seed: tuple[int, ...]
    length: int | None  # Steps per env; None plays one whole episode in each.
    epsilon: float | None  # None samples from the policy's own distribution.
    repeats: int = 1
    oracle: bool = False
    table: Any = None  # For the env over grids: its table, or that table's reference.


@dataclass(frozen=True)
class Rollout:
    observations: np.ndarray  # [T + 1, envs, size], float16
    actions: np.ndarray  # [T, envs], as are the next four
    rewards: np.ndarray
    terminated: np.ndarray
    valid: np.ndarray  # False where a slot was between episodes.
    labels: np.ndarray  # The oracle's actions in a warm start; otherwise those taken.
    returns: list[float]  # Of the episodes that ended: quality less the latency cost.
    runner: int = 0


class ArrayEnvRunner(SingleAgentEnvRunner):
    _observation: np.ndarray | None = None
    _between: np.ndarray

    @cached_property
    def _network(self) -> Network:
        return network_of(self.module, self.config).eval()

    def collect(self, request: SampleRequest) -> Rollout:
        env = self.env.unwrapped
        if request.table is not None and not env.is_playing:
            table = request.table
            env.play(ray.get(table) if isinstance(table, ray.ObjectRef) else table)
        self.module.set_state(request.weights)
        rng = np.random.default_rng([*request.seed, self.worker_index or 0])
        # Held back until the rollout is whole, so that a failed one is never carried on from.
        observation = self._observation
        self._observation = None
        if observation is None or request.length is None:
            seed = int(rng.integers(2**31))
            options = {"repeats": request.repeats}
            observation, _ = env.reset(seed=seed, options=options)
            self._between = np.zeros(env.num_envs, bool)

        observations = [observation.astype(np.float16)]
        returns = []
        steps: list[tuple[np.ndarray, ...]] = []
        while len(steps) < request.length if request.length else not self._between.all():
            labels = env.oracle_actions() if request.oracle else None
            playing = ~self._between
            actions = np.zeros(env.num_envs, np.int64)
            taught = None if labels is None else labels[playing]
            actions[playing] = self._choose(observation[playing], request.epsilon, taught, rng)
            observation, rewards, terminated, _, infos = env.step(actions)
            observations.append(observation.astype(np.float16))
            steps.append(
                (
                    actions,
                    rewards,
                    terminated,
                    ~self._between,
                    actions if labels is None else labels,
                )
            )
            self._between = terminated
            returns += final_scores(infos)
        self._observation = observation
        actions, rewards, terminated, valid, labels = map(np.stack, zip(*steps, strict=True))
        seen = np.stack(observations)
        runner = self.worker_index or 0
        return Rollout(seen, actions, rewards, terminated, valid, labels, returns, runner)

    @torch.inference_mode()
    def _choose(
        self,
        observation: np.ndarray,
        epsilon: float | None,
        labels: np.ndarray | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        scores = self._network(torch.from_numpy(observation))[0].numpy()
        if labels is not None:
            best = labels
            epsilon = _STRAY
        elif epsilon is None:
            return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        else:
            best = scores.argmax(axis=1)
        any_allowed = (rng.random(scores.shape) + (scores > BARRED)).argmax(axis=1)
        return np.where(rng.random(len(scores)) < epsilon, any_allowed, best)


def final_scores(infos: dict[str, Any]) -> list[float]:
    if "score" not in infos:
        return []
    return infos["score"][infos["_score"]].tolist()
