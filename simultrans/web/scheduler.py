"""Translating for all rooms. Each round takes every busy translation one short step on, in one
batch, so a room with much to say holds up no other."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from simultrans.errors import UserError
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.session import LiveTranslator
from simultrans.live.translation import Progress, Translation, Word
from simultrans.models.hardware import live_threads, use_threads
from simultrans.nmt.interface import Unavailable

_ENDING_WORDS = 2  # Of a sentence's ending, in one round.
# A translation that is this many words behind yields most rounds to those that are not.
_FLOODED_WORDS, _FLOODED_EVERY = 150, 4

_IDLE_SECONDS, _RETRY_SECONDS = 0.05, 0.5
_KEPT = "What is said is kept, and will be translated when it is back."

Outcome = tuple[bool, str, Unavailable | None]  # As in a report.

log = logging.getLogger(__name__)


class Report(NamedTuple):
    words: list[Word]
    progress: Progress
    busy: bool
    failure: str
    away: Unavailable | None = None


@dataclass(eq=False)
class Channel:
    """One room's translation into one language. Only a round takes from its queue."""

    live: LiveTranslator
    translation: Translation
    publish: Callable[[Report], None]
    since: float | None = None  # When the input that it is busy with was accepted.
    queued: int = 0  # The source words that it has been given,
    taken: int = 0  # and those that it has begun on.
    outage: str = ""  # Why it cannot go on, while its translator is away,
    retry_at: float = 0.0  # and when that is asked again.

    @property
    def backlog(self) -> int:
        return max(self.queued - self.taken, len(self.translation.queue))


class Scheduler:
    def __init__(self, free_cores: Callable[[], int]) -> None:
        self._free_cores = free_cores
        self._busy: dict[Channel, None] = {}
        self._woken = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "translating")

    def add(self, channel: Channel, sentences: Sequence[Sentence]) -> None:
        if sentences:
            channel.translation.queue.extend(sentences)
            channel.queued = sentences[-1].first + len(sentences[-1].words)
            channel.since = sentences[0].received if channel.since is None else channel.since
            self._busy[channel] = None
            self._woken.set()

    def remove(self, channel: Channel) -> None:
        self._busy.pop(channel, None)
        channel.since = None

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in count():
            while not self._busy:
                self._woken.clear()
                await self._woken.wait()
            if not (ready := [c for c in self._busy if c.retry_at <= loop.time()]):
                await asyncio.sleep(_IDLE_SECONDS)
                continue
            current = [channel for channel in ready if channel.backlog < _FLOODED_WORDS]
            channels = current if current and number % _FLOODED_EVERY else ready
            reports = await loop.run_in_executor(self._thread, _round, channels, self._free_cores())
            for channel, report in zip(channels, reports, strict=True):
                if channel not in self._busy:  # Its room has been abandoned.
                    continue
                if sentence := channel.translation.sentence:
                    channel.since = sentence.received
                    channel.taken = sentence.first + len(sentence.words)
                if not (report.busy or channel.translation.queue):
                    self.remove(channel)
                channel.outage = f"{report.away} {_KEPT}" if report.away else ""
                if report.away:
                    channel.retry_at = loop.time() + (report.away.retry_after or _RETRY_SECONDS)
                channel.publish(report)


def _round(channels: Sequence[Channel], cores: int) -> list[Report]:
    outcomes: dict[Channel, Outcome] = {}
    for live in dict.fromkeys(channel.live for channel in channels):
        own = [channel for channel in channels if channel.live is live]
        use_threads(cores)
        # A batch is worth more threads even where one stream is not.
        with live_threads(live.dim) if len(own) == 1 else nullcontext():
            outcomes.update(_step(live, own))
    return [
        Report(channel.translation.take_words(), channel.translation.progress, *outcomes[channel])
        for channel in channels
    ]


def _step(live: LiveTranslator, channels: Sequence[Channel]) -> Iterable[tuple[Channel, Outcome]]:
    """Whether each is still busy, and what went wrong."""
    try:
        busy = live.step([channel.translation for channel in channels], _ENDING_WORDS)
        return [(channel, (channel.translation in busy, "", None)) for channel in channels]
    except Unavailable as away:
        return [(channel, (True, "", away)) for channel in channels]
    except Exception as error:
        if len(channels) > 1:  # Alone, only the one at fault fails.
            return [outcome for channel in channels for outcome in _step(live, [channel])]
        if not isinstance(error, UserError):
            log.warning("A sentence could not be translated.", exc_info=error)
        channels[0].translation.give_up()
        reason = error if isinstance(error, UserError) else "The server's log has the cause."
        told = f"A sentence could not be translated, and is shown as it was said. {reason}"
        return [(channels[0], (True, told, None))]
