"""Learning support from dense targets, and finding the dial's setting for each lag."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.files import atomic
from simultrans.models.support import SupportNetwork
from simultrans.nmt.interface import Translator
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.named_features import AFTER_WAIT, STATE
from simultrans.progress import progress_bar
from simultrans.trainers.policy.grid import Grid, label

SHARD = 60  # Sentences in a stored file.
_LABELLED_TOGETHER = 10
_BATCH, _EPOCHS = 512, 10
_FRESH_RATE, _TUNING_RATE = 5e-3, 5e-4
_DIALS = (2.0, 4.0, 7.0)
# LAAL is this much higher against people's translations than against the model's own, on
# validation news and talks.
_REFERENCE_GAP = 0.25


def labelled(translator: Translator, sources: Sequence[Sequence[str]], folder: Path) -> Grid:
    """The sources' states. They are kept in `folder`, so a rerun goes on where it stopped."""
    grids = []
    with progress_bar("Labelling prefixes", len(sources)) as show:
        for first in range(0, len(sources), SHARD):
            path, shard = folder / f"{first:07d}.safetensors", sources[first : first + SHARD]
            if not path.exists():
                parts = []
                for start in range(0, len(shard), _LABELLED_TOGETHER):
                    show(first + start, "")
                    parts.append(label(translator, shard[start : start + _LABELLED_TOGETHER]))
                with atomic(path) as scratch:
                    scratch.write_bytes(safetensors.numpy.save(Grid.join(parts)._asdict()))
            grids.append(Grid(**safetensors.numpy.load_file(path)))
    return Grid.join(grids)


def fit_support(grid: Grid, seed: int, start: SupportNetwork | None = None) -> SupportNetwork:
    """From scratch, or gently onwards from `start`."""
    torch.manual_seed(seed)
    network = start or SupportNetwork(len(STATE))
    if not len(grid.support):
        return network.eval()
    features, support = (torch.from_numpy(x).float() for x in (grid.features, grid.support))
    steps = max(_EPOCHS * len(support) // _BATCH, 10 if start else 300)
    optimizer = torch.optim.AdamW(network.train().parameters(), weight_decay=0.1, fused=True)
    rate = _TUNING_RATE if start else _FRESH_RATE
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(support), (_BATCH,))
        batch = features[rows]
        batch[::2, -AFTER_WAIT:] = 0  # As if these had been reached by a COMMIT.
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(network(batch)[:, 0], support[rows]).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def calibrate(
    translator: Translator, policy: LearnedPolicy, text: EvaluationSet, has_references: bool
) -> None:
    """Record the LAAL that a few settings of the policy's dial give on this text."""
    gap = 0.0 if has_references else _REFERENCE_GAP
    policy.calibration = []
    measured: list[float] = []
    with progress_bar("Calibrating the lag", len(_DIALS)) as show:
        for dial in _DIALS:
            show(len(measured), "")
            traces = trace_policy(translator, policy.at_lag(dial), text)
            lags = [lag for trace in traces if (lag := trace.latency()["LAAL"]) is not None]
            measured.append(float(np.mean(lags)) + gap if lags else dial)
    if (np.diff(measured) > 0).all():  # Very short sentences cannot tell the settings apart.
        policy.calibration = list(zip(measured, _DIALS, strict=True))
