"""A translator that passes its requests to a pool of NMT servers."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

import ray

from simultrans.errors import UserError
from simultrans.nmt.codec import Alphabet
from simultrans.nmt.interface import SERVER_TIMEOUT, Answer, PlacedTranslator, Request
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.remote.actor import NAMESPACE

T = TypeVar("T")

_KEY_WORDS = 3


def running_pools() -> dict[str, list[str]]:
    """The names of each one's servers."""
    pools: dict[str, list[str]] = {}
    for actor in ray.util.list_named_actors(all_namespaces=True) if ray.is_initialized() else ():
        if actor["namespace"] == NAMESPACE:
            pools.setdefault(actor["name"].rpartition("/")[0], []).append(actor["name"])
    return pools


class RemoteTranslator:
    """A pool's client. It is found by name, as a handle in a config would spoil checkpoints."""

    def __init__(self, name: str, timeout: float = SERVER_TIMEOUT, spread: bool = False) -> None:
        """Clients that `spread` take the servers in turn. Each stays with its own, whose caches
        hold its sentences, for as long as that one answers."""
        self.name = name
        self.timeout = timeout
        self._own = 0
        self.actors = []
        for member in sorted(running_pools().get(name, ())):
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

    def statistics(self) -> dict[str, Any]:
        return self._call("statistics")

    def _call(self, method: str, *arguments: Any) -> Any:
        """Ray restarts a dead server and repeats the call. Failing that, the next one is tried."""
        for _ in self.actors:
            call = getattr(self.actors[self._own], method).remote(*arguments)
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


class WholePool(RemoteTranslator):
    """It shares each batch among all of the servers. A request goes by its first words, so a
    sentence stays with the server that has its earlier steps."""

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        if len(self.actors) == 1:
            return super().answer(requests)
        rows: dict[int, list[int]] = {}
        for row, request in enumerate(requests):
            key = zlib.crc32(ascii(request.source[:_KEY_WORDS]).encode())
            rows.setdefault(key % len(self.actors), []).append(row)
        parts = {server: [requests[row] for row in own] for server, own in rows.items()}
        calls = {server: self.actors[server].answer.remote(part) for server, part in parts.items()}
        answers: dict[int, Answer] = {}
        for server, call in calls.items():
            try:
                found = ray.get(call, timeout=self.timeout)
            except (ray.exceptions.GetTimeoutError, ray.exceptions.RayActorError):
                found = super().answer(parts[server])
            answers.update(zip(rows[server], found, strict=True))
        return [answers[row] for row in range(len(requests))]
