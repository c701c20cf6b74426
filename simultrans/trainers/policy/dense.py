"""Labelling grids, learning support from them, and finding the dial's setting for each lag."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from simultrans.envs.labels import Arrival, Grid
from simultrans.envs.table import AFTER_WAIT_COLUMNS, Table
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.models.pacing import ESTIMATES, Estimator
from simultrans.nmt.interface import Translator
from simultrans.nmt.model import CLOSED, ModelInfo
from simultrans.policies.features.live import WITHOUT, hide
from simultrans.policies.learned import LearnedPolicy
from simultrans.progress import progress_bar
from simultrans.trainers import shards

SHARD = 10  # Sentences that are labelled together, and stored in one file.
HIDDEN = 0.2  # The share of states that are shown without word classes, and without attention.
_BATCH = 512
_EPOCHS = 12
_FRESH_RATE = 5e-3
_TUNING_RATE = 5e-4
_DIALS = (2.0, 4.0, 7.0)
# LAAL is this much higher against people's translations than against the model's own, on
# validation news and talks.
_REFERENCE_GAP = 0.25


def labelled(
    labellers: Sequence[shards.Labeller[Grid]],
    sources: Sequence[Arrival],
    folder: Path,
    info: ModelInfo,
    with_words: bool = False,
) -> Grid:
    ending = "" if info.ending == CLOSED else f" {info.ending}"
    name = info.fingerprint + ending
    return shards.labelled(
        Grid, labellers, sources, SHARD, folder, name, lambda grid: grid.has_words or not with_words
    )


def fit_support(network: Estimator, grid: Table, seed: int, fresh: bool) -> None:
    """In place: gently onwards from its weights, unless they are `fresh`. It learns the support
    now and after each action, and to do without some features."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    after = np.arange(len(grid.support))[:, None] + grid.moves
    # Nothing is lost on a word that is written once the sentence has ended.
    targets = np.column_stack([grid.support, np.where(grid.moves, grid.support[after], 1)])
    steps = max(_EPOCHS * len(targets) // _BATCH, 300 if fresh else 10)
    parameters = network.requires_grad_().train().parameters()
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.1, fused=True)
    rate = _FRESH_RATE if fresh else _TUNING_RATE
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    committed = 1 - np.arange(_BATCH) % 2  # Half are shown as if reached by a COMMIT.
    for _ in range(steps):
        rows = rng.integers(len(targets), size=_BATCH)
        batch = np.concatenate(
            [grid.features[rows], grid.own[rows, committed]], 1, dtype=np.float32
        )
        batch[committed == 1, AFTER_WAIT_COLUMNS] = 0
        for flag in WITHOUT:
            hide(batch, flag, rng.random(_BATCH) < HIDDEN)
        logits = network(torch.from_numpy(batch))
        losses = binary_cross_entropy_with_logits(
            logits, torch.from_numpy(targets[rows]).float(), reduction="none"
        )
        optimizer.zero_grad()
        (losses[:, 0].mean() + losses[:, 1:].sum(1).mean() / ESTIMATES).backward()
        optimizer.step()
        schedule.step()
    network.requires_grad_(False).eval()


def calibrate(
    translator: Translator, policy: LearnedPolicy, text: EvaluationSet, has_references: bool
) -> str | None:
    """Record the LAAL that a few settings of the policy's dial give on this text. Returns a
    warning if a longer lag cannot be had by turning it up."""
    gap = 0.0 if has_references else _REFERENCE_GAP
    policy.calibration = []
    measured: list[float] = []
    with progress_bar("Calibrating the lag", len(_DIALS)) as show:
        for dial in _DIALS:
            show(len(measured), "")
            traces = trace_policy(translator, policy.at_lag(dial), text)
            lags = [lag for trace in traces if (lag := trace.latency()["LAAL"]) is not None]
            measured.append(float(np.mean(lags)) + gap if lags else dial)
    rising = [
        (laal, dial)
        for i, (laal, dial) in enumerate(zip(measured, _DIALS, strict=True))
        if laal > max(measured[:i], default=-np.inf)
    ]
    if len(rising) > 1:
        policy.calibration = rising
    if len(rising) == len(_DIALS):
        return None
    dials, found = (", ".join(f"{x:.1f}" for x in row) for row in (_DIALS, measured))
    return (
        f"does not keep to the lag that it is asked for. At the settings {dials} its LAAL is "
        f"{found}. Its β may be too low, or its sentences too short."
    )
