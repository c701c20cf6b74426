"""Labelling sentences on all of a pool's servers, in shards that are kept."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol, Self, TypeVar

import ray

from simultrans.errors import UserError
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.progress import progress_bar
from simultrans.upgrades.digests import stable_digest

_TASKS_PER_GPU = 4


class Stored(Protocol):
    @classmethod
    def join(cls, parts: Sequence[Self], /) -> Self: ...
    @classmethod
    def load(cls, path: Path) -> Self: ...
    def save(self, path: Path) -> None: ...


T = TypeVar("T", bound=Stored)
Labeller = Callable[[Sequence[Any]], T]


def on_servers(label: Callable[..., T], server: str, timeout: float) -> list[Labeller[T]]:
    """`label` takes a translator and `sources`. A server on a CPU runs it itself. A GPU is fed by
    several tasks, whose requests it joins, so that it never waits for their Python."""
    pool = RemoteTranslator(server, timeout)
    on_gpu = pool.statistics()["device"] not in ("cpu", "server")

    def inside(translator: RemoteTranslator, sources: Sequence[Any]) -> T:
        return translator.run(partial(label, sources=sources))

    def outside(translator: RemoteTranslator, sources: Sequence[Any]) -> T:
        try:
            return ray.get(_label.remote(label, translator, sources))
        except ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, UserError) else error from None

    clients = [RemoteTranslator(server, timeout, spread=True) for _ in pool.actors]
    if on_gpu:
        return [partial(outside, client) for client in clients * _TASKS_PER_GPU]
    return [partial(inside, client) for client in clients]


@ray.remote(num_cpus=0)  # They mostly wait, and must not need the CPUs that the job has reserved.
def _label(label: Callable[..., Any], translator: RemoteTranslator, sources: Sequence[Any]) -> Any:
    return label(translator, sources=sources)


def labelled(
    kind: type[T],
    labellers: Sequence[Labeller[T]],
    sources: Sequence[Any],
    size: int,
    folder: Path,
    translator: str,
    suffices: Callable[[T], bool] = lambda _: True,
) -> T:
    """The labellers work side by side. Each shard is kept in `folder` under a digest of its
    sentences and its `translator`, so a rerun goes on where it stopped, and other jobs share it.
    One that is kept is labelled again unless it `suffices`."""
    free: SimpleQueue[Labeller[T]] = SimpleQueue()
    for labeller in labellers:
        free.put(labeller)

    def of_shard(shard: Sequence[Any]) -> T:
        name = stable_digest((translator, shard))[:20]
        path = folder / f"{name}.safetensors"
        if path.exists() and suffices(kept := kind.load(path)):
            return kept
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
