"""All that one server holds: its rooms, their pipelines, and the workers that they share."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import langcodes
import torch

from simultrans.data.languages import closest_language, language_name, parse_pair, short_tag
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.text.context import read_context
from simultrans.nmt.interface import PlacedTranslator
from simultrans.web.access import matches, room_key
from simultrans.web.pipeline import Pipeline
from simultrans.web.room import Room
from simultrans.web.rooms import Rooms
from simultrans.web.settings import ModelSettings, ServeSettings
from simultrans.web.workers import Workers

TICK_SECONDS = 0.1
_TICKS_PER_RETRY = 5  # Of what a full disk has refused.
_LAST_WORDS_SECONDS = 10

log = logging.getLogger(__name__)


class Refusal(UserError):
    """`code` and `fields` are for programs, and `status` is HTTP's."""

    def __init__(self, status: int, code: str, message: str, **fields: int) -> None:
        super().__init__(message)
        self.status, self.code, self.fields = status, code, fields


class Service:
    def __init__(
        self,
        translators: Sequence[PlacedTranslator],
        models: ModelSettings,
        settings: ServeSettings,
        secret: str,
        out: Path | None = None,
        asr_device: torch.device | None = None,
    ) -> None:
        self.settings, self.secret = settings, secret
        pairs = [tuple(map(short_tag, parse_pair(t.info.pair))) for t in translators]
        source, unit = pairs[0][0], translators[0].info.source_unit
        if len({target for own, target in pairs if own == source}) < len(pairs):
            raise UserError("Every --pair must have the same source, and a target of its own.")
        options: dict[str, Any] = {"silence": settings.silence, "verbatim": models.verbatim}
        lives = {
            target: LiveTranslator(translator, models.policy, **options)
            for translator, (_, target) in zip(translators, pairs, strict=True)
        }
        recogniser = None
        if models.asr:
            from simultrans.live.speech.whisper import Whisper

            recogniser = Whisper(models.asr, asr_device, models.full_window)
            recogniser.language(source)
        self.workers = workers = Workers(source, lives, recogniser)
        self.metrics, workers.context = workers.metrics, read_context(models.context)
        if models.glossary:
            workers.glossaries, warning = workers.read_glossary(models.glossary)
            if warning:
                log.warning(warning)
        gaps = {tag: " " * (live.target_unit == "word") for tag, live in lives.items()}
        header = {"source": source, "source_gap": " " * (unit == "word"), "targets": gaps}
        self.rooms = Rooms(header, settings.max_rooms, out)
        self._pipelines = {id: Pipeline(room, workers) for id, room in self.rooms.open.items()}
        for pipeline in self._pipelines.values():
            pipeline.check_audio(out)
        self._tasks: list[asyncio.Task[None]] = []
        self.listeners = 0
        self.metrics.rooms.set_function(lambda: len(self.rooms.open))
        self.metrics.listeners.set_function(lambda: self.listeners)
        self.metrics.behind.set_function(
            lambda: max((pipeline.delay for pipeline in self._pipelines.values()), default=0)
        )

    @asynccontextmanager
    async def running(self, _: object = None) -> AsyncIterator[None]:
        self._tasks = list(map(asyncio.create_task, (self.workers.scheduler.run(), self._tick())))
        for pipeline in self._pipelines.values():
            pipeline.start(self._ended)
        try:
            yield
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WORDS_SECONDS):
                    while not all(pipeline.idle for pipeline in self._pipelines.values()):
                        await asyncio.sleep(TICK_SECONDS)
            if left := sum(not pipeline.idle for pipeline in self._pipelines.values()):
                fate = "The same command goes on with it" if self.rooms.kept else "It is lost"
                log.warning(f"Stopping with a backlog in {left} of the rooms. {fate}.")
            for task in self._tasks:
                task.cancel()
            for pipeline in self._pipelines.values():
                pipeline.close()
            self.rooms.save()

    @property
    def well(self) -> bool:
        tasks = [*self._tasks, *(pipeline.task for pipeline in self._pipelines.values())]
        return not any(task.done() for task in tasks)

    async def _tick(self) -> None:
        for number in count():
            await asyncio.sleep(TICK_SECONDS)
            retries = not number % _TICKS_PER_RETRY
            for pipeline in self._pipelines.values():
                pipeline.intake.tick()
                if retries and pipeline.inbox.unsaved:
                    pipeline.inbox.save()
            if retries:
                self.rooms.save()

    def open_room(self) -> Room:
        if self.rooms.full:
            most = self.settings.max_rooms
            raise Refusal(429, "too_many_rooms", f"{most} rooms are open (max_rooms). End one.")
        return self.rooms.create()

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
            self._pipelines[id] = Pipeline(room, self.workers)
            self._pipelines[id].start(self._ended)
        return self._pipelines[id]

    async def end(self, pipeline: Pipeline, abandon: bool) -> None:
        """Returns once all that was accepted is in the transcripts, unless that is abandoned."""
        pipeline.intake.stop("end")
        pipeline.inbox.save()
        if abandon:
            self._ended(pipeline)
        await pipeline.finished.wait()

    def _ended(self, pipeline: Pipeline) -> None:
        if self._pipelines.pop(pipeline.room.id, None):
            pipeline.close()
            self.rooms.end(pipeline.room)
            pipeline.finished.set()

    def language(self, room: Room, label: str | None) -> str:
        """As the room spells it. The default is its first target."""
        offered = list(room.targets | room.transcripts)
        if found := offered[0] if label is None else closest_language(label[:40], offered):
            return found
        raise Refusal(404, "no_language", f"This room has only: {', '.join(offered)}.")

    def describe(self, room: Room) -> dict[str, Any]:
        return {
            "room": room.id,
            "state": room.state,
            "source": _named(room.source),
            "languages": list(map(_named, room.targets)),
            "audio": self.workers.hears,
            "finishing": room.id in self._pipelines and self._pipelines[room.id].finishing,
            "unsaved": room.unsaved,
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


def _named(tag: str) -> dict[str, str]:
    own = langcodes.get(tag).autonym() if langcodes.tag_is_valid(tag) else language_name(tag)
    return {"code": tag, "name": own[:1].upper() + own[1:]}
