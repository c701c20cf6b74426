"""A uniform replay buffer in flat arrays. Each observation is stored once, as float16."""

import numpy as np
from ray.rllib.core.columns import Columns

from simultrans.trainers.policy.runner import Rollout


class ArrayReplay:
    """A ring of rows. A row's successor is written after it, so it is never overwritten first."""

    def __init__(self, capacity: int, observation_size: int, n_step: int, discount: float) -> None:
        self.capacity = capacity
        self.n_step = n_step
        self.discount = discount
        self.observations = np.zeros((capacity, observation_size), np.float16)
        self.actions = np.zeros(capacity, np.int8)
        self.rewards = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, bool)
        self.successors = np.zeros(capacity, np.int32)
        # How many steps the reward covers. 0 marks a row that is only another's successor.
        self.spans = np.zeros(capacity, np.int16)
        self._written = 0
        # For each runner, the rows of its envs' last observations, where its next rollout starts.
        self._tails: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return int(np.count_nonzero(self.spans))

    @property
    def bytes_per_row(self) -> float:
        arrays = (value for value in vars(self).values() if isinstance(value, np.ndarray))
        return sum(array.nbytes for array in arrays) / self.capacity

    @property
    def rows(self) -> int:
        return min(self._written, self.capacity)

    def add(self, rollout: Rollout, reward_scale: float) -> None:
        length, envs = rollout.actions.shape
        rewards = np.zeros((length + 1, envs))
        spans = np.zeros((length + 1, envs), np.int16)
        terminated = np.zeros((length + 1, envs), bool)
        for ahead in range(min(self.n_step, length)):
            steps = slice(length - ahead)
            going = rollout.valid[steps] & ~terminated[steps]
            rewards[steps] += going * self.discount**ahead * rollout.rewards[ahead:] * reward_scale
            spans[steps] += going
            terminated[steps] |= going & rollout.terminated[ahead:]

        rows = self._place(rollout)
        successors = np.take_along_axis(rows, np.arange(length + 1)[:, None] + spans, axis=0)
        kept = rows >= max(self._written - self.capacity, 0)
        for store, values in (
            (self.observations, rollout.observations),
            (self.actions, np.concatenate([rollout.actions, rollout.actions[-1:]])),
            (self.rewards, rewards),
            (self.terminated, terminated),
            (self.successors, successors % self.capacity),
            (self.spans, spans),
        ):
            store[rows[kept] % self.capacity] = values[kept]

    def _place(self, rollout: Rollout) -> np.ndarray:
        """[T + 1, envs]: each observation's row, counted from the first ever written, or -1."""
        # An episode's last observation needs none.
        needed = np.concatenate([rollout.valid, ~rollout.terminated[-1:]])
        rows = np.full(needed.shape, -1)
        tails = self._tails.get(rollout.runner, rows[0])
        # A restarted runner starts afresh, so what it shows is compared with what was stored.
        same = (self.observations[tails % self.capacity] == rollout.observations[0]).all(axis=1)
        reused = needed[0] & same & (tails >= max(self._written - self.capacity, 0))
        rows[0, reused] = tails[reused]
        needed[0, reused] = False
        rows[needed] = self._written + np.arange(needed.sum())
        self._written += int(needed.sum())
        self._tails[rollout.runner] = rows[-1]
        return rows

    def sample(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        index = rng.choice(np.flatnonzero(self.spans), count)
        return {
            Columns.OBS: self.observations[index],
            Columns.NEXT_OBS: self.observations[self.successors[index]],
            Columns.ACTIONS: self.actions[index].astype(np.int64),
            Columns.REWARDS: self.rewards[index],
            Columns.TERMINATEDS: self.terminated[index],
            "n_step": self.spans[index].astype(np.float32),
            "weights": np.ones(count, np.float32),
        }
