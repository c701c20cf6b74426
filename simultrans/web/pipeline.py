"""A room's pipeline: it takes what the speaker says to the threads, and their words to the room."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

from simultrans.errors import UserError
from simultrans.live.session import check_input
from simultrans.live.stream import Input, Stream
from simultrans.live.text.glossary import Glossary
from simultrans.web.metrics import Metrics
from simultrans.web.room import Room
from simultrans.web.scheduler import Channel, Job, Scheduler

if TYPE_CHECKING:
    from simultrans.live.speech.whisper import Whisper
    from simultrans.web.recognition import Recognition

BEHIND_SECONDS = 3.0  # Past this delay the speaker is told.
# Past these, no more is read from the speaker until there is room.
_MOST_JOBS, _MOST_AUDIO_SECONDS = 200, 60


class Pipeline:
    def __init__(
        self,
        room: Room,
        scheduler: Scheduler,
        whisper: "Whisper | None",
        hearing: Executor,
        metrics: Metrics,
    ) -> None:
        self.room, self._scheduler, self._metrics = room, scheduler, metrics
        self._whisper, self._hearing = whisper, hearing
        self._loop = asyncio.get_running_loop()
        self.errors: deque[str] = deque(maxlen=8)  # For the speaker.
        self._failed = self.errors.append
        self._channels = {
            language: Channel(
                live,
                room.transcripts[language].next_line,
                partial(self._soon, self._commit, language),
                self._failed,
            )
            for language, live in scheduler.lives.items()
        }
        self._first = next(iter(self._channels.values()))
        self._recognition: Recognition | None = None
        self._unended_since: float | None = None  # When text last came that a silence may end.
        self.turn = asyncio.Lock()  # Held by the speaker's connection.
        self.dismiss: Callable[[], object] = lambda: None  # Ends that connection.
        self._use_lag()
        self._use_glossary()

    def say(self, text: str, end: bool, final: bool | None) -> None:
        if self._recognition:
            raise UserError("Audio is being sent. Pause it before you send text.")
        arrival = Input(text, self.room.now(), end, final)
        check_input(arrival, self._first.live.source_unit)
        self.room.set_state("live")
        self._unended_since = time.monotonic()
        self._submit(arrival)

    def notice_silence(self) -> None:
        silence, since = self._first.live.silence, self._unended_since
        if since is not None and 0 < silence < time.monotonic() - since:
            self._unended_since = None
            self._submit(Input("", self.room.now(), end=True))

    async def start_audio(self, rate: int) -> None:
        if self._whisper is None:
            raise UserError("This server takes no audio. Start it with --asr openai/whisper-base.")
        from simultrans.web.recognition import Recognition

        await self.settle()
        began = self.room.now()

        def heard(arrival: Input, since: float) -> None:
            self._submit(arrival._replace(time=began + (arrival.time or 0)), since)

        unit = self._first.live.source_unit
        self._recognition = Recognition(
            self._whisper, unit, rate, self._hearing, heard, self._failed
        )
        self.room.set_state("live")

    def hear(self, samples: bytes) -> None:
        if self._recognition is None:
            raise UserError('Send {"type": "audio", "rate": 16000} before any samples.')
        if len(samples) % 2:
            raise UserError("Audio must be whole 16-bit samples, and this has an odd byte.")
        if samples:
            self._recognition.add(samples)

    async def settle(self) -> None:
        """End the sentence, and return once all that was said is in the transcripts."""
        ear, self._recognition, self._unended_since = self._recognition, None, None
        if ear:
            recognised = asyncio.Event()
            ear.finish(lambda: self._tell(recognised))
            await recognised.wait()
        self._submit(Input("", end=True))
        translated = [asyncio.Event() for _ in self._channels]
        for channel, event in zip(self._channels.values(), translated, strict=True):
            self._scheduler.submit(channel, Job(partial(self._tell, event), time.monotonic()))
        for event in translated:
            await event.wait()

    def _soon(self, call: Callable[..., None], *arguments: Any) -> None:
        """From another thread."""
        self._loop.call_soon_threadsafe(call, *arguments)

    def _tell(self, event: asyncio.Event, _: Stream | None = None) -> None:
        self._soon(event.set)

    def set_lag(self, lag: float) -> None:
        if self._first.live.lag is None:
            raise UserError("This server's policy takes no lag. Start it with --policy auto.")
        self.room.record({"lag": lag})
        self._use_lag()

    def set_glossary(self, terms: Mapping[str, Mapping[str, str]]) -> None:
        self.room.record({"glossary": terms})
        self._use_glossary()

    def _use_lag(self) -> None:
        lag = self.room.lag

        def use(stream: Stream) -> None:
            stream.wanted_lag = lag

        for channel in self._channels.values():
            self._scheduler.submit(channel, Job(use, time.monotonic()))

    def _use_glossary(self) -> None:
        def use(terms: Mapping[str, str], stream: Stream) -> None:
            unit = stream.reading.info.source_unit
            stream.use_glossary(Glossary.of(terms, (), unit) if terms else None)

        for language, terms in (self.room.glossary or {}).items():
            job = Job(partial(use, terms), time.monotonic())
            self._scheduler.submit(self._channels[language], job)

    def _submit(self, arrival: Input, since: float | None = None) -> None:
        for channel in self._channels.values():
            self._scheduler.submit(channel, Job(arrival, since or time.monotonic()))

    def _commit(
        self, language: str, line: int, words: list[str], source: str, since: float
    ) -> None:
        now = round(self.room.now(), 3)
        timed = [(word, now) for word in words]
        self.room.record({"language": language, "line": line, "words": timed, "source": source})
        self._metrics.words.labels(language).inc(len(words))
        self._metrics.delay.observe(time.monotonic() - since)

    @property
    def delay(self) -> float:
        """Seconds by which the server is behind the speaker."""
        translating = max(channel.delay for channel in self._channels.values())
        return translating + (self._recognition.backlog if self._recognition else 0)

    @property
    def full(self) -> bool:
        jobs = max(len(channel.jobs) for channel in self._channels.values())
        return jobs > _MOST_JOBS or bool(
            self._recognition and self._recognition.backlog > _MOST_AUDIO_SECONDS
        )

    def status(self) -> dict[str, Any]:
        room, delay = self.room, self.delay
        return {
            "type": "status",
            "state": room.state,
            "heard": self._first.heard,
            "lag": max(self._first.lag, 0),
            "wanted_lag": room.lag or self._first.live.lag,
            "delay": round(delay, 1),
            "behind": delay > BEHIND_SECONDS,
            "listeners": room.listeners,
            "terms": None if room.glossary is None else max(map(len, room.glossary.values())),
            "unsaved": room.unsaved,
        }
