"""All that one server holds: its rooms, their pipelines, and the workers that they share."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import langcodes
import torch

from simultrans.data import units
from simultrans.data.languages import (
    closest_language,
    language_name,
    parse_pair,
    short_tag,
)
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.text.context import read_context
from simultrans.nmt.interface import PlacedTranslator
from simultrans.printing import printable
from simultrans.process import release_threads
from simultrans.web.access import matches, room_key
from simultrans.web.directions import languages
from simultrans.web.outputs import Output
from simultrans.web.pipeline import Pipeline
from simultrans.web.room import Room
from simultrans.web.rooms import Rooms
from simultrans.web.settings import ModelSettings, ServeSettings
from simultrans.web.talk import Talk
from simultrans.web.workers import Terms, Workers

TICK_SECONDS = 0.1
_TICKS_PER_RETRY = 5  # Of what a full disk has refused.
_LAST_WORDS_SECONDS = 10

log = logging.getLogger(__name__)


class Refusal(UserError):
    """`code` and `fields` are for programs, and `status` is HTTP's."""

    def __init__(self, status: int, code: str, message: str, **fields: int) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.fields = fields


class Service:
    def __init__(
        self,
        translators: Sequence[PlacedTranslator],
        models: ModelSettings,
        settings: ServeSettings,
        secret: str,
        out: Path | None = None,
        asr_device: torch.device | None = None,
        spoken: Sequence[str] = (),
    ) -> None:
        """The languages in `spoken` may be spoken too, besides the translators' sources."""
        self.settings = settings
        self.secret = secret
        self._encoding = models.encoding
        options: dict[str, Any] = {"silence": settings.silence, "verbatim": models.verbatim}
        lives = {}
        for translator in translators:
            source, target = map(short_tag, parse_pair(translator.info.pair))
            lives[source, target] = LiveTranslator(translator, models.policy, **options)
        if len(lives) < len(translators):
            raise UserError("A --pair is given twice. Give each once.")
        sources, targets = languages([each.info.pair for each in translators], spoken)
        recogniser = None
        if models.asr:
            from simultrans.speech.whisper import Whisper

            recogniser = Whisper(models.asr, asr_device, models.full_window)
            for source in sources:
                recogniser.language(source)
        self.workers = workers = Workers(sources, targets, lives, recogniser, **options)
        lacking = [
            f"{a}-{b}" for a in sources for b in workers.targets if a != b and (a, b) not in lives
        ]
        if lacking:
            log.warning(
                f"With no --pair {', '.join(lacking)}, such speech is shown as it was said."
            )
        self.metrics = workers.metrics
        workers.context = read_context(models.context, models.encoding)
        if models.glossary:
            workers.terms = self.read_glossary(models.glossary)
            workers.glossaries = workers.compile(workers.terms)
        gaps = {tag: units.gap(workers.unit(tag)) for tag in (*sources, *workers.targets)}
        header = {
            "source": sources[0],
            "sources": sources,
            "source_gap": gaps[sources[0]],
            "targets": {tag: gaps[tag] for tag in workers.targets},
        }
        self.rooms = rooms = Rooms(header, settings.max_rooms, out)
        self._pipelines = {id: Pipeline(room, workers, rooms) for id, room in rooms.open.items()}
        for id, pipeline in self._pipelines.items():
            pipeline.check_audio(out)
            if workers.terms and pipeline.room.glossary not in (None, workers.terms):
                log.warning(
                    f"The room {id[:8]}… keeps the glossary that it was given, and not "
                    "--glossary. To change it, load one on the speaker's page."
                )
        self._outputs: dict[tuple[str, str], Output] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self.listeners = 0
        self.metrics.rooms.set_function(lambda: len(self.rooms.open))
        self.metrics.listeners.set_function(lambda: self.listeners)
        self.metrics.behind.set_function(
            lambda: max((pipeline.delay for pipeline in self._pipelines.values()), default=0)
        )

    def read_glossary(self, path: Path) -> Terms:
        terms, warning = self.workers.read_glossary(path, self._encoding)
        if warning:
            log.warning(warning)
        return terms

    @asynccontextmanager
    async def running(self, _: object = None) -> AsyncIterator[None]:
        release_threads()  # Those that loaded the models.
        self._tasks = list(map(asyncio.create_task, (self.workers.scheduler.run(), self._tick())))
        for pipeline in self._pipelines.values():
            pipeline.start(self._ended)
        for room in self.rooms.open.values():
            self._outputs |= {(room.id, name): Output(room, name) for name in room.outputs}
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
            for task in (*self._tasks, *(output.task for output in self._outputs.values())):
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

    def open_room(self, name: str = "") -> Room:
        if self.rooms.full:
            most = self.settings.max_rooms
            raise Refusal(429, "too_many_rooms", f"{most} rooms are open (max_rooms). End one.")
        return self.rooms.create(printable(name).strip())

    def room(self, id: str) -> Room:
        if room := self.rooms.get(id):
            return room
        raise Refusal(404, "no_room", "There is no such room. Ask the speaker for the link.")

    def talk(self, room: Room, number: str | None) -> Talk:
        """The default is the current one."""
        valid = number and re.fullmatch("[0-9]{1,9}", number)
        if (
            talk := room.talk
            if number is None
            else self.rooms.talk(room, int(number) if valid else 0)
        ):
            return talk
        raise Refusal(404, "no_talk", "This room has no such talk. It may have been deleted.")

    def check_key(self, id: str, key: str) -> None:
        if not matches(key, room_key(self.secret, id), self.secret):
            raise Refusal(401, "wrong_key", "That is not this room's key. Use the speaker's link.")

    def pipeline(self, id: str, key: str) -> Pipeline:
        """For the holder of the room's key, or of the secret."""
        room = self.room(id)
        self.check_key(id, key)
        if room.state == "ended":
            raise Refusal(409, "ended", "This room has ended. Open a new one.")
        if id not in self._pipelines:
            self._pipelines[id] = Pipeline(room, self.workers, self.rooms)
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
        offered = list(room.talk.targets | room.talk.transcripts)
        if found := offered[0] if label is None else closest_language(label[:40], offered):
            return found
        raise Refusal(404, "no_language", f"This room has only: {', '.join(offered)}.")

    def describe(self, room: Room) -> dict[str, Any]:
        return {
            "room": room.id,
            "state": room.state,
            "name": room.name,
            "talk": room.talk.number,
            "title": room.talk.title,
            "source": _named(room.sources[0]),
            "sources": list(map(_named, room.sources)),
            "languages": list(map(_named, room.talk.targets)),
            "readable": list(map(_named, dict.fromkeys([*room.talk.targets, *room.sources]))),
            "original": room.talk.heard.language,
            "audio": self.workers.hears,
            "finishing": room.id in self._pipelines and self._pipelines[room.id].finishing,
            "unsaved": room.unsaved,
        }

    def activity(self, room: Room) -> dict[str, Any]:
        """For the organiser."""
        status = pipeline.status() if (pipeline := self._pipelines.get(room.id)) else {}
        outputs = {
            name: each.status() for (id, name), each in self._outputs.items() if id == room.id
        }
        fields = {"delay": status.get("delay", 0.0), "warning": status.get("warning", "")}
        return fields | {"listeners": room.listeners, "outputs": outputs}

    def set_output(self, room: Room, name: str, fields: dict[str, str] | None) -> None:
        if room.state == "ended":
            raise Refusal(409, "ended", "This room has ended. Open a new one.")
        if old := self._outputs.pop((room.id, name), None):
            old.task.cancel()
        room.record({"outputs": {name: fields}})
        if fields:
            self._outputs[room.id, name] = Output(room, name)

    def links(self, room: Room, base: str = "") -> dict[str, str]:
        key = room_key(self.secret, room.id)
        return {
            "room": room.id,
            "name": room.name,
            "key": key,
            "speaker": f"{base}/speaker/{room.id}#{key}",  # A fragment reaches no log.
            "audience": f"{base}/audience/{room.id}",
            "overlay": f"{base}/overlay/{room.id}",
            "poster": f"{base}/poster/{room.id}",
        }


def _named(tag: str) -> dict[str, str]:
    own = langcodes.get(tag).autonym() if langcodes.tag_is_valid(tag) else language_name(tag)
    return {"code": tag, "name": own[:1].upper() + own[1:]}
