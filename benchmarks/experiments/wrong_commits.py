"""What would keep `auto` from wrong commits: more sentences, or the closed ending's candidate too.

    python benchmarks/experiments/wrong_commits.py TEXTS GRIDS

TEXTS is as for `simultrans.recipes.auto`. Grids are kept in GRIDS, and those of that recipe's run
are reused. An estimator of the support is fitted, and on held-out sentences it picks the safest
states, as many as a policy commits in. The figure is the share of those words that is lost.
"""

import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from simultrans.envs.labels import Arrival, Grid, label
from simultrans.envs.table import Table
from simultrans.envs.task import Task
from simultrans.models.pacing import Estimator
from simultrans.nmt.loading import load_translator
from simultrans.nmt.model import EndingSetting
from simultrans.policies.features.live import SEEN
from simultrans.recipes import auto
from simultrans.trainers.policy import dense

HELD_OUT = 80
WITH_BOTH_ENDINGS = 160
SIZES = (250, 500, 1000)
MOST_LAG = 6
SAFEST = 0.55
WRONG = 0.3  # A support.
CHANCES = SEEN.index("end_probability") + 1  # So many first features describe the distribution.


def with_movement(grid: Grid, closed: Grid) -> Table:
    """Whether the closed ending gives the same candidate, and how sure it is of its own."""
    pairs = zip(grid.texts(), closed.texts(), strict=True)
    same = np.array([[one.candidate == other.candidate] for one, other in pairs])
    chances = closed.features[:, :CHANCES]
    own = np.hstack([same, chances, same * chances], dtype=np.float32)
    return replace(plain(grid), own=np.stack([own, own], axis=1))


def plain(grid: Grid) -> Table:
    return Table.of(grid, Task(features="live", reward="support"), {})


def safest(train: Table, held: Table) -> np.ndarray:
    """Which of the held-out states."""
    estimator = Estimator(len(SEEN) + train.own.shape[2])
    dense.fit_support(estimator, train, 0, fresh=True)
    seen = np.hstack([held.features, held.own[:, 0]], dtype=np.float32)
    scores = estimator(torch.from_numpy(seen))[:, 0].numpy()
    lags = held.cells[:, 0] - held.cells[:, 1]
    usual = (lags >= 0) & (lags <= MOST_LAG)
    return usual & (scores > np.quantile(scores[usual], 1 - SAFEST))


def main(texts: str, folder: str) -> None:
    sources = [Arrival.of_text(line.split()) for line in auto.sentences(Path(texts))]
    translator = load_translator(auto.MODEL, auto.PAIR, 1024, precision="auto")

    def grid(first: int, count: int, ending: EndingSetting = "model") -> Grid:
        info = translator.info.with_ending(ending)
        labeller = partial(label, translator, ending=info.ending)
        return dense.labelled([labeller], sources[first:][:count], Path(folder), info, True)

    held = grid(0, HELD_OUT)

    def lost(name: str, train: Table, table: Table) -> np.ndarray:
        torch.manual_seed(0)
        chosen = safest(train, table)
        print(f"{name}: {100 - 100 * held.support[chosen].mean(dtype=float):.2f}% lost", flush=True)
        return chosen

    few = grid(HELD_OUT, WITH_BOTH_ENDINGS)
    lost(f"{WITH_BOTH_ENDINGS} sentences", plain(few), plain(held))
    moved = with_movement(few, grid(HELD_OUT, WITH_BOTH_ENDINGS, "closed"))
    lost("That, with the closed ending", moved, with_movement(held, grid(0, HELD_OUT, "closed")))
    for size in SIZES:
        chosen = lost(f"{size} sentences", plain(grid(HELD_OUT, size)), plain(held))
    wrong = list(compress(held.texts(), chosen & (held.support < WRONG)))
    first = sum(not state.words for state in wrong)
    print(f"Of {len(wrong)} wrong commits, {first} are a sentence's first word. The commonest:")
    print(Counter(state.candidate for state in wrong).most_common(12))


if __name__ == "__main__":
    main(*sys.argv[1:])
