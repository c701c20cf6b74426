"""Bounded stores for the work that a translator has already done."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from simultrans.models.base import padded

V = TypeVar("V")


class LRU(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._items: OrderedDict[Hashable, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: Hashable) -> V | None:
        value = self._items.get(key)
        if value is not None:
            self._items.move_to_end(key)
        return value

    def put(self, key: Hashable, value: V) -> None:
        self._items[key] = value
        if len(self._items) > self.capacity:
            self._items.popitem(last=False)


class RowStore:
    """Per-token network state in a ring of rows, so that one gather builds a batch.

    A prefix is a list of row numbers and shares them with its own prefixes. Numbers only rise, so a
    prefix is whole for as long as its first row has not been overwritten.
    """

    def __init__(self, widths: Sequence[int], budget_bytes: int, device: torch.device) -> None:
        self._widths, self._device = widths, device
        self._allocate(max(1, budget_bytes // (4 * sum(widths))))

    def _allocate(self, capacity: int) -> None:
        self.capacity = capacity
        # One more row stays zero, for padding. Rows take no memory until they are written.
        self._parts = [torch.empty(capacity + 1, w, device=self._device) for w in self._widths]
        for part in self._parts:
            part[capacity] = 0
        self._prefixes: dict[Hashable, list[int]] = {}
        self._next = self._oldest = self._swept = 0

    def reserve(self, rows: int) -> None:
        """Forget whatever the next `rows` new rows will overwrite. A batch always fits."""
        if rows > self.capacity:
            self._allocate(rows)
        self._oldest = max(self._oldest, self._next + rows - self.capacity)
        if self._oldest - self._swept > self.capacity // 2:
            self._prefixes = {k: v for k, v in self._prefixes.items() if v[0] >= self._oldest}
            self._swept = self._oldest

    def find(self, key: Hashable) -> list[int] | None:
        rows = self._prefixes.get(key)
        return rows if rows is not None and rows[0] >= self._oldest else None

    def append(
        self,
        keys: Sequence[Hashable],
        earlier: Sequence[list[int]],
        counts: Sequence[int],
        parts: Sequence[Tensor],
    ) -> list[list[int]]:
        """Store packed rows, `counts[i]` of which extend `earlier[i]` to the prefix `keys[i]`."""
        index = torch.arange(self._next, self._next + sum(counts), device=self._device)
        index %= self.capacity
        for store, part in zip(self._parts, parts, strict=True):
            store.index_copy_(0, index, part)
        prefixes = []
        for key, rows, count in zip(keys, earlier, counts, strict=True):
            self._prefixes[key] = [*rows, *range(self._next, self._next + count)]
            self._next += count
            prefixes.append(self._prefixes[key])
        return prefixes

    def gather(self, prefixes: Sequence[list[int]], parts: slice, left: bool) -> list[Tensor]:
        """Parts of [B, longest, width], padded with zeros."""
        rows = padded(prefixes, self._device, fill=-1, left=left)
        index = torch.where(rows < 0, self.capacity, rows % self.capacity).flatten()
        return [part.index_select(0, index).unflatten(0, rows.shape) for part in self._parts[parts]]
