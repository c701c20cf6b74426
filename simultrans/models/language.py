"""A GRU language model, whose log-probability is dual learning's reward for fluency."""

from torch import Tensor, nn

from simultrans.config import Settings
from simultrans.models.base import Tokens
from simultrans.models.layers import GRU, Dropout, Layers, Linear


class LMShape(Settings):
    vocabulary: int
    dim: int
    layers: int = 1
    dropout: float = 0.0


class LMNetwork(nn.Module):
    def __init__(self, shape: LMShape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocabulary, shape.dim)
        self.layers: Layers = nn.ModuleList(
            GRU(shape.dim, shape.dim, batch_first=True) for _ in range(shape.layers)
        )
        self.norm = nn.LayerNorm(shape.dim)
        self.head = Linear(shape.dim, shape.vocabulary)
        self.head.weight = self.embedding.weight
        self.dropout = Dropout(shape.dropout)
        nn.init.normal_(self.embedding.weight, std=shape.dim**-0.5)

    def forward(self, tokens: Tokens) -> Tensor:
        """Logits [N, vocabulary] for the token after each of `tokens`."""
        x = self.embedding(tokens.ids) * self.shape.dim**0.5
        for layer in self.layers:
            x = layer.continue_from(self.dropout(x), None, tokens.sizes)
        return self.head(self.dropout(self.norm(tokens.pack(x))))
