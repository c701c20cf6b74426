"""An open ending: what a frozen translator reads after a source that will go on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from simultrans.config import Settings
from simultrans.models.layers import Linear


class EndingShape(Settings):
    dim: int
    vectors: int
    adapters: int = 0  # One after each of the encoder's layers, or none.
    rank: int = 0


class Adapter(nn.Module):
    """Its change grows with its input, whose size differs a thousandfold between T5's layers."""

    def __init__(self, dim: int, rank: int) -> None:
        super().__init__()
        self.down = Linear(dim, rank)
        self.up = Linear(rank, dim, bias=False)
        nn.init.normal_(self.down.weight, std=dim**-0.5)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor, is_open: Tensor) -> Tensor:
        size = torch.linalg.vector_norm(x.detach(), 2, 1, True).clamp_min(1e-6) / x.shape[1] ** 0.5
        return torch.where(is_open, x + self.up(self.down(x / size).relu()) * size, x)


class Ending(nn.Module):
    """Its vectors are the embeddings of the tokens -1, -2 and so on. Its adapters change only a
    source that has those, so a source that has ended is encoded exactly as without it."""

    def __init__(self, shape: EndingShape) -> None:
        super().__init__()
        self.shape = shape
        self.vectors = nn.Parameter(torch.zeros(shape.vectors, shape.dim))
        self.adapters = nn.ModuleList(Adapter(shape.dim, shape.rank) for _ in range(shape.adapters))

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(range(-1, -1 - self.shape.vectors, -1))

    def embed(self, ids: Tensor, embedded: Tensor) -> Tensor:
        """`embedded` has the other tokens' embeddings."""
        own = self.vectors[(-1 - ids).clamp(min=0)].to(embedded.dtype)
        return torch.where((ids < 0)[..., None], own, embedded)

    @contextmanager
    def read_by(self, table: nn.Module) -> Iterator[None]:
        """Let a transformers model's embedding layer take these tokens."""
        given: list[Tensor] = []

        def before(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
            given.append(inputs[0])
            return (inputs[0].clamp(min=0),)

        with (
            table.register_forward_pre_hook(before),
            table.register_forward_hook(lambda _, __, output: self.embed(given.pop(), output)),
        ):
            yield
