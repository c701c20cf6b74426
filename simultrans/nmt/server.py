"""The NMT server: a named Ray actor that holds the model and answers a batch of envs per call."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import ray
import torch

from simultrans.errors import UserError
from simultrans.nmt.interface import Answer, Request
from simultrans.nmt.loading import load_translator
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.translator import DEFAULT_CACHE_MB
from simultrans.process import tune_memory
from simultrans.progress import muted

NAMESPACE = "simultrans"
_RESTARTS = 3
# Ray's core prints this as an error for any restartable actor that is given an object reference,
# RLlib's own included, in case its owner lets go of it. Neither we nor RLlib do.
RESTART_REMARK = "has constructor arguments in the object store"


class NMTServer:
    def __init__(
        self, model: str | list[ray.ObjectRef], pair: str | None, cache_mb: float, threads: int
    ) -> None:
        """`model` is a Hugging Face name, or a folder's files, which this node may lack."""
        tune_memory()
        torch.set_num_threads(threads)
        with tempfile.TemporaryDirectory() as folder:
            if isinstance(model, list):
                for name, content in ray.get(model[0]).items():
                    Path(folder, name).write_bytes(content)
            self._translator = load_translator(
                folder if isinstance(model, list) else model, pair, cache_mb
            )
        self._calls = 0

    def info(self) -> ModelInfo:
        return self._translator.info

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        self._calls += 1
        return self._translator.answer(requests)

    def statistics(self) -> dict[str, int | str]:
        return {
            "calls": self._calls,
            "computed_steps": self._translator.computed,
            "device": self._translator.model.network.device.type,
        }


class RemoteTranslator:
    """A server's client. It is found by name, as a handle in a config would spoil checkpoints."""

    def __init__(self, name: str) -> None:
        try:
            if not ray.is_initialized():
                raise ValueError(name)
            self.actor = ray.get_actor(name, NAMESPACE)
        except ValueError:
            raise UserError(
                f"No NMT server named '{name}' is running. "
                f"Start one with simultrans.nmt.server.serve(model, name='{name}')."
            ) from None
        self.info: ModelInfo = ray.get(self.actor.info.remote())

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return ray.get(self.actor.answer.remote(requests)) if requests else []


@contextmanager
def serve(
    model: str | Path,
    pair: str | None = None,
    *,
    name: str | None = None,
    cache_mb: float = DEFAULT_CACHE_MB,
    threads: int = 1,
) -> Iterator[str]:
    """Run a server on the current Ray cluster, on a GPU if one is free, and yield its name."""
    if not ray.is_initialized():
        raise UserError("Ray is not running. Enter simultrans.cluster.session.ray_session() first.")
    name = name or f"nmt-{uuid.uuid4().hex[:12]}"
    folder = Path(model)
    source: str | list[ray.ObjectRef] = str(model)
    if folder.is_dir():
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        # Wrapped, so that the actor fetches it; held here, so that a restarted one can too.
        source = [ray.put(files)]
    server = ray.remote(NMTServer).options(
        name=name,
        namespace=NAMESPACE,
        # Runners idle while it works, so it borrows their cores and reserves none.
        num_cpus=0,
        num_gpus=1 if ray.available_resources().get("GPU", 0) >= 1 else 0,
        # It keeps no sessions, so a call can simply be made again after a restart.
        max_restarts=_RESTARTS,
        max_task_retries=_RESTARTS,
    )
    with muted(RESTART_REMARK):
        actor = server.remote(source, pair, cache_mb, threads)
    try:
        yield name
    finally:
        if ray.is_initialized():
            ray.kill(actor)
