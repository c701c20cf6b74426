"""Translating for all rooms. Each round takes every busy translation one short step on, in one
batch, so a room with much to say holds up no other."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any, TypeVar, cast

from simultrans.errors import UserError
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.session import LiveTranslator
from simultrans.live.translation import Translation
from simultrans.models.hardware import live_threads, use_threads
from simultrans.nmt.interface import Unavailable
from simultrans.web.channel import Channel, Report, Stretch

_ENDING_WORDS = 2  # Of a sentence's ending, in one round.
# A translation that is this many words behind yields so many rounds in a row to those that are not.
_FLOODED_WORDS = 150
_YIELDED_ROUNDS = 5

_IDLE_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_KEPT = "What is said is kept, and will be translated when it is back."

Outcome = tuple[bool, str, Unavailable | None]  # As in a report.
Job = tuple[Stretch, bool]  # And whether anyone wants its draft.
T = TypeVar("T")
_DONE: Outcome = False, "", None

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, free_cores: Callable[[], int]) -> None:
        self._free_cores = free_cores
        self._busy: dict[Channel, None] = {}
        self._woken = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "translating")

    def add(self, channel: Channel, sentences: Sequence[Sentence]) -> None:
        if sentences:
            channel.add(sentences)
            self._busy[channel] = None
            self._woken.set()

    def remove(self, channel: Channel) -> None:
        self._busy.pop(channel, None)
        channel.since = None

    async def in_turn(self, work: Callable[..., T], *arguments: object) -> T:
        """On the one thread that may use the translators."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        passed_over = 0  # The rounds in a row that the flooded have sat out.
        while True:
            while not self._busy:
                self._woken.clear()
                await self._woken.wait()
            if not (ready := [c for c in self._busy if c.retry_at <= loop.time()]):
                await asyncio.sleep(_IDLE_SECONDS)
                continue
            current = [channel for channel in ready if channel.backlog < _FLOODED_WORDS]
            channels = current if current and passed_over < _YIELDED_ROUNDS else ready
            passed_over = 0 if len(channels) == len(ready) else passed_over + 1
            jobs = [(channel.stretches[0], channel.wants_draft()) for channel in channels]
            reports = await self.in_turn(_round, jobs, self._free_cores())
            for channel, report in zip(channels, reports, strict=True):
                if channel not in self._busy:  # Its room has been abandoned.
                    continue
                if not channel.goes_on(report.busy):
                    self.remove(channel)
                channel.outage = f"{report.away} {_KEPT}" if report.away else ""
                if report.away:
                    channel.retry_at = loop.time() + (report.away.retry_after or _RETRY_SECONDS)
                channel.publish(report)


def _round(jobs: Sequence[Job], cores: int) -> list[Report]:
    outcomes: dict[Any, Outcome] = {}
    drafts: dict[object, str] = {}
    for live in filter(None, dict.fromkeys(stretch.live for stretch, _ in jobs)):
        own = {cast(Translation, s.translation): wanted for s, wanted in jobs if s.live is live}
        use_threads(cores)
        # A batch is worth more threads even where one stream is not.
        with live_threads(live.dim) if len(own) == 1 else nullcontext():
            outcomes.update(_step(live, list(own)))
            resting = [each for each in own if own[each] and not outcomes[each][0]]
            with suppress(UserError):  # The words themselves will meet that, and tell of it.
                drafts.update(zip(resting, live.drafts(resting), strict=True))
    return [
        Report(
            stretch, each.take_words(), each.progress, *outcomes.get(each, _DONE), drafts.get(each)
        )
        for stretch, each in ((stretch, stretch.translation) for stretch, _ in jobs)
    ]


def _step(live: LiveTranslator, own: Sequence[Translation]) -> dict[Translation, Outcome]:
    """Whether each is still busy, and what went wrong."""
    try:
        busy = live.step(own, _ENDING_WORDS)
        return {each: (each in busy, "", None) for each in own}
    except Unavailable as away:
        return dict.fromkeys(own, (True, "", away))
    except Exception as error:
        if len(own) > 1:  # Alone, only the one at fault fails.
            return {each: _step(live, [each])[each] for each in own}
        if not isinstance(error, UserError):
            log.warning("A sentence could not be translated.", exc_info=error)
        own[0].give_up()
        reason = error if isinstance(error, UserError) else "The server's log has the cause."
        told = f"A sentence could not be translated, and is shown as it was said. {reason}"
        return {own[0]: (True, told, None)}
