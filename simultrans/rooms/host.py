"""All the rooms of one server, open and closed, and the folder that keeps them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.files import atomic
from simultrans.printing import printable
from simultrans.process import release_threads
from simultrans.rooms import events
from simultrans.rooms.commands import new_room_id
from simultrans.rooms.folder import stored_rooms
from simultrans.rooms.hosted import HostedRoom
from simultrans.rooms.models import Models
from simultrans.rooms.room import Refusal, Room
from simultrans.rooms.state import RoomState
from simultrans.rooms.store import Store
from simultrans.rooms.tasks import Supervised

_PATIENCE_SECONDS = 10  # With the rooms, as the server starts and stops.

log = logging.getLogger(__name__)


class Host:
    def __init__(self, models: Models, most_rooms: int, folder: Path | None) -> None:
        self.models = models
        self._most = most_rooms
        self._folder = folder
        self._workers: list[Supervised] | None = None  # While it runs.
        self.rooms: list[HostedRoom] = []
        for state, store in stored_rooms(folder) if folder else ():
            self._check(self._add(state, store))
        metrics = models.metrics
        metrics.rooms.set_function(lambda: len(self.open))
        metrics.listeners.set_function(lambda: self.listeners)
        metrics.behind.set_function(
            lambda: max((each.pipeline.delay for each in self.open), default=0)
        )

    def _add(self, state: RoomState, store: Store) -> HostedRoom:
        room = Room(state, store, self._folder, lambda: self.models.busy)
        self.rooms.append(hosted := HostedRoom(room, self.models))
        if self._workers is not None:
            hosted.start()
        return hosted

    def _check(self, hosted: HostedRoom) -> None:
        state = hosted.state
        if state.closed:
            return
        if not hosted.fits:
            each = product(state.opened.sources, state.opened.targets)
            pairs = " ".join(f"--pair {a}:{b}" for a, b in each if a != b) or "no --model"
            raise UserError(
                f"{self._folder} holds an open room with other languages. Give {pairs} to go on "
                "with it, or choose another --out."
            )
        if hosted.pipeline.waiting_seconds and not self.models.hears:
            raise UserError(
                f"{self._folder} holds speech that is still to be recognised. Give --asr."
            )

    @property
    def open(self) -> list[HostedRoom]:
        return [each for each in self.rooms if not each.state.closed]

    @property
    def listeners(self) -> int:
        return sum(each.room.audience["listeners"] for each in self.rooms)

    @property
    def problems(self) -> list[str]:
        workers = (*(self._workers or ()), *self.models.scheduler.workers)
        found = [each.problem for each in workers] + [each.problems for each in self.rooms]
        return list(filter(None, found))

    @asynccontextmanager
    async def running(self, _: object = None) -> AsyncIterator[None]:
        await self.start()
        try:
            yield
        finally:
            await self.stop()

    async def start(self) -> None:
        release_threads()  # Those that loaded the models.
        self._workers = [worker.start() for worker in self.models.scheduler.workers]
        for hosted in self.rooms:
            hosted.start()
        await self._wait_for(lambda room: room.pipeline.ready)

    async def stop(self) -> None:
        await self._finish_backlog()
        for task in self._workers or ():
            task.cancel()
        await asyncio.gather(*(hosted.stop() for hosted in self.rooms))

    async def _wait_for(self, condition: Callable[[HostedRoom], bool]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for hosted in self.open:
                    await hosted.room.changed.until(partial(condition, hosted))

    async def _finish_backlog(self) -> None:
        await self._wait_for(lambda room: room.pipeline.idle and not room.finishing)
        if left := sum(not each.pipeline.idle for each in self.open):
            fate = "The same command goes on with it" if self._folder else "It is lost"
            log.warning(f"Stopping with a backlog in {left} of the rooms. {fate}.")

    def open_room(self, name: str = "") -> HostedRoom:
        if len(self.open) >= self._most:
            raise Refusal("too_many_rooms", f"{self._most} rooms are open (max_rooms). End one.")
        models = self.models
        id = new_room_id()
        now = time.time()
        gaps = {tag: units.gap(models.unit(tag)) for tag in (*models.sources, *models.targets)}
        opened = events.Opened(self.free_name(name), now, now, models.sources, models.targets, gaps)
        first = [opened, events.TalkBegan(1, now)]
        store = Store(self._folder / "rooms" / f"{id}.sqlite" if self._folder else None)
        if store.path:
            with atomic(store.path) as scratch:
                Store(scratch).create(first)
        else:
            store.create(first)
        return self._add(store.load(id), store)

    @staticmethod
    def clean_name(name: str) -> str:
        return units.clean(printable(name))

    def free_name(self, name: str, own: HostedRoom | None = None) -> str:
        name = self.clean_name(name)
        others = (each.state.name for each in self.open if each is not own)
        if name and name.casefold() in map(str.casefold, others):
            raise Refusal("name_taken", "An open room has that name already. Give another.")
        return name

    def find(self, id: str) -> HostedRoom | None:
        """Also by an id that a renewed link has replaced."""
        return next((each for each in self.rooms if id in each.state.ids), None)
