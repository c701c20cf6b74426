"""The two gradients of dual learning. Each is a cross-entropy with a weight on every token.

forward model:   (r − baseline) ∇ log P(middle | sentence)
backward model:  (1 − α) ∇ log P(sentence | middle), and ∇ log P of the bilingual pairs
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simultrans.envs.round_trip import Trip
from simultrans.models.base import Seq2Seq, padded
from simultrans.models.hardware import mixed_precision
from simultrans.models.layers import without_dropout
from simultrans.models.loss import cross_entropy
from simultrans.nmt.codec import Codec
from simultrans.nmt.teacher_forcing import forced_logits
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.translation.prefixes import Example

Columns = dict[str, np.ndarray]

ROLE = "reinforce"  # The column that is true in the forward model's batch.
_NEGLIGIBLE = 1e-6
# Between two rewards, in nats.
_LEAST_GAP = 1.0
_FULL_GAP = 4.0
_NEVER = -1e4  # A logit whose probability is zero, and which leaves sums finite.


def advantages(trips: Sequence[Trip], baseline: bool) -> np.ndarray:
    """The baseline is the mean of the sentence's other samples, which keeps it unbiased."""
    rewards = np.array([trip.reward for trip in trips])
    if not baseline:
        return rewards
    return (rewards - rewards.mean()) * len(trips) / max(len(trips) - 1, 1)


def contrast(trips: Sequence[Trip]) -> np.ndarray:
    """Advantages for the best-paid trip and against the first, which is the greedy one. They are
    bounded, so that a loop, whose reward is far below any other, does not fill the batch."""
    rewards = np.array([trip.reward for trip in trips])
    values = np.zeros(len(trips))
    gap = rewards.max() - rewards[0]
    if gap > _LEAST_GAP:
        size = len(trips) * min(gap / _FULL_GAP, 1)
        values[rewards.argmax()] = size
        values[0] = -size
    return values


def forward_columns(
    games: Sequence[Sequence[Trip]],
    codec: Codec,
    settings: DualSettings,
    rng: np.random.Generator,
) -> Columns:
    each = [
        contrast(trips) if settings.against_greedy else advantages(trips, settings.baseline)
        for trips in games
    ]
    chances = _chances(np.array([np.abs(values).sum() for values in each]), settings.forward_share)
    examples = []
    weights = []
    for i in np.flatnonzero(rng.random(len(games)) < chances).tolist():
        trips = games[i]
        source = codec.sentence(games[i][0].sentence)
        for trip, advantage in zip(trips, each[i] / chances[i], strict=True):
            if abs(advantage) < _NEGLIGIBLE:  # As when all of a sentence's samples coincide.
                continue
            examples.append(Example.of(source, [*trip.tokens, codec.end]))
            weights.append(np.full(len(trip.tokens) + 1, advantage / len(trips) / len(games)))
            if trip.capped:  # A forced end was not the model's choice.
                weights[-1][-1] = 0
    return _columns(examples, weights, reinforce=True) if examples else {}


def _chances(sizes: np.ndarray, share: float) -> np.ndarray:
    """Each sentence's, of being learnt from. Most of the gradient lies in the few whose rewards
    differ widely, and dividing by the chance leaves its expectation as it was."""
    if share == 1 or not sizes.any():
        return np.ones(len(sizes))
    return np.minimum(share * sizes / sizes.mean(), 1)


def backward_columns(
    games: Sequence[Sequence[Trip]],
    bilingual: Sequence[Example],
    codec: Codec,
    settings: DualSettings,
) -> Columns:
    examples = list(bilingual)
    shares = [1.0] * len(bilingual)
    for trips in games:
        if settings.reconstruct_from == "best":
            trips = [max(trips, key=lambda trip: trip.reward)]
        # Samples often coincide, and one pass then does for them all.
        for text, count in Counter(trip.text for trip in trips).items():
            examples.append(Example.of(codec.sentence(text), codec.labels(trips[0].sentence)))
            shares.append((1 - settings.alpha) * count / len(trips))
    total = len(games) + len(bilingual)
    weights = []
    for (_, labels, _), share in zip(examples, shares, strict=True):
        tokens = len(labels) if settings.per_token else 1
        weights.append(np.full(len(labels), share / total / tokens))
    return _columns(examples, weights, reinforce=False)


def supervised_columns(examples: list[Example]) -> Columns:
    """Every token counts the same."""
    share = 1 / sum(len(example.labels) for example in examples)
    return _columns(examples, [np.full(len(e.labels), share) for e in examples], reinforce=False)


def _columns(examples: list[Example], weights: list[np.ndarray], reinforce: bool) -> Columns:
    """A row for each example, so that RLlib can share them out among learners."""
    sources, labels, visible = (
        padded(side, torch.device("cpu"), fill=-1).numpy() for side in zip(*examples, strict=True)
    )
    spread = np.zeros(labels.shape, np.float32)
    spread[labels >= 0] = np.concatenate(weights)
    role = np.full(len(examples), reinforce)
    return {"source": sources, "labels": labels, "visible": visible, "weights": spread, ROLE: role}


def teacher_forced(
    network: Any, start: Sequence[int], batch: Mapping[str, Tensor], settings: DualSettings
) -> Tensor:
    """Logits [N, vocabulary] for a batch of either kind."""
    sources, labels = (
        [row[row >= 0] for row in batch[key].long().cpu().numpy()] for key in ("source", "labels")
    )
    visible = batch["visible"].long()[:, : max(map(len, labels))]
    # REINFORCE needs the very policy that was sampled from, and that had no dropout.
    reinforce = bool(batch[ROLE][0])
    if not isinstance(network, Seq2Seq):
        network.train(not reinforce)
    with (
        without_dropout(network) if reinforce else nullcontext(),
        mixed_precision(network.device, settings.precision),
    ):
        return forced_logits(network, start, sources, labels, visible)


def weighted_loss(
    logits: Tensor, batch: Mapping[str, Tensor], unwritable: Sequence[int], settings: DualSettings
) -> Tensor:
    """Its gradient is minus the gradient to be ascended."""
    real = batch["labels"] >= 0
    labels = batch["labels"][real].long()
    weights = batch["weights"][real]
    if not batch[ROLE][0]:
        return cross_entropy(logits, labels, settings.label_smoothing, weights)
    barred = torch.zeros(logits.shape[1], dtype=logits.dtype, device=logits.device)
    barred[list(unwritable)] = _NEVER
    sharpness = 1 / settings.temperature if settings.search == "sample" else 1
    return cross_entropy(torch.add(barred, logits, alpha=sharpness), labels, 0.0, weights)
