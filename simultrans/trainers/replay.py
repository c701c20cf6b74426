"""A uniform replay buffer in flat arrays. Each observation is stored once, as float16."""

import numpy as np
from ray.rllib.core.columns import Columns

from simultrans.trainers.runner import Rollout


class ArrayReplay:
    """A ring of rows. A row's successor is written after it, so it is never overwritten first."""

    def __init__(self, capacity: int, observation_size: int, n_step: int, discount: float) -> None:
        self.capacity, self.n_step, self.discount = capacity, n_step, discount
        self.observations = np.zeros((capacity, observation_size), np.float16)
        self.actions = np.zeros(capacity, np.int8)
        self.rewards = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, bool)
        # How many steps the reward covers. 0 marks a row that is only another's successor.
        self.spans = np.zeros(capacity, np.int16)
        self._written = 0

    def __len__(self) -> int:
        return int(np.count_nonzero(self.spans))

    def add(self, rollout: Rollout, reward_scale: float) -> None:
        length, envs = rollout.actions.shape
        rewards, spans = np.zeros((length + 1, envs)), np.zeros((length + 1, envs), np.int16)
        terminated = np.zeros((length + 1, envs), bool)
        for ahead in range(min(self.n_step, length)):
            rows = slice(length - ahead)
            going = rollout.valid[rows] & ~terminated[rows]
            rewards[rows] += going * self.discount**ahead * rollout.rewards[ahead:] * reward_scale
            spans[rows] += going
            terminated[rows] |= going & rollout.terminated[ahead:]

        # Env by env, so that a successor lies `span` rows on. An episode's end needs none.
        kept = np.concatenate([rollout.valid, ~rollout.terminated[-1:]]).T
        rows_kept = min(int(kept.sum()), self.capacity)
        index = (self._written + np.arange(rows_kept)) % self.capacity
        self._written += rows_kept
        for store, values in (
            (self.observations, rollout.observations),
            (self.actions, np.concatenate([rollout.actions, rollout.actions[-1:]])),
            (self.rewards, rewards),
            (self.terminated, terminated),
            (self.spans, spans),
        ):
            store[index] = values.swapaxes(0, 1)[kept][-rows_kept:]

    def sample(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        index = rng.choice(np.flatnonzero(self.spans), count)
        spans = self.spans[index]
        return {
            Columns.OBS: self.observations[index],
            Columns.NEXT_OBS: self.observations[(index + spans) % self.capacity],
            Columns.ACTIONS: self.actions[index].astype(np.int64),
            Columns.REWARDS: self.rewards[index],
            Columns.TERMINATEDS: self.terminated[index],
            "n_step": spans.astype(np.float32),
            "weights": np.ones(count, np.float32),
        }
