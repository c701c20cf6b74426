"""The same application on Ray Serve: one replica holds the rooms, and any number translate.

serve run simultrans.web.ray_serve:build model=google-t5/t5-small pair=en-de replicas=2
"""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from starlette.applications import Starlette

from simultrans import config
from simultrans.errors import UserError, require_extra
from simultrans.models.hardware import best_device
from simultrans.nmt.interface import SERVER_TIMEOUT, Answer, Request, Unavailable
from simultrans.process import tune_memory
from simultrans.rooms.folder import hold
from simultrans.web.access import SECRET_VARIABLE, checked_url, find_secret
from simultrans.web.app import application
from simultrans.web.directions import load_directions
from simultrans.web.service import Service
from simultrans.web.settings import DeploymentSettings

require_extra("ray-serve", "Ray Serve", "fastapi")

import ray  # noqa: E402
from ray import serve  # noqa: E402
from ray.serve.exceptions import RayServeException  # noqa: E402


def _device() -> torch.device:
    """Ray hides no GPU from an actor that has asked for none."""
    return best_device() if ray.get_gpu_ids() else torch.device("cpu")


class TranslatorReplica:
    """It holds caches and no sessions, so any replica can answer any request."""

    def __init__(self, settings: DeploymentSettings) -> None:
        tune_memory()
        torch.set_num_threads(max(int(settings.replica_cpus), 1))
        self._translators = load_directions(
            settings.directions, settings.precision, settings.cache_mb, _device()
        )

    async def describe(self) -> list[tuple[Any, ...]]:
        return [(t.info, t.alphabet, t.precision, t.pretrained) for t in self._translators]

    async def answer(self, index: int, requests: Sequence[Request]) -> list[Answer]:
        return self._translators[index].answer(requests)


class ReplicatedTranslator:
    """When a replica dies with a question, its room asks again, of whichever Serve picks."""

    def __init__(self, handle: Any, index: int, described: tuple[Any, ...]) -> None:
        self._handle = handle
        self._index = index
        self.info, self.alphabet, self.precision, self.pretrained = described

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        if not requests:
            return []
        try:
            asked = self._handle.answer.remote(self._index, requests)
            return asked.result(timeout_s=SERVER_TIMEOUT)
        except (ray.exceptions.RayActorError, RayServeException, TimeoutError):
            raise Unavailable("No translator replica answers.") from None


@serve.ingress()
class RoomsReplica:
    async def __init__(self, settings: DeploymentSettings, handle: Any) -> None:  # type: ignore[misc]
        described = await handle.describe.remote()
        translators = [ReplicatedTranslator(handle, *each) for each in enumerate(described)]
        self._url = checked_url(settings.url)
        self._lock = ExitStack()
        out = settings.out
        if out:
            self._lock.enter_context(hold(out))
        self._service = await asyncio.to_thread(
            Service, translators, settings, settings, find_secret(None), out, _device()
        )

    def __serve_build_asgi_app__(self) -> Starlette:
        return application(self._service, self._url)


def build(arguments: Mapping[str, Any]) -> Any:
    """An application builder, for `serve run`, `serve deploy` and KubeRay's RayService."""
    settings = config.build(DeploymentSettings, arguments)
    checked_url(settings.url)
    if SECRET_VARIABLE not in os.environ:
        raise UserError(f"Set {SECRET_VARIABLE}, with which you will open rooms.")
    translators = serve.deployment(TranslatorReplica).options(
        num_replicas=settings.replicas,
        ray_actor_options={"num_cpus": settings.replica_cpus, "num_gpus": settings.replica_gpus},
    )
    rooms = serve.deployment(RoomsReplica).options(
        max_ongoing_requests=2 * (settings.max_listeners + settings.max_rooms),
        ray_actor_options={
            "num_cpus": 0,
            "num_gpus": settings.room_gpus,
            "runtime_env": {"env_vars": {SECRET_VARIABLE: find_secret(None)}},
        },
    )
    return rooms.bind(settings, translators.bind(settings))
