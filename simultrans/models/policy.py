"""The network behind every learned policy."""

import torch
from torch import Tensor, nn

from simultrans.config import Settings

BARRED = -1e4  # The score of an action that cannot be taken.
RL_MODULE = "RLModule"


class PolicyShape(Settings):
    vector_size: int
    scalar_size: int
    actions: int
    layers: tuple[int, ...]
    bottleneck: int = 0  # If set, the vectors shrink to this, lest they drown the scalars.
    rule_weight: float = 0.0  # If set, the scores start as so many times the greedy rule's margin.
    spoken_column: int = 0  # If set, it is a `PacingNetwork`, and this feature tells speech.
    own_size: int = 0  # The last so many scalars are a plug-in's.
    network: str = ""  # If set, the user's own: a plug-in, or `RL_MODULE`.


class Network(nn.Module):
    """Observations [B, size] to action scores [B, actions] and state values [B]."""

    def __init__(self, shape: PolicyShape) -> None:
        super().__init__()
        self.shape = shape


class PolicyNetwork(Network):
    def __init__(self, shape: PolicyShape, inputs: int | None = None) -> None:
        super().__init__(shape)
        width = shape.vector_size
        self.squeeze: nn.Module = nn.Identity()
        if width and shape.bottleneck:
            self.squeeze = nn.Linear(width, shape.bottleneck)
            width = shape.bottleneck
        width = inputs or width + shape.scalar_size
        self.trunk = nn.Sequential()
        for size in shape.layers:
            self.trunk.extend([nn.Linear(width, size), nn.ReLU()])
            width = size
        self.scores = nn.Linear(width, shape.actions)
        self.value = nn.Linear(width, 1)
        with torch.no_grad():  # Start undecided.
            for parameter in (*self.scores.parameters(), *self.value.parameters()):
                parameter.mul_(0.1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        vectors, scalars = observations.split([self.shape.vector_size, self.shape.scalar_size], 1)
        if not isinstance(self.squeeze, nn.Identity):
            # Adam moves all of a wide layer's weights at once; the factor keeps that step modest.
            vectors = self.squeeze(vectors) * 0.2
        return self.heads(torch.cat([vectors, scalars], dim=1))

    def heads(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(inputs)
        return self.scores(hidden), self.value(hidden)[:, 0]
