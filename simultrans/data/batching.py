"""Token-bucketed batches, and the random read/write paths of prefix-to-prefix training."""

import numpy as np


def token_batches(lengths: np.ndarray, budget: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Shuffled batches of sentences of like length, each with about `budget` tokens.

    The number of batches depends on the lengths alone, so a schedule can count on it.
    """
    # The jitter lets a sentence meet other neighbours in each epoch.
    order = np.argsort(lengths * rng.uniform(0.9, 1.1, len(lengths)), kind="stable")
    count = int(np.clip(np.ceil(lengths.sum() / budget), 1, len(lengths)))
    total = np.cumsum(lengths[order])
    cuts = np.searchsorted(total, total[-1] * np.arange(1, count) / count)
    steps = np.arange(1, count)
    cuts = np.clip(np.maximum.accumulate(cuts - steps), 0, len(lengths) - count) + steps
    batches = np.split(order, cuts)
    return [batches[i] for i in rng.permutation(count)]


def random_path(
    source_words: int, target_words: int, max_wait: int, rng: np.random.Generator
) -> np.ndarray:
    """How many source words have been read when each target word is written.

    A wait-k path with a random k. Its slope lies between one read per write and the sentence's own
    ratio, and a random walk around it stands in for an adaptive policy's pauses and bursts.
    """
    wait = rng.integers(1, max_wait + 1)
    slope = 1 + rng.random() * (source_words / target_words - 1)
    jitter = rng.normal(0, rng.random(), target_words)
    path = np.rint(wait + slope * np.arange(target_words) + jitter).astype(np.int64)
    return np.clip(np.maximum.accumulate(path), 1, source_words)
