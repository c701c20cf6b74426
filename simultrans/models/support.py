"""The network of the baseline `support-rule`, and of stored policies that began as that rule.

A network predicts the support, a greedy rule turns it into a choice, and a small second network
learns by reinforcement where to depart from that rule.
"""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from simultrans.models.policy import PolicyNetwork, PolicyShape

# The lag wanted, and the threshold at which the rule keeps to it on news.
_LAGS = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 16.0)
_THRESHOLDS = (0.39, 0.71, 0.86, 0.93, 0.95, 0.965, 1.0, 1.02)
_PER_WORD = 0.02
_AT_PEAK = 0.15
_OVERDUE = 0.02
_PACE_SIZE = 6


class SupportNetwork(nn.Sequential):
    """A state's features [B, size] to the logit of its support [B, 1]."""

    def __init__(self, size: int) -> None:
        hidden = nn.Linear(size, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 64), nn.ReLU()
        super().__init__(*hidden, nn.Linear(64, 1))


def greedy_margin(support: Tensor, pace: Tensor) -> Tensor:
    """Above 0, COMMIT.  support: [B].  pace: [B, 6], the PACE features."""
    wanted = 4 * pace[:, 0] + 4
    excess = 4 * pace[:, 1]
    peak = 4 * pace[:, 3]
    threshold = torch.full_like(wanted, _THRESHOLDS[0])
    for (a, low), (b, high) in pairwise(zip(_LAGS, _THRESHOLDS, strict=True)):
        threshold += (high - low) * ((wanted - a) / (b - a)).clamp(0, 1)
    # Waiting at the sentence's peak lag raises DAL for every later word.
    at_peak = (excess - peak.clamp(min=0) + 1).clamp(0, 1)
    overdue = (excess - 2).clamp(min=0).square()
    return support + _PER_WORD * excess + _AT_PEAK * at_peak + _OVERDUE * overdue - threshold


class SupportedPolicyNetwork(PolicyNetwork):
    def __init__(self, shape: PolicyShape) -> None:
        super().__init__(shape, _PACE_SIZE + 3)
        self.support = SupportNetwork(shape.scalar_size - _PACE_SIZE).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode).support.eval()  # Reinforcement leaves it as it was taught.
        return self

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        state = observations[:, :-_PACE_SIZE]
        pace = observations[:, -_PACE_SIZE:]
        with torch.no_grad():
            logit = self.support(state)
            margin = greedy_margin(logit[:, 0].sigmoid(), pace)[:, None]
        seen = [4 * logit.sigmoid() - 2, logit / 3, 3 * margin.clamp(-1, 1), pace]
        scores, values = self.heads(torch.cat(seen, dim=1))
        rule = margin * (self.shape.rule_weight / 2)
        return scores + torch.cat([-rule, rule], dim=1), values
