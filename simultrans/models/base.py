"""What every translation model offers: encode and decode a few more tokens, given earlier state.

State is a list of "parts", each with one row per token. A model never keeps it: the caller stores
the rows that a call returns and hands them back as `Tokens.past`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the device."""
    return torch.from_numpy(array).to(device, non_blocking=True)


class Packing:
    """B rows of unequal `sizes`, held either as their N real positions or padded on the right."""

    def __init__(self, sizes: np.ndarray, width: int, device: torch.device) -> None:
        self.sizes = sizes
        self.shape = (len(sizes), width)
        self._index = None
        if sizes.min() < width:
            self._index = on_device(np.flatnonzero(np.arange(width) < sizes[:, None]), device)

    def pack(self, x: Tensor) -> Tensor:
        """[B, T, ...] to [N, ...]."""
        x = x.flatten(0, 1)
        return x if self._index is None else x.index_select(0, self._index)

    def pad(self, x: Tensor) -> Tensor:
        """[N, width] to [B, T, width]."""
        rows, width = self.shape
        if self._index is not None:
            x = x.new_zeros(rows * width, x.shape[1]).index_copy_(0, self._index, x)
        return x.view(rows, width, -1)


class Tokens(Packing):
    """New tokens of B sequences. Layers work on the N real ones, and pad only to attend.

    ids: [B, T], padded on the right.  lengths: [B], best given on the host.
    past: parts of [B, P, width], padded on the left with zeros.  start: [B], its true lengths.
    """

    def __init__(
        self, ids: Tensor, lengths: Tensor, past: Sequence[Tensor] = (), start: Tensor | None = None
    ) -> None:
        super().__init__(lengths.cpu().numpy(), ids.shape[1], ids.device)
        self.ids = ids
        self.lengths = lengths.to(ids.device, non_blocking=True)
        self.past = past
        self.start = torch.zeros_like(self.lengths) if start is None else start

    @classmethod
    def of(
        cls,
        sequences: Sequence[Sequence[int] | np.ndarray],
        device: torch.device,
        past: Sequence[Tensor] = (),
        start: Tensor | None = None,
    ) -> Self:
        lengths = torch.from_numpy(np.array(list(map(len, sequences))))
        return cls(padded(sequences, device), lengths, past, start)

    @property
    def positions(self) -> Tensor:
        """[B, T]"""
        return self.start[:, None] + torch.arange(self.shape[1], device=self.ids.device)


class Tail(Packing):
    """The last `counts` of each sequence's new tokens: those whose outputs are wanted."""

    def __init__(self, tokens: Tokens, counts: Sequence[int]) -> None:
        sizes = np.array(counts)
        device = tokens.ids.device
        super().__init__(sizes, sizes.max(), device)
        self.whole = bool((sizes == tokens.sizes).all())
        if not self.whole:
            columns = (tokens.sizes - sizes)[:, None] + np.arange(sizes.max())
            rows = (tokens.sizes.cumsum() - tokens.sizes)[:, None] + columns
            self._rows = on_device(rows[columns < tokens.sizes[:, None]], device)
            self._columns = on_device(np.minimum(columns, tokens.sizes[:, None] - 1), device)

    def of_packed(self, x: Tensor) -> Tensor:
        """[N, ...] to the wanted rows."""
        return x if self.whole else x.index_select(0, self._rows)

    def of_padded(self, x: Tensor) -> Tensor:
        """[B, heads, T, S] to [B, heads, wanted, S]. A T of 1 stands for all, and stays."""
        if self.whole or x.shape[2] == 1:
            return x
        return x.gather(2, self._columns[:, None, :, None].expand(-1, x.shape[1], -1, x.shape[3]))


def padded_array(
    sequences: Sequence[Sequence[int] | np.ndarray], fill: int = 0, left: bool = False
) -> np.ndarray:
    lengths = np.array(list(map(len, sequences)))
    width = lengths.max()
    values = np.fromiter(chain.from_iterable(sequences), np.int64, lengths.sum())
    if lengths.min() == width:
        return values.reshape(len(lengths), width)
    array = np.full((len(lengths), width), fill, np.int64)
    columns = np.arange(width)
    array[(columns[::-1] if left else columns) < lengths[:, None]] = values
    return array


def padded(
    sequences: Sequence[Sequence[int] | np.ndarray],
    device: torch.device,
    fill: int = 0,
    left: bool = False,
) -> Tensor:
    return on_device(padded_array(sequences, fill, left), device)


class Encoded(NamedTuple):
    memory: list[Tensor]  # Parts of [N, width] for the decoder. The first is the encoder's output.
    state: list[Tensor]  # Parts of [N, width] that let a causal encoder carry on.


class Decoded(NamedTuple):
    output: Tensor  # [N, dim], or the tail's rows of that
    state: list[Tensor]  # Parts of [N, width]
    attention: Tensor | None  # [the output's rows, layers, S], averaged over heads, if asked for


class Seq2Seq(nn.Module, ABC):
    dim: int
    causal: bool  # Reading more leaves the rows of earlier tokens as they are.
    decoder_state_reads_source: bool
    recurrent = False  # Of the past, only the last row matters.
    unused_memory = 0  # `decode` has no need of this many first parts, and is not given them.
    target_embedding: nn.Embedding

    @abstractmethod
    def encode(self, tokens: Tokens) -> Encoded: ...

    @abstractmethod
    def decode(
        self,
        tokens: Tokens,
        memory: Sequence[Tensor],
        visible: Tensor,
        tail: Tail | None = None,
        attends: bool = False,
    ) -> Decoded:
        """memory: parts of [B, S, width].  visible: [B, T or 1], source tokens seen by each."""

    def memory(self, source: Tokens) -> list[Tensor]:
        """Whole sources, encoded as `decode` takes them."""
        return [source.pad(part) for part in self.encode(source).memory[self.unused_memory :]]

    @abstractmethod
    def logits(self, output: Tensor) -> Tensor:
        """[N, dim] to [N, vocabulary]."""

    @property
    def device(self) -> torch.device:
        return self.target_embedding.weight.device

    def forward(self, source: Tokens, target: Tokens, visible: Tensor) -> Tensor:
        """The teacher-forced pass: logits [N, vocabulary] for the token after each of `target`."""
        return self.logits(self.decode(target, self.memory(source), visible).output)


def hide_unread(visible: Tensor, memory: Tensor) -> Tensor:
    """An additive attention mask [B, T, S], for a memory of [B, S, width]."""
    unread = torch.arange(memory.shape[1], device=visible.device) >= visible.clamp(min=1)[..., None]
    return memory.new_zeros(unread.shape).masked_fill_(unread, -torch.inf)
