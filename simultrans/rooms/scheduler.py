"""A worker for each translator, so that one's trouble delays no other. Each of its rounds takes
every busy translation one short step on, in one batch, so a long text holds up no other room."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, cast

from simultrans.errors import UserError
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.session import LiveTranslator
from simultrans.live.translation import Translation
from simultrans.models.hardware import live_threads, use_threads
from simultrans.nmt.interface import Unavailable
from simultrans.nmt.translator import LocalTranslator
from simultrans.rooms.channel import Channel, Report, Stretch
from simultrans.rooms.tasks import Signal, Supervised

_ENDING_WORDS = 2  # Of a sentence's ending, in one round.
# A translation that is this many words behind yields so many rounds in a row to those that are not.
_FLOODED_WORDS = 150
_YIELDED_ROUNDS = 5

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 15.0
_STALLED_SECONDS = 10.0  # After so long with no answer, nothing else waits for a translator.
_WILL_NOT_PASS = {
    401: "It needs its key in SIMULTRANS_API_KEY",
    403: "It needs its key in SIMULTRANS_API_KEY",
    404: "It needs to serve that model at that address",
}
_KEPT = "What is said is kept, and will be translated when it is back."

Outcome = tuple[bool, str, Unavailable | None]  # As in a report.
Job = tuple[Stretch, bool]  # And whether anyone wants its draft.
_DONE: Outcome = False, "", None

log = logging.getLogger(__name__)


class Worker:
    """Its thread is the only one that uses its translators."""

    def __init__(self, scheduler: "Scheduler", name: str) -> None:
        self._scheduler = scheduler
        self._name = name
        self._thread = ThreadPoolExecutor(1, "translating")
        self.busy: dict[Channel, None] = {}
        self.woken = Signal()
        self._asked_at: float | None = None  # Of the oldest request that has had no answer.
        self._away: Unavailable | None = None
        self._retry_seconds = _FIRST_RETRY_SECONDS

    def start(self) -> Supervised:
        return Supervised(f"The translator for {self._name}", self._run)

    @property
    def stalled(self) -> bool:
        if self._away and self._away.status in _WILL_NOT_PASS:
            return True
        return self._asked_at is not None and time.monotonic() > self._asked_at + _STALLED_SECONDS

    @property
    def problem(self) -> str:
        if self._away and (remedy := _WILL_NOT_PASS.get(self._away.status)):
            return f"{self._away} That will not pass by itself. {remedy}. {_KEPT}"
        if self._away:
            return f"{self._away} {_KEPT}"
        return f"The translator for {self._name} does not answer. {_KEPT}" if self.stalled else ""

    async def _run(self) -> None:
        passed_over = 0  # The rounds in a row that the flooded have sat out.
        while True:
            if not self.busy:
                self._asked_at = self._away = None
                await self.woken.until(lambda: self.busy)
            live = [channel for channel in self.busy if not channel.in_background]
            current = [channel for channel in live if channel.backlog < _FLOODED_WORDS]
            channels = current if current and passed_over < _YIELDED_ROUNDS else live
            passed_over = 0 if len(channels) == len(live) else passed_over + 1
            await self._round(channels or list(self.busy)[:1])
            if self._away:
                await asyncio.sleep(self._away.retry_after or self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
            else:
                self._asked_at = None
                self._retry_seconds = _FIRST_RETRY_SECONDS

    async def _round(self, channels: Sequence[Channel]) -> None:
        jobs = [(channel.stretches[0], channel.wants_draft()) for channel in channels]
        # A live word that comes meanwhile must wait for this round.
        words = 1 if channels[0].in_background else _ENDING_WORDS
        self._asked_at = self._asked_at or time.monotonic()
        try:
            reports = await asyncio.get_running_loop().run_in_executor(
                self._thread, _round, jobs, words, self._scheduler.cores_for_one()
            )
        except Exception as error:
            for channel in channels:
                self._scheduler.remove(channel)
                channel.broke(error)
            raise
        away = next((report.away for report in reports if report.away), None)
        if away and not self._away:
            log.warning(f"{away} It is asked again until it answers.")
        self._away = away
        for channel, report in zip(channels, reports, strict=True):
            if channel in self.busy:  # Or it has been given up meanwhile.
                del self.busy[channel]
                if channel.goes_on(report.busy):
                    self._scheduler.worker_of(channel).take(channel)
                else:
                    channel.since = None
                channel.publish(report)

    def take(self, channel: Channel) -> None:
        self.busy[channel] = None
        self.woken.send()


class Scheduler:
    def __init__(self, lives: Sequence[LiveTranslator], free_cores: Callable[[], int]) -> None:
        """Pairs that share a model's weights share a worker. One more passes on what is shown as
        it was said."""
        self._free_cores = free_cores
        self._workers: dict[LiveTranslator | None, Worker] = {None: Worker(self, "no pair")}
        shared: dict[int, Worker] = {}
        for live in lives:
            own = live.translator
            key = id(own.model.network if isinstance(own, LocalTranslator) else own)
            self._workers[live] = shared.setdefault(key, Worker(self, live.pair))
        self.workers = [self._workers[None], *shared.values()]

    def worker_of(self, channel: Channel) -> Worker:
        return self._workers[channel.stretches[0].live if channel.stretches else None]

    def cores_for_one(self) -> int:
        return self._free_cores() // max(sum(bool(w.busy) for w in self.workers[1:]), 1)

    @property
    def has_live_work(self) -> bool:
        working = (worker for worker in self.workers if not worker.problem)
        return any(not channel.in_background for worker in working for channel in worker.busy)

    def add(self, channel: Channel, sentences: Sequence[Sentence]) -> None:
        if not sentences:
            return
        resting = channel.since is None
        channel.add(sentences)
        if resting:
            self.worker_of(channel).take(channel)

    def remove(self, channel: Channel) -> None:
        self.worker_of(channel).busy.pop(channel, None)
        channel.since = None


def _round(jobs: Sequence[Job], words: int, cores: int) -> list[Report]:
    outcomes: dict[Any, Outcome] = {}
    drafts: dict[object, str] = {}
    for live in filter(None, dict.fromkeys(stretch.live for stretch, _ in jobs)):
        own = {cast(Translation, s.translation): wanted for s, wanted in jobs if s.live is live}
        use_threads(cores)
        # A batch is worth more threads even where one stream is not.
        with live_threads(live.dim) if len(own) == 1 else nullcontext():
            outcomes.update(_step(live, list(own), words))
            drafts.update(_drafts(live, [e for e in own if own[e] and not outcomes[e][0]]))
    reports = []
    for stretch, _ in jobs:
        each = stretch.translation
        outcome = outcomes.get(each, _DONE)
        reports.append(
            Report(
                stretch, each.take_words(), each.progress, each.sentence, *outcome, drafts.get(each)
            )
        )
    return reports


def _drafts(live: LiveTranslator, resting: Sequence[Translation]) -> dict[object, str]:
    """Captions can do without them. If the translator is at fault, its next word will tell."""
    try:
        return dict(zip(resting, live.drafts(resting), strict=True)) if resting else {}
    except Exception as error:
        if not isinstance(error, UserError):
            log.warning("A draft could not be made.", exc_info=error)
        return {}


def _step(live: LiveTranslator, own: Sequence[Translation], words: int) -> dict[Any, Outcome]:
    """Whether each is still busy, and what went wrong."""
    try:
        busy = live.step(own, words)
        return {each: (each in busy, "", None) for each in own}
    except Unavailable as away:
        return dict.fromkeys(own, (True, "", away))
    except Exception as error:
        if len(own) > 1:  # Alone, only the one at fault fails.
            return {each: _step(live, [each], words)[each] for each in own}
        if not isinstance(error, UserError):
            log.warning("A sentence could not be translated.", exc_info=error)
        own[0].give_up()
        reason = error if isinstance(error, UserError) else "The server's log has the cause."
        told = f"A sentence could not be translated, and is shown as it was said. {reason}"
        return {own[0]: (True, told, None)}
