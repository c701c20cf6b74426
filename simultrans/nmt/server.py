"""NMT servers: named Ray actors that hold the model and answer a batch of envs per call."""

import gc
import itertools
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import ray
import torch

from simultrans.errors import UserError
from simultrans.files import is_served
from simultrans.models.hardware import best_device
from simultrans.models.int8 import has_int8
from simultrans.nmt.codec import Alphabet
from simultrans.nmt.folder import model_files
from simultrans.nmt.interface import SERVER_TIMEOUT, Answer, PlacedTranslator, Request
from simultrans.nmt.loading import Model
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.translator import DEFAULT_CACHE_MB
from simultrans.process import tune_memory
from simultrans.progress import muted

T = TypeVar("T")

NAMESPACE = "simultrans"
_RETRIES = 3
# Ray's core prints this as an error for any restartable actor that is given an object reference,
# RLlib's own included, in case its owner lets go of it. Neither we nor RLlib do.
RESTART_REMARK = "has constructor arguments in the object store"


class NMTServer:
    def __init__(
        self,
        model: str,
        files: list[ray.ObjectRef],
        threads: int,
        options: dict[str, Any],
    ) -> None:
        """`files` holds the model's folder, which this node may lack, or is empty. `options` are
        those of `load_translator`."""
        tune_memory()
        torch.set_num_threads(threads)
        # Ray hides no GPU from an actor that has asked for none.
        device = best_device() if ray.get_gpu_ids() else torch.device("cpu")
        precision = options["precision"]
        with ray.get(files[0]).unpacked() if files else nullcontext(model) as source:
            opened, own = (
                Model(source, options["pair"], options["prompt"]),
                Path(source, "model.json"),
            )
            # A policy learns as well from our own models in eight bits.
            if precision == "auto" and own.is_file() and device.type == "cpu" and has_int8():
                precision = "int8"
            self._translator = opened.translator(precision, True, device, options["cache_mb"])
        self._device = device.type if precision != "int8" else "cpu"
        gc.freeze()  # Or each full collection walks all of torch's objects.
        self._info = self._translator.info
        if files and self._translator.pretrained:  # It would be named after the scratch folder.
            self._info = replace(self._info, name=model)
        self._calls, self._busy, self._tickets = 0, 0.0, itertools.count()

    def join(self, spread: bool) -> tuple[ModelInfo, int]:
        """The model, and a number by which a client picks its server of the pool."""
        return self._info, next(self._tickets) if spread else 0

    def run(self, function: Callable[[PlacedTranslator], Any]) -> Any:
        return function(self._translator)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        started = time.process_time()
        answers = self._translator.answer(requests)
        self._calls, self._busy = self._calls + 1, self._busy + time.process_time() - started
        return answers

    def statistics(self) -> dict[str, Any]:
        return {
            "calls": self._calls,
            "cpu_seconds": self._busy,
            "computed_steps": getattr(self._translator, "computed", 0),
            "device": self._device,
            "precision": self._translator.precision,
        }


class RemoteTranslator:
    """A pool's client. It is found by name, as a handle in a config would spoil checkpoints."""

    def __init__(self, name: str, timeout: float = SERVER_TIMEOUT, spread: bool = False) -> None:
        """Clients that `spread` take the servers in turn. Each stays with its own, whose caches
        hold its sentences, for as long as that one answers."""
        self.name, self.timeout, self._own = name, timeout, 0
        named = ray.util.list_named_actors(all_namespaces=True) if ray.is_initialized() else []
        members = sorted(a["name"] for a in named if a["name"].rpartition("/")[0] == name)
        self.actors = []
        for member in members:
            with suppress(ValueError):  # It has died since it was listed.
                self.actors.append(ray.get_actor(member, NAMESPACE))
        if not self.actors:
            raise UserError(
                f"No NMT server named '{name}' is running. If it has died, run the command again "
                f"to resume. To start one, use simultrans.nmt.server.serve(model, name='{name}')."
            )
        self.info: ModelInfo
        self.info, ticket = self._call("join", spread)
        self._own = ticket % len(self.actors)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return self._call("answer", requests) if requests else []

    def run(self, function: Callable[[PlacedTranslator], T]) -> T:
        """In the server, for work that asks the translator many questions."""
        return self._call("run", function)

    @cached_property
    def alphabet(self) -> Alphabet:
        return self.run(attrgetter("alphabet"))

    @cached_property
    def precision(self) -> str:
        return self.run(attrgetter("precision"))

    @cached_property
    def pretrained(self) -> bool:
        return self.run(attrgetter("pretrained"))

    def _call(self, method: str, argument: Any) -> Any:
        """Ray restarts a dead server and repeats the call. Failing that, the next one is tried."""
        for _ in self.actors:
            call = getattr(self.actors[self._own], method).remote(argument)
            try:
                return ray.get(call, timeout=self.timeout)
            except ray.exceptions.GetTimeoutError:
                reason = f"has not answered for {self.timeout:g} s (server_timeout)"
            except ray.exceptions.RayActorError as error:
                reason = f"is dead ({str(error).strip().splitlines()[-1]})"
            self._own = (self._own + 1) % len(self.actors)
        raise UserError(
            f"The NMT server '{self.name}' {reason}. Check that the cluster has the memory and the "
            "resources for it, and run the command again to resume."
        )


def gpu_share(servers: int, gpus: float) -> float:
    """The largest share that lets `servers` fit on `gpus`. A server cannot span two."""
    return int(1000 / -(-servers // int(gpus))) / 1000 if gpus >= 1 else 0.0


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
    name, folder = name or f"nmt-{uuid.uuid4().hex[:12]}", Path(model)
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
            )
            with muted(RESTART_REMARK):
                actors.append(server.remote(label, files, cpus or threads, options))
        yield name
    finally:
        for actor in actors if ray.is_initialized() else ():
            ray.kill(actor)
