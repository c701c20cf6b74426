"""The driver's run folder, lent to workers on nodes that share no disk with it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from simultrans.files import Bundle, atomic
from simultrans.runs import Place, checkpoints, new_checkpoint


class Depot:
    def __init__(self, run: Path) -> None:
        self.run = run

    def newest_checkpoint(self, name: str) -> dict[str, Bundle]:
        folders = checkpoints(Place(self.run, name, "").checkpoints)[-1:]
        return {folder.name: Bundle.of(folder) for folder in folders}

    def store_checkpoint(self, name: str, step: int, checkpoint: Bundle, logs: Bundle) -> None:
        place = Place(self.run, name, "")
        with new_checkpoint(place.checkpoints, step) as folder:
            checkpoint.write(folder)
        logs.write(place.tensorboard)

    def store_result(self, folder: str, result: Bundle) -> None:
        with atomic(self.run / folder) as scratch:
            result.write(scratch)


@contextmanager
def open_depot(run: Path) -> Iterator[Any]:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    depot = ray.remote(Depot).options(num_cpus=0, scheduling_strategy=here).remote(run.resolve())
    try:
        yield depot
    finally:
        if ray.is_initialized():
            ray.kill(depot)


@contextmanager
def borrowed(depot: Any, name: str, folder: str) -> Iterator[Place]:
    """A scratch place that starts from the driver's newest checkpoint, and sends back each new one
    and at last the result."""

    def saved() -> None:
        newest = checkpoints(place.checkpoints)[-1]
        bundles = Bundle.of(newest), Bundle.of(place.tensorboard)
        ray.get(depot.store_checkpoint.remote(name, int(newest.name.split("-")[1]), *bundles))

    with tempfile.TemporaryDirectory(prefix="simultrans-") as scratch:
        place = Place(Path(scratch), name, folder, saved)
        for step, bundle in ray.get(depot.newest_checkpoint.remote(name)).items():
            bundle.write(place.checkpoints / step)
        yield place
        if place.result.exists():
            ray.get(depot.store_result.remote(folder, Bundle.of(place.result)))
