"""One thread that owns a translator, and answers all who are waiting in one batch."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import torch

from simultrans.nmt.interface import Request, Translator

# A GPU takes about as long for any batch, so it pays to wait for callers who are a little late.
# This is the most that it waits, as a share of the last batch's time.
GPU_PATIENCE = 0.25


class _Call(NamedTuple):
    work: Sequence[Request] | Callable[[Any], Any]
    result: Future


class Batcher:
    def __init__(self, translator: Translator, threads: int = 1, patience: float = 0.0) -> None:
        self.calls = 0
        self.batches = 0
        self.cpu_seconds = 0.0
        self._translator = translator
        self._patience = patience
        self._waiting: SimpleQueue[_Call] = SimpleQueue()
        threading.Thread(target=self._serve, args=(threads,), daemon=True).start()

    def ask(self, work: Sequence[Request] | Callable[[Any], Any]) -> Any:
        """The requests' answers, or what the function makes of the translator."""
        self._waiting.put(call := _Call(work, Future()))
        return call.result.result()

    def _serve(self, threads: int) -> None:
        torch.set_num_threads(threads)
        callers = 0
        seconds = 0.0
        while True:
            calls = self._gather(callers, self._patience * seconds)
            asking = [call for call in calls if not callable(call.work)]
            self.calls += len(asking)
            started = time.monotonic()
            self._reply(asking)
            seconds = time.monotonic() - started
            callers = len(asking) + self._waiting.qsize()
            for work, result in calls:
                try:
                    if callable(work):
                        result.set_result(work(self._translator))
                except Exception as error:
                    result.set_exception(error)

    def _gather(self, expected: int, seconds: float) -> list[_Call]:
        calls = [self._waiting.get()]
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while True:
                wait = deadline - time.monotonic() if len(calls) < expected else 0
                calls.append(self._waiting.get(timeout=max(wait, 0)))
        return calls

    def _reply(self, calls: Sequence[_Call]) -> None:
        if not calls:
            return
        parts: list[Any] = [call.work for call in calls]
        started = time.process_time()
        try:
            answers = iter(self._translator.answer([request for part in parts for request in part]))
        except Exception as error:
            if len(calls) == 1:
                return calls[0].result.set_exception(error)
            for call in calls:  # So that one caller's fault is not another's.
                self._reply([call])
            return
        self.batches += 1
        self.cpu_seconds += time.process_time() - started
        for call, part in zip(calls, parts, strict=True):
            call.result.set_result(list(islice(answers, len(part))))
