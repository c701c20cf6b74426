"""Tasks that cannot fail unseen, and long work that leaves room for live words."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
_SHOWN_SECONDS = 30.0  # For which a failure is shown.
_SLICE_SECONDS = 0.003
_YIELDED_SECONDS = 0.03  # After each slice, while live words are being worked on.

log = logging.getLogger(__name__)


class Supervised:
    """Runs `work` until it returns. After a failure, which is logged, it starts again."""

    def __init__(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        self._name = name
        self._work = work
        self._failed_at = -_SHOWN_SECONDS
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                return await self._work()
            except Exception:
                log.exception(f"{self._name} failed, and starts again.")
                pause = min(2 * pause, _LONGEST_PAUSE) if self.problem else _FIRST_PAUSE
                self._failed_at = time.monotonic()
                await asyncio.sleep(pause)

    @property
    def problem(self) -> str:
        if time.monotonic() > self._failed_at + _SHOWN_SECONDS:
            return ""
        return f"{self._name} failed, and was started again. The server's log has the cause."

    def cancel(self) -> None:
        self._task.cancel()


class Signal:
    """Wakes all who are waiting."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def send(self) -> None:
        self._event.set()
        self._event.clear()

    async def wait(self) -> None:
        await self._event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()


async def in_slices(work: Iterable[T], busy: Callable[[], bool]) -> list[T]:
    """Collect what a generator of short steps yields. A thread would not do: while it held
    Python's lock, each of a translator's thousands of operations would have to wait for that."""
    results = []
    began = time.monotonic()
    for result in work:
        results.append(result)
        if time.monotonic() > began + _SLICE_SECONDS:
            await asyncio.sleep(_YIELDED_SECONDS if busy() else 0)
            began = time.monotonic()
    return results
