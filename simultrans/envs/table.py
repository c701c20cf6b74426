"""Grids as an env plays them: plain arrays, with what the task's plug-ins say of each state.

Nothing writes to the arrays, so all of a node's processes can share one copy.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from simultrans.envs.labels import Grid
from simultrans.envs.task import Task
from simultrans.errors import UserError
from simultrans.files import read_arrays, write_arrays
from simultrans.plugins import Code, Commit, State, load_plugin, loss_of, observed
from simultrans.policies.features.live import SEEN
from simultrans.policies.features.named import AFTER_WAIT, STATE
from simultrans.policies.features.observer import BOUND, split_features

AFTER_WAIT_COLUMNS = slice(len(STATE) - AFTER_WAIT, len(STATE))


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    features: np.ndarray  # These five are as in `Grid`.
    support: np.ndarray
    cells: np.ndarray
    moves: np.ndarray
    sentences: np.ndarray
    # In these two the second axis says whether the state was reached by a COMMIT.
    own: np.ndarray  # [states, 2, the plug-in's features]
    loss: np.ndarray  # [states, 2]: the share of a word that a COMMIT loses

    @classmethod
    def of(cls, grid: Grid, task: Task, code: Code) -> Self:
        if not len(grid.sentences):
            raise UserError("No sentence has two words or more, so there is nothing to decide.")
        own = np.zeros((len(grid.support), 2, 0), np.float32)
        loss = np.repeat(1 - grid.support.astype(np.float32)[:, None], 2, axis=1)
        if task.plugins:
            own, loss = _plugged(grid, task, code, loss)
        return cls(grid.features, grid.support, grid.cells, grid.moves, grid.sentences, own, loss)

    def save(self, path: Path) -> None:
        write_arrays(path, "table", vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**read_arrays(path, "table"))


def _plugged(grid: Grid, task: Task, code: Code, loss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plug-in's features, and `loss` with the plug-in's in its place."""
    if not grid.has_words:
        raise UserError(
            "These grids are from an earlier release, and hold no words to show a plug-in. "
            "train-policy labels them again."
        )
    spec = split_features(task.features)[1]
    features = load_plugin(spec, "names", "observe", code=code) if spec else None
    reward = load_plugin(task.reward, "loss", code=code) if task.reward != "support" else None
    own = np.zeros((len(loss), 2, len(features.names) if features else 0), np.float32)
    for row, text in enumerate(grid.texts()):
        values = grid.features[row].tolist()
        lag = int(grid.cells[row, 0] - grid.cells[row, 1])
        for committed in (0, 1):
            if committed:
                values[AFTER_WAIT_COLUMNS] = [0.0] * AFTER_WAIT
            named = dict(zip(SEEN, values, strict=True))
            state = State(text.source, text.words, text.candidate, text.probability, lag, named)
            if features:
                own[row, committed] = observed(spec, features, state)
            if reward:
                commit = Commit(state, float(grid.support[row]), text.whole)
                loss[row, committed] = loss_of(task.reward, reward, commit)
    return own.clip(-BOUND, BOUND), loss
