"""A point's gain over a quality-latency curve, with a paired-bootstrap interval."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simultrans.metrics.quality import bleu_from_statistics

RESAMPLES = 1000


class Resampled(NamedTuple):
    """A system's scores: element 0 on the test set itself, the rest on its resamples."""

    bleu: np.ndarray
    latency: np.ndarray


class Gain(NamedTuple):
    gain: float
    low: float  # The 95% interval.
    high: float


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


def level_at(latency: Any, latencies: ArrayLike, bleus: ArrayLike) -> Any:
    """The BLEU of a curve's frontier at this latency, or at each of several."""
    x = np.asarray(latencies)
    y = np.asarray(bleus)
    best = frontier(x, y)
    return np.interp(latency, x[best], y[best])


def curve_lead(own: Sequence[Resampled], rival: Sequence[Resampled]) -> np.ndarray | None:
    """In every resample, the mean BLEU of one or more points above the rival's frontier. None if
    the two share no latency. A point beyond the rival's end moves along its own curve to that."""
    x, y, rival_x, rival_y = (
        np.stack([getattr(point, key) for point in curve], axis=1)
        for curve in (own, rival)
        for key in ("latency", "bleu")
    )
    low, high = rival_x[0].min(), rival_x[0].max()
    if x[0].max() < low or x[0].min() > high:
        return None
    at = x + (x[0].clip(low, high) - x[0])
    order = x.argsort(axis=1)
    x, y = (np.take_along_axis(each, order, axis=1) for each in (x, y))
    leads = np.array(list(map(np.interp, at, x, y))) - list(map(level_at, at, rival_x, rival_y))
    return leads.mean(axis=1)


def mean_gain(leads: Sequence[np.ndarray]) -> Gain:
    """Of one or more seeds' resampled leads. To each resample of the sentences it adds a draw of
    the error in the seeds' mean, from Student's t."""
    mean = np.mean(leads, axis=0)
    if (seeds := len(leads)) > 1:
        error = np.std([lead[0] for lead in leads], ddof=1) / np.sqrt(seeds)
        mean[1:] += error * np.random.default_rng(0).standard_t(seeds - 1, len(mean) - 1)
    return Gain(**paired_gain(mean, np.zeros(1)))


def gain_over_curve(point: Resampled, curve: Sequence[Resampled]) -> Gain | None:
    lead = curve_lead([point], curve)
    return None if lead is None else mean_gain([lead])


def paired_gain(bleu: np.ndarray, rival: np.ndarray) -> dict[str, float]:
    """From two systems' resampled BLEU: the difference and its 95% interval."""
    gains = bleu - rival
    low, high = np.percentile(gains[1:], [2.5, 97.5])
    return {"gain": float(gains[0]), "low": float(low), "high": float(high)}
