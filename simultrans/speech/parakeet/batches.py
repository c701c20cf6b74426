"""Speakers who would otherwise wait for the network go through it together."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Condition

from simultrans.models.parakeet import Past, Window


class Batches:
    """Nobody waits for company. So many batches run `at_once`, in their callers' own threads, and
    the next one takes everyone who has come meanwhile."""

    def __init__(
        self, encode: Callable[[Sequence[Window]], list[list[Past]]], at_once: int
    ) -> None:
        self._encode = encode
        self._free = at_once
        self._waiting: dict[Future[list[Past]], Window] = {}
        self._changed = Condition()

    def encode(self, window: Window) -> list[Past]:
        own: Future[list[Past]] = Future()
        batch = {}
        with self._changed:
            self._waiting[own] = window
            self._changed.wait_for(lambda: self._free or own not in self._waiting)
            if own in self._waiting:
                batch, self._waiting = self._waiting, {}
                self._free -= 1
                self._changed.notify_all()
        if batch:
            self._run(batch)
        return own.result()

    def _run(self, batch: dict[Future[list[Past]], Window]) -> None:
        try:
            for future, pasts in zip(batch, self._encode(list(batch.values())), strict=True):
                future.set_result(pasts)
        except BaseException as error:
            for future in batch:
                future.set_exception(error)
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()
