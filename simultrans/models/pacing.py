"""The network of `features=live`, which has no rule in it.

An estimator, taught by dense targets, predicts the candidate's support now and after each action.
From those and the pace so far, a small second network learns by reinforcement what to do.
"""

from typing import Self

import torch
from torch import Tensor, nn

from simultrans.models.policy import BARRED, PolicyNetwork, PolicyShape

ESTIMATES = 5  # The support now, and after each of the four actions.
_PACE_SIZE = 6
# The features just before the pace: the pause, the readings taken, and the two that are allowed.
_CUES = 6
_OPTIONAL = 2


class Estimator(nn.Sequential):
    """A state's features [B, size] to the logits of its estimates [B, ESTIMATES]."""

    def __init__(self, size: int) -> None:
        hidden = nn.Linear(size, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 64), nn.ReLU()
        super().__init__(*hidden, nn.Linear(64, ESTIMATES))


class PacingNetwork(PolicyNetwork):
    def __init__(self, shape: PolicyShape) -> None:
        super().__init__(shape, ESTIMATES + 5 + _CUES + _PACE_SIZE + shape.own_size)
        self.support = Estimator(shape.scalar_size - _PACE_SIZE).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode).support.eval()  # Reinforcement leaves it as it was taught.
        return self

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        own_size = self.shape.own_size
        sizes = [self.shape.scalar_size - _PACE_SIZE - own_size, _PACE_SIZE, own_size]
        state, pace, own = observations.split(sizes, dim=1)
        logits = self.support(torch.cat([state, own], dim=1) if own_size else state)
        allowed = state[:, -_OPTIONAL:]
        estimates = 4 * logits.sigmoid() - 2
        estimates[:, -_OPTIONAL:] = (estimates[:, -_OPTIONAL:] - estimates[:, :1]) * allowed
        spoken = state[:, self.shape.spoken_column, None]
        # The price of latency goes with the square of the lag wanted.
        inputs = [estimates, logits[:, :3] / 2, spoken, 2 * (pace[:, :1] + 1).clamp(min=0.1).log()]
        scores, values = self.heads(torch.cat([*inputs, state[:, -_CUES:], 2 * pace, own], dim=1))
        barred = nn.functional.pad(allowed == 0, (self.shape.actions - _OPTIONAL, 0))
        return scores.masked_fill(barred, BARRED), values
