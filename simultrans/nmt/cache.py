"""A bounded store for the network state that a decoder has already computed."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from simultrans.models.base import on_device, padded_array

Rows = list[int]


class RowStore:
    """Per-token network state in a ring of rows, so that one gather builds a batch.

    A prefix is a list of row numbers and shares them with its own prefixes. Numbers only rise, so a
    prefix is whole for as long as its first row has not been overwritten.
    """

    def __init__(self, like: Sequence[Tensor], budget_bytes: int) -> None:
        """`like` has a tensor [N, width] for each part of the state."""
        self._like = [part[:0] for part in like]
        self._device = like[0].device
        self.bytes_per_row = sum(part.shape[1] * part.element_size() for part in like)
        self._allocate(max(1, budget_bytes // self.bytes_per_row))

    def _allocate(self, capacity: int) -> None:
        self.capacity = capacity
        # One more row stays zero, for padding. Rows take no memory until they are written.
        self._parts = [part.new_empty(capacity + 1, part.shape[1]) for part in self._like]
        for part in self._parts:
            part[capacity] = 0
        self._prefixes: dict[Hashable, Rows] = {}
        self._next = self._oldest = self._swept = 0

    def reserve(self, rows: int) -> None:
        """Forget whatever the next `rows` new rows will overwrite. A batch always fits twice."""
        if 2 * rows > self.capacity:
            self._allocate(2 * rows)
        self._oldest = max(self._oldest, self._next + rows - self.capacity)
        if self._oldest - self._swept > self.capacity // 2:
            self._prefixes = {k: v for k, v in self._prefixes.items() if v[0] >= self._oldest}
            self._swept = self._oldest

    def find(self, key: Hashable) -> Rows:
        """Empty if the prefix is not stored."""
        rows = self._prefixes.get(key)
        return rows if rows is not None and rows[0] >= self._oldest else []

    def append(
        self, earlier: Sequence[Rows], counts: Sequence[int], parts: Sequence[Tensor]
    ) -> list[Rows]:
        """Store packed rows, `counts[i]` of which extend `earlier[i]`. Returns the longer lists."""
        first = self._next % self.capacity
        total = sum(counts)
        fit = min(total, self.capacity - first)
        for store, part in zip(self._parts, parts, strict=True):
            store[first : first + fit] = part[:fit]
            if fit < total:
                store[: total - fit] = part[fit:]
        prefixes = []
        for rows, count in zip(earlier, counts, strict=True):
            prefixes.append([*rows, *range(self._next, self._next + count)])
            self._next += count
        return prefixes

    def name(self, key: Hashable, rows: Rows) -> None:
        """Let `find` return these rows."""
        self._prefixes[key] = rows

    def gather(self, prefixes: Sequence[Rows], parts: slice, left: bool) -> list[Tensor]:
        """Parts of [B, longest, width], padded with zeros."""
        if len(prefixes) == 1:
            rows = prefixes[0]
            first = rows[0] % self.capacity
            count = len(rows)
            if rows[-1] - rows[0] == count - 1 and first + count <= self.capacity:
                return [part[None, first : first + count] for part in self._parts[parts]]
        table = padded_array(prefixes, fill=-1, left=left)
        places = np.where(table < 0, self.capacity, table % self.capacity)
        index = on_device(places.ravel(), self._device)
        return [
            torch.index_select(part, 0, index).view(*table.shape, -1) for part in self._parts[parts]
        ]
