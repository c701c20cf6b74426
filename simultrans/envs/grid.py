"""`SimulTransGrid-v0`: stored grids, replayed with no translator. docs/env.md describes it."""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from simultrans.config import build
from simultrans.envs.labels import Grid
from simultrans.envs.table import AFTER_WAIT_COLUMNS, Table
from simultrans.envs.task import MAX_ENVS, Task
from simultrans.errors import UserError
from simultrans.plugins import Code, load_plugin, read_code
from simultrans.policies.features.live import LIVE_CHOICES, SEEN, WITHOUT, hide
from simultrans.policies.features.named import PACE
from simultrans.policies.features.observer import BOUND, DEFAULT_LAG, LONGEST_LAG, split_features

_COMMIT = 1


def read_grids(folder: Path) -> Grid:
    if not (files := sorted(folder.rglob("*.safetensors"))):
        raise UserError(f"{folder} holds no grids. Give the grids/ folder of a train-policy run.")
    return Grid.join([Grid.load(file) for file in files])


class GridVectorEnv(VectorEnv):
    """Spoken sentences are charged their LongYAAL, in words of time."""

    metadata: dict[str, Any] = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        *,
        grids: Grid | str | os.PathLike[str] | None,
        autoreset: bool = True,
        hidden: float = 0.0,
        code: Code | None = None,
        server: str | None = None,
        server_timeout: float | None = None,
        **task: Any,
    ) -> None:
        """A share of the sentences have word classes `hidden`, and as many their attention.
        A trainer gives no `grids`, and calls `play`. Its config names the `server` that it
        validates on, which is not used here."""
        self.task = build(Task, {"features": "live", "reward": "support"} | task)
        code = read_code(self.task.plugins) if code is None else code
        if reasons := self.task.beyond_grids(code):
            raise UserError(f"Grids cannot serve {' or '.join(reasons)}. SimulTrans-v0 can.")
        if not 1 <= num_envs <= MAX_ENVS:
            raise UserError(f"num_envs is {num_envs:,}. Give from 1 to {MAX_ENVS:,}.")
        self.num_envs = num_envs
        self._autoreset = autoreset
        if not autoreset:
            self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        own = split_features(self.task.features)[1]
        names = load_plugin(own, "names", "observe", code=code).names if own else ()
        self._size = len(SEEN) + len(PACE) + len(names)
        self.single_observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (self._size,))
        self.single_action_space = gymnasium.spaces.Discrete(len(LIVE_CHOICES))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._hidden_share = hidden
        self._done: np.ndarray | None = None
        self.is_playing = False
        if grids is not None:
            grid = grids if isinstance(grids, Grid) else read_grids(Path(grids))
            self.play(Table.of(grid, self.task, code))

    def play(self, table: Table) -> None:
        """No array with a row for each state is copied."""
        self.is_playing = True
        self._table = table
        sizes, *self._sentences = table.sentences.T.astype(np.float64)
        self._starts = (np.cumsum(sizes) - sizes).astype(np.int64)
        self._read, self._written, self._clock = table.cells.T
        rng = np.random.default_rng(0)
        self._hidden = {flag: rng.random(len(sizes)) < self._hidden_share for flag in WITHOUT}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` are as for `SimulTrans-v0`: "index", "repeats" and "lag"."""
        super().reset(seed=seed)
        options = options or {}
        count = self.num_envs
        self._row, self._index = np.zeros((2, count), np.int64)
        self._wanted, self._paid, self._lost, self._worst, self._peak = np.zeros((5, count))
        # Over the words written: their lags in time, the worst of those so far, and in words.
        self._lag_sum, self._worst_sum, self._word_lag_sum = np.zeros((3, count))
        self._done, self._committed = np.zeros((2, count), bool)
        index, wanted = self._draw(count)
        shared = np.arange(count) // options.get("repeats", 1)
        index = np.asarray(options.get("index", index[shared]))
        if index.shape != (count,) or not ((index >= 0) & (index < len(self._starts))).all():
            raise UserError(f"'index' needs {count} numbers, each below {len(self._starts)}.")
        self._start(np.arange(count), index, options.get("lag") or wanted[shared])
        return self._observe(), {}

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rng = self.np_random
        lags = self.task.lags
        return rng.integers(len(self._starts), size=count), rng.uniform(min(lags), max(lags), count)

    def _start(self, slots: np.ndarray, index: np.ndarray, wanted: np.ndarray | float) -> None:
        assert self._done is not None
        self._index[slots] = index
        self._row[slots] = self._starts[index]
        self._wanted[slots] = wanted
        self._worst[slots] = -np.inf
        self._peak[slots] = -np.inf
        for sums in (self._lost, self._lag_sum, self._worst_sum, self._word_lag_sum):
            sums[slots] = 0
        self._done[slots] = self._committed[slots] = False
        rows = self._row[slots]
        self._paid[slots] = self._score(slots, self._written[rows], self._clock[rows])

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._done is None:
            raise ResetNeeded("Call reset() to start the sentences.")
        actions = np.asarray(actions)
        if (
            actions.shape != (self.num_envs,)
            or actions.min() < 0
            or actions.max() >= len(LIVE_CHOICES)
        ):
            raise InvalidAction(f"The actions are not in {self.action_space}.")
        idle = np.flatnonzero(self._done)
        slots = np.flatnonzero(~self._done)
        rows = self._row[slots]
        chosen = actions[slots]
        index = self._index[slots]
        move = self._table.moves[rows, chosen]
        commits = chosen == _COMMIT
        ended = move == 0
        after = rows + move
        self._write(slots, rows, self._written[rows], commits)
        written = self._written[rows] + commits
        # A WAIT at the edge of the grid has words written for it, with no support.
        forced = np.where(ended, 0, self._written[after] - written)
        if forced.any():
            self._write(slots, after, written, forced)
        self._lost[slots] += commits * self._table.loss[rows, self._committed[slots] * 1] + forced
        self._row[slots] = after
        self._done[slots] = ended
        self._committed[slots] = commits
        clock = np.where(ended, self._sentences[1][index], self._clock[after])
        score = self._score(slots, written + forced, clock)
        rewards = np.zeros(self.num_envs)
        rewards[slots] = score - self._paid[slots]
        self._paid[slots] = score

        finished = np.zeros(self.num_envs, bool)
        finished[slots] = ended
        infos = {"score": self._paid * finished, "_score": finished}
        if self._autoreset and len(idle):
            self._start(idle, *self._draw(len(idle)))
        return self._observe(), rewards, self._done.copy(), np.zeros_like(finished), infos

    def _write(
        self, slots: np.ndarray, rows: np.ndarray, written: np.ndarray, count: np.ndarray
    ) -> None:
        """So many words, at these states."""
        some = np.flatnonzero(count)
        slots = slots[some]
        rows = rows[some]
        written = written[some]
        count = count[some]
        length, _, duration, _ = (column[self._index[slots]] for column in self._sentences)
        pace = duration / length
        word_lag = self._read[rows] - written
        lag = self._clock[rows] - written * pace
        self._worst[slots] = worst = np.maximum(self._worst[slots], lag)
        self._peak[slots] = np.maximum(self._peak[slots], word_lag)
        self._lag_sum[slots] += count * (lag - pace * (count - 1) / 2)
        self._word_lag_sum[slots] += count * (word_lag - (count - 1) / 2)
        self._worst_sum[slots] += count * worst

    def _score(self, slots: np.ndarray, written: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """The final score, if the writer caught up at once and kept an even pace from there."""
        assert self._done is not None
        length, _, duration, spoken = (column[self._index[slots]] for column in self._sentences)
        pace = duration / length
        left = length - written
        done = self._done[slots]
        task = self.task
        lag = clock - written * pace
        overdue = np.where(done, left, np.clip(np.ceil(lag / pace), 0, left))
        total = self._lag_sum[slots] + overdue * (lag - pace * (overdue - 1) / 2)
        # LAAL stops counting at the first word that has seen the whole source.
        last = np.minimum(left, 1)
        counted = (self._lag_sum[slots] + last * lag) / np.maximum(written + last, 1)
        laal = np.where(done, counted, total / length)
        if task.laal_floor is not None:
            laal = np.maximum(laal, task.laal_floor)
        dal = (self._worst_sum[slots] + left * np.maximum(self._worst[slots], lag)) / length
        in_text = {"LAAL": laal, "DAL": dal, "LAAL+DAL": (laal + dal) / 2}[task.latency]
        latency = np.where(spoken, total / length, in_text)
        price = task.wait_penalty * (DEFAULT_LAG / self._wanted[slots]) ** 2
        return 1 - self._lost[slots] / length - price * latency

    def _observe(self) -> np.ndarray:
        rows = self._row
        wanted = self._wanted
        observations = np.empty((self.num_envs, self._size), np.float32)
        observations[:, : len(SEEN)] = self._table.features[rows]
        observations[:, len(SEEN) + len(PACE) :] = self._table.own[rows, self._committed * 1]
        for flag, sentences in self._hidden.items():
            hide(observations, flag, sentences[self._index])
        observations[self._committed, AFTER_WAIT_COLUMNS] = 0
        written = self._written[rows]
        lag = self._read[rows] - written
        begun = self._peak > -np.inf
        mean = np.where(begun, self._word_lag_sum / np.maximum(written, 1), wanted)
        peak = np.where(begun, self._peak, wanted)
        pace = [np.minimum(wanted, LONGEST_LAG) / 4 - 1]
        pace += [(value - wanted) / 4 for value in (lag, mean, peak)]
        pace += [lag < np.where(begun, self._peak, 0), np.arcsinh(written / 4)]
        observations[:, len(SEEN) : len(SEEN) + len(PACE)] = np.transpose(pace)
        observations[self._done] = 0
        return observations


class GridEnv(gymnasium.Env):
    """One sentence at a time, which is far slower for each step than the vector env."""

    def __init__(self, **arguments: Any) -> None:
        self._vector = GridVectorEnv(1, autoreset=False, **arguments)
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space
        self._playing = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = dict(options or {})
        if "index" in options:
            options["index"] = [options["index"]]
        self._vector.np_random = self.np_random
        observations, _ = self._vector.reset(options=options)
        self._playing = True
        return observations[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise ResetNeeded("Call reset() to start a sentence.")
        observations, rewards, done, _, infos = self._vector.step([action])
        self._playing = not done[0]
        info = {"score": float(infos["score"][0])} if done[0] else {}
        return observations[0], float(rewards[0]), bool(done[0]), False, info
