"""What every translation model offers: encode and decode a few more tokens, given earlier state.

State is a list of "parts", each with one row per token. A model never keeps it: the caller stores
the rows that a call returns and hands them back as `Tokens.past`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn


class Tokens:
    """New tokens of B sequences. Layers work on the N real ones, and pad only to attend.

    ids: [B, T], padded on the right.  lengths: [B].
    past: parts of [B, P, width], padded on the left with zeros.  start: [B], its true lengths.
    """

    def __init__(
        self, ids: Tensor, lengths: Tensor, past: Sequence[Tensor] = (), start: Tensor | None = None
    ) -> None:
        self.ids, self.lengths, self.past = ids, lengths, past
        self.start = torch.zeros_like(lengths) if start is None else start
        steps = torch.arange(ids.shape[1], device=ids.device)
        self.positions = self.start[:, None] + steps
        self.real = steps < lengths[:, None]
        self._index = None if self.real.all() else self.real.flatten().nonzero()[:, 0]

    @classmethod
    def of(
        cls,
        sequences: Sequence[Sequence[int] | np.ndarray],
        device: torch.device,
        past: Sequence[Tensor] = (),
        start: Tensor | None = None,
    ) -> Self:
        lengths = torch.tensor([len(sequence) for sequence in sequences], device=device)
        return cls(padded(sequences, device), lengths, past, start)

    def pack(self, x: Tensor) -> Tensor:
        """[B, T, ...] to [N, ...]."""
        x = x.flatten(0, 1)
        return x if self._index is None else x.index_select(0, self._index)

    def pad(self, x: Tensor) -> Tensor:
        """[N, width] to [B, T, width]."""
        if self._index is not None:
            x = x.new_zeros(self.ids.numel(), x.shape[1]).index_copy_(0, self._index, x)
        return x.unflatten(0, self.ids.shape)


def padded(
    sequences: Sequence[Sequence[int] | np.ndarray],
    device: torch.device,
    fill: int = 0,
    left: bool = False,
) -> Tensor:
    width = max(map(len, sequences))
    array = np.full((len(sequences), width), fill, np.int64)
    for row, sequence in zip(array, sequences, strict=True):
        offset = width - len(sequence) if left else 0
        row[offset : offset + len(sequence)] = sequence
    return torch.from_numpy(array).to(device)


class Encoded(NamedTuple):
    memory: list[Tensor]  # Parts of [N, width] for the decoder. The first is the encoder's output.
    state: list[Tensor]  # Parts of [N, width] that let a causal encoder carry on.


class Decoded(NamedTuple):
    output: Tensor  # [N, dim]
    state: list[Tensor]  # Parts of [N, width]
    attention: Tensor | None  # [B, T, S], averaged over heads and layers; None in training


class Seq2Seq(nn.Module, ABC):
    dim: int
    causal: bool  # Reading more leaves the rows of earlier tokens as they are.
    decoder_state_reads_source: bool
    recurrent = False  # Of the past, only the last row matters.
    target_embedding: nn.Embedding

    @abstractmethod
    def encode(self, tokens: Tokens) -> Encoded: ...

    @abstractmethod
    def decode(self, tokens: Tokens, memory: Sequence[Tensor], visible: Tensor) -> Decoded:
        """memory: parts of [B, S, width].  visible: [B, T], source tokens seen by each."""

    @abstractmethod
    def logits(self, output: Tensor) -> Tensor:
        """[N, dim] to [N, vocabulary]."""

    @property
    def device(self) -> torch.device:
        return self.target_embedding.weight.device

    def forward(self, source: Tokens, target: Tokens, visible: Tensor) -> Tensor:
        """The teacher-forced pass: logits [N, vocabulary] for the token after each of `target`."""
        memory = [source.pad(part) for part in self.encode(source).memory]
        return self.logits(self.decode(target, memory, visible).output)


def hide_unread(visible: Tensor, source_length: int) -> Tensor:
    """An additive attention mask [B, T, S]."""
    unread = torch.arange(source_length, device=visible.device) >= visible.clamp(min=1)[..., None]
    return torch.zeros(unread.shape, device=visible.device).masked_fill_(unread, -torch.inf)
