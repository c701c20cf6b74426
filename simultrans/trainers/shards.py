"""Labelling sentences on all of a pool's servers, in shards that are kept."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol, Self, TypeVar

from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.progress import progress_bar
from simultrans.upgrades.digests import stable_digest


class Stored(Protocol):
    @classmethod
    def join(cls, parts: Sequence[Self], /) -> Self: ...
    @classmethod
    def load(cls, path: Path) -> Self: ...
    def save(self, path: Path) -> None: ...


T = TypeVar("T", bound=Stored)
Labeller = Callable[[Sequence[Any]], T]


def on_servers(label: Callable[..., T], server: str, timeout: float) -> list[Labeller[T]]:
    """One for each server of the pool. `label` takes a translator and `sources`."""

    def labeller(translator: RemoteTranslator, sources: Sequence[Any]) -> T:
        return translator.run(partial(label, sources=sources))

    connect = partial(RemoteTranslator, server, timeout, spread=True)
    return [partial(labeller, connect()) for _ in RemoteTranslator(server).actors]


def labelled(
    kind: type[T],
    labellers: Sequence[Labeller[T]],
    sources: Sequence[Any],
    size: int,
    folder: Path,
    translator: str,
) -> T:
    """The labellers work side by side. Each shard is kept in `folder` under a digest of its
    sentences and its `translator`, so a rerun goes on where it stopped, and other jobs share it."""
    free: SimpleQueue[Labeller[T]] = SimpleQueue()
    for labeller in labellers:
        free.put(labeller)

    def of_shard(shard: Sequence[Any]) -> T:
        name = stable_digest((translator, shard))[:20]
        if not (path := folder / f"{name}.safetensors").exists():
            labeller = free.get()
            try:
                labeller(shard).save(path)
            finally:
                free.put(labeller)
        return kind.load(path)

    pool = ThreadPoolExecutor(len(labellers))
    parts = [pool.submit(of_shard, sources[i : i + size]) for i in range(0, len(sources), size)]
    try:
        with progress_bar("Labelling", len(sources)) as show:
            for count, part in enumerate(as_completed(parts)):
                part.result()
                show(count * size, "")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return kind.join([part.result() for part in parts])
