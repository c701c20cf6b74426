"""All that one server holds: its rooms, their pipelines, and the two threads that work for them."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import langcodes
import torch

from simultrans.data.languages import closest_language, language_name, parse_pair, short_tag
from simultrans.data.readers import UnknownColumns
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.text.glossary import Glossary
from simultrans.nmt.interface import PlacedTranslator
from simultrans.web.access import matches, room_key
from simultrans.web.metrics import Metrics
from simultrans.web.pipeline import Pipeline
from simultrans.web.room import Room, Rooms
from simultrans.web.scheduler import Scheduler
from simultrans.web.settings import ServeSettings

if TYPE_CHECKING:
    from simultrans.live.speech.whisper import Whisper

TICK_SECONDS = 0.1
_LAST_WORDS_SECONDS = 10


class Refusal(UserError):
    """`code` is for programs, and `status` is HTTP's."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Service:
    def __init__(
        self,
        translators: Sequence[PlacedTranslator],
        policy: str,
        settings: ServeSettings,
        secret: str,
        asr: str | None = None,
        glossary: Path | None = None,
        out: Path | None = None,
        asr_device: torch.device | None = None,
    ) -> None:
        self.settings, self.secret, self.metrics = settings, secret, Metrics()
        pairs = [tuple(map(short_tag, parse_pair(t.info.pair))) for t in translators]
        self.source = pairs[0][0]
        if len({target for source, target in pairs if source == self.source}) < len(pairs):
            raise UserError("Every --pair must have the same source, and a target of its own.")
        self.lives = {
            target: LiveTranslator(translator, policy, silence=settings.silence)
            for translator, (_, target) in zip(translators, pairs, strict=True)
        }
        self._terms = self.read_glossary(glossary) if glossary else None
        self.whisper: Whisper | None = None
        if asr:
            from simultrans.live.speech import whisper

            self.whisper = whisper.Whisper(asr, self.source, asr_device)
        gaps = {tag: " " * (live.target_unit == "word") for tag, live in self.lives.items()}
        self.rooms = Rooms(self.source, gaps, settings.max_rooms, out)
        self.scheduler = Scheduler(self.lives)
        self._hearing = ThreadPoolExecutor(1, "hearing", _use_threads, (torch.get_num_threads(),))
        self._pipelines: dict[str, Pipeline] = {}
        self.listeners = 0
        self.metrics.rooms.set_function(lambda: len(self.rooms.open))
        self.metrics.listeners.set_function(lambda: self.listeners)
        self.metrics.behind.set_function(
            lambda: max((pipeline.delay for pipeline in self._pipelines.values()), default=0)
        )

    @asynccontextmanager
    async def running(self, _: object = None) -> AsyncIterator[None]:
        self.scheduler.thread.start()
        ticking = asyncio.create_task(self._tick())
        try:
            yield
        finally:
            ticking.cancel()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WORDS_SECONDS):
                    await asyncio.gather(
                        *(pipeline.settle() for pipeline in self._pipelines.values())
                    )
            self._hearing.shutdown(cancel_futures=True)
            self.scheduler.stop()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for pipeline in self._pipelines.values():
                pipeline.notice_silence()

    def open_room(self) -> Room:
        if self.rooms.full:
            most = self.settings.max_rooms
            raise Refusal(429, "too_many_rooms", f"{most} rooms are open (max_rooms). End one.")
        room = self.rooms.create()
        if self._terms:
            room.record({"glossary": self._terms})
        return room

    def room(self, id: str) -> Room:
        if room := self.rooms.get(id):
            return room
        raise Refusal(404, "no_room", "There is no such room. Ask the speaker for the link.")

    def pipeline(self, id: str, key: str) -> Pipeline:
        """For the holder of the room's key, or of the secret."""
        room = self.room(id)
        if not matches(key, room_key(self.secret, id), self.secret):
            raise Refusal(401, "wrong_key", "That is not this room's key. Use the speaker's link.")
        if room.state == "ended":
            raise Refusal(409, "ended", "This room has ended. Open a new one.")
        if id not in self._pipelines:
            self._pipelines[id] = Pipeline(
                room, self.scheduler, self.whisper, self._hearing, self.metrics
            )
        return self._pipelines[id]

    async def end(self, pipeline: Pipeline) -> None:
        await pipeline.settle()
        self.rooms.end(pipeline.room)
        self._pipelines.pop(pipeline.room.id, None)

    def language(self, room: Room, label: str | None) -> str:
        """As the room spells it. The default is its first."""
        offered = list(room.transcripts)
        if found := offered[0] if label is None else closest_language(label[:40], offered):
            return found
        raise Refusal(404, "no_language", f"This room has only: {', '.join(offered)}.")

    def read_glossary(self, path: Path) -> dict[str, Mapping[str, str]]:
        """By target language. The table need not have them all."""
        terms: dict[str, Mapping[str, str]] = {}
        errors = []
        for target, live in self.lives.items():
            try:
                terms[target] = dict(
                    Glossary.of(path, (self.source, target), live.source_unit).pairs
                )
            except UnknownColumns as error:
                terms[target] = {}
                errors.append(error)
        if len(errors) == len(terms):
            raise errors[0]
        return terms

    def describe(self, room: Room) -> dict[str, Any]:
        return {
            "room": room.id,
            "state": room.state,
            "source": _named(room.source),
            "languages": list(map(_named, room.transcripts)),
            "audio": self.whisper is not None,
        }

    def links(self, room: Room, base: str = "") -> dict[str, str]:
        key = room_key(self.secret, room.id)
        return {
            "room": room.id,
            "key": key,
            "speaker": f"{base}/speaker/{room.id}#{key}",  # A fragment reaches no log.
            "audience": f"{base}/audience/{room.id}",
            "overlay": f"{base}/overlay/{room.id}",
        }


def _use_threads(count: int) -> None:
    """A new thread first takes the count that another set last, which may be the scheduler's."""
    torch.get_num_threads()
    torch.set_num_threads(count)


def _named(tag: str) -> dict[str, str]:
    own = langcodes.get(tag).autonym() if langcodes.tag_is_valid(tag) else language_name(tag)
    return {"code": tag, "name": own[:1].upper() + own[1:]}
