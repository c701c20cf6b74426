"""Starting a pool of NMT servers on the Ray cluster."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray

from simultrans.errors import UserError
from simultrans.files import is_served
from simultrans.nmt.folder import model_files, model_paths
from simultrans.nmt.remote.actor import NAMESPACE, NMTServer
from simultrans.nmt.translator import DEFAULT_CACHE_MB
from simultrans.progress import muted

_RETRIES = 3
MOST_CALLERS = 128  # That wait in a server at once. The rest wait in Ray's queue.
_SERVER_BYTES = 1 << 30  # That one takes, besides its caches, its weights and their packed copy.
# Ray's core prints this as an error for any restartable actor that is given an object reference,
# RLlib's own included, in case its owner lets go of it. Neither we nor RLlib do.
RESTART_REMARK = "has constructor arguments in the object store"


def gpu_share(servers: int, gpus: float) -> float:
    """The largest share that lets `servers` fit on `gpus`. A server cannot span two."""
    return int(1000 / -(-servers // int(gpus))) / 1000 if gpus >= 1 else 0.0


def servers_that_fit(model: str | Path, cache_mb: float, spare_gpus: float = 0) -> int:
    """One for each free GPU. With none, one for each free core that there is memory for."""
    free = ray.available_resources()
    if is_served(model):
        return 1
    if (gpus := int(free.get("GPU", 0) - spare_gpus)) >= 1:
        return gpus
    weights = sum(path.stat().st_size for path in model_paths(model).values())
    room = free.get("memory", 0) // (_SERVER_BYTES + cache_mb * 2**20 + 2 * weights)
    return max(int(min(free.get("CPU", 1), room)), 1)


@contextmanager
def serve(
    model: str | Path,
    pair: str | None = None,
    *,
    prompt: str | None = None,
    precision: str = "float32",
    name: str | None = None,
    servers: int = 1,
    cpus: int = 0,
    gpus: float | None = None,
    cache_mb: float = DEFAULT_CACHE_MB,
    threads: int = 1,
) -> Iterator[str]:
    """Run a pool of servers on the current Ray cluster, and yield its name.

    `cpus` and `gpus` are reserved for each. Runners idle while their server works, so by default it
    borrows their cores, and the servers share whatever GPUs are free.
    """
    if not ray.is_initialized():
        raise UserError("Ray is not running. Enter simultrans.cluster.session.ray_session() first.")
    name = name or f"nmt-{uuid.uuid4().hex[:12]}"
    folder = Path(model)
    if is_served(model):
        gpus = 0
    elif gpus is None:
        gpus = gpu_share(servers, ray.available_resources().get("GPU", 0))
    # In a list, so that the actor fetches it; held here, so that a restarted one can too.
    files = []
    if not is_served(model) and (folder.is_dir() or len(ray.nodes()) > 1):
        files = [ray.put(model_files(model))]
    label = folder.resolve().name if folder.is_dir() else str(model)
    options = {"pair": pair, "prompt": prompt, "precision": precision, "cache_mb": cache_mb}
    origin = str(folder.resolve()) if folder.is_dir() else "" if is_served(model) else label
    actors = []
    try:
        for index in range(servers):
            server = ray.remote(NMTServer).options(
                name=f"{name}/{index}",
                namespace=NAMESPACE,
                num_cpus=cpus,
                num_gpus=gpus,
                scheduling_strategy="SPREAD",
                # It keeps no sessions, so a call can simply be made again after a restart.
                max_restarts=-1,
                max_task_retries=_RETRIES,
                max_concurrency=MOST_CALLERS,
            )
            with muted(RESTART_REMARK):
                actors.append(server.remote(label, files, cpus or threads, options, origin))
        yield name
    finally:
        for actor in actors if ray.is_initialized() else ():
            ray.kill(actor)
