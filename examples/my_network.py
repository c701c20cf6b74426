"""A network of one's own: simultrans train-policy ... network=examples/my_network.py:Gated"""

from torch import Tensor, nn


class Gated(nn.Module):
    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(inputs, 128), nn.GLU(), nn.Linear(64, 64), nn.ReLU())
        self.scores = nn.Linear(64, actions)
        self.value = nn.Linear(64, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """A score for each action, which is a logit or for DQN a Q-value, and the state's value."""
        hidden = self.trunk(observations)
        return self.scores(hidden), self.value(hidden)[:, 0]
