"""The driver's run folder, lent to workers on nodes that share no disk with it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from simultrans.checkpoints import checkpoints, new_checkpoint, newest_whole
from simultrans.files import Bundle, atomic
from simultrans.runs import RunPaths


class CheckpointStore:
    def __init__(self, run: Path) -> None:
        self.run = run

    def newest_checkpoint(self, name: str) -> dict[str, Bundle]:
        folder = newest_whole(RunPaths(self.run, name, "").checkpoints)
        return {folder.name: Bundle.of(folder)} if folder else {}

    def store_checkpoint(self, name: str, step: int, checkpoint: Bundle, logs: Bundle) -> None:
        paths = RunPaths(self.run, name, "")
        with new_checkpoint(paths.checkpoints, step) as folder:
            checkpoint.write(folder)
        logs.write(paths.tensorboard)

    def store_result(self, folder: str, result: Bundle) -> None:
        with atomic(self.run / folder) as scratch:
            result.write(scratch)


@contextmanager
def open_checkpoint_store(run: Path) -> Iterator[Any]:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    store = (
        ray.remote(CheckpointStore)
        .options(num_cpus=0, scheduling_strategy=here)
        .remote(run.resolve())
    )
    try:
        yield store
    finally:
        if ray.is_initialized():
            ray.kill(store)


@contextmanager
def mirrored_paths(store: Any, name: str, folder: str) -> Iterator[RunPaths]:
    """A scratch folder that starts from the driver's newest checkpoint, and sends back each new one
    and at last the result."""

    def saved() -> None:
        newest = checkpoints(paths.checkpoints)[-1]
        bundles = Bundle.of(newest), Bundle.of(paths.tensorboard)
        ray.get(store.store_checkpoint.remote(name, int(newest.name.split("-")[1]), *bundles))

    with tempfile.TemporaryDirectory(prefix="simultrans-") as scratch:
        paths = RunPaths(Path(scratch), name, folder, saved)
        for step, bundle in ray.get(store.newest_checkpoint.remote(name)).items():
            bundle.write(paths.checkpoints / step)
        yield paths
        if paths.result.exists():
            ray.get(store.store_result.remote(folder, Bundle.of(paths.result)))
