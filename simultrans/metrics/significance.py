"""A point's gain over a quality-latency curve, with a paired-bootstrap interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simultrans.metrics.quality import bleu_from_statistics

RESAMPLES = 1000


class Resampled(NamedTuple):
    """A system's scores: element 0 on the test set itself, the rest on its resamples."""

    bleu: np.ndarray
    latency: np.ndarray


class Lead(NamedTuple):
    bleu: np.ndarray
    within: bool  # As in `Gain`.


class Gain(NamedTuple):
    gain: float
    low: float  # The 95% interval.
    high: float
    within: bool  # Whether the curve spans the point's latency; if not, its nearer end stands in.


def resample_weights(sentences: int, seed: int = 0) -> np.ndarray:
    """[1 + RESAMPLES, sentences]: how often each is drawn. Shared by systems, it pairs them."""
    rng = np.random.default_rng(seed)
    drawn = rng.multinomial(sentences, np.full(sentences, 1 / sentences), RESAMPLES)
    return np.vstack([np.ones(sentences), drawn])


def resample_bleu(statistics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = (weights @ statistics).astype(np.int64).tolist()
    return np.array([bleu_from_statistics(row) for row in sums])


def resample_mean(values: Sequence[float | None], weights: np.ndarray) -> np.ndarray:
    known = np.array([value is not None for value in values])
    return weights @ np.array([value or 0.0 for value in values]) / np.maximum(weights @ known, 1)


def frontier(latency: np.ndarray, bleu: np.ndarray) -> np.ndarray:
    """The indices, by rising latency, of the points that no quicker point beats."""
    order = np.lexsort((-bleu, latency))
    return order[bleu[order] >= np.maximum.accumulate(bleu[order])]


def level_at(latency: float, latencies: ArrayLike, bleus: ArrayLike) -> float:
    """The BLEU of a curve's frontier at this latency."""
    x = np.asarray(latencies)
    y = np.asarray(bleus)
    best = frontier(x, y)
    return float(np.interp(latency, x[best], y[best]))


def lead(point: Resampled, curve: Sequence[Resampled]) -> Lead:
    """BLEU above the curve's frontier, interpolated at the point's latency in every resample."""
    bleus = np.stack([system.bleu for system in curve], axis=1)
    latencies = np.stack([system.latency for system in curve], axis=1)
    level = list(map(level_at, point.latency, latencies, bleus))
    within = latencies[0].min() <= point.latency[0] <= latencies[0].max()
    return Lead(point.bleu - level, bool(within))


def mean_gain(leads: Sequence[Lead]) -> Gain:
    """Of several seeds. The interval is over sentences, and leaves the seeds' own spread out."""
    mean = np.mean([each.bleu for each in leads], axis=0)
    return Gain(**paired_gain(mean, np.zeros(1)), within=all(each.within for each in leads))


def gain_over_curve(point: Resampled, curve: Sequence[Resampled]) -> Gain:
    return mean_gain([lead(point, curve)])


def paired_gain(bleu: np.ndarray, rival: np.ndarray) -> dict[str, float]:
    """From two systems' resampled BLEU: the difference and its 95% interval."""
    gains = bleu - rival
    low, high = np.percentile(gains[1:], [2.5, 97.5])
    return {"gain": float(gains[0]), "low": float(low), "high": float(high)}
