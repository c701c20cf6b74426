"""A room as a server runs it: its writer, and the supervised tasks that work on its state."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Literal

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.nmt.interface import Unavailable
from simultrans.rooms import commands, downloads, events
from simultrans.rooms.events import Event
from simultrans.rooms.models import Models
from simultrans.rooms.outputs import Captioner
from simultrans.rooms.pipeline import Pipeline
from simultrans.rooms.room import Refusal, Room
from simultrans.rooms.state import RoomState
from simultrans.rooms.talk import Talk
from simultrans.rooms.tasks import Signal, Supervised
from simultrans.rooms.translations import Glossaries

TICK_SECONDS = 0.1
BEHIND_SECONDS = 3.0  # Past this delay the speaker is told.
_CLOSED_TICK_SECONDS = 0.5
_RETRY_SECONDS = 1.0


class HostedRoom:
    def __init__(self, room: Room, models: Models) -> None:
        self.room = room
        self.state = room.state
        self.pipeline = Pipeline(room, models)
        self.intake = self.pipeline.intake
        self.translations = self.pipeline.translations
        self._models = models
        self._tasks: dict[str, Supervised] = {}
        self._captioners: dict[str, Captioner] = {}
        self._announced = ""
        self._chores = Signal()  # For the tasks that need not wake at every word.
        self._editing_terms = asyncio.Lock()
        self._cleaning = asyncio.Lock()
        # A closed room may be from a server of other languages.
        opened = self.state.opened
        self.fits = (opened.sources, set(opened.targets)) == (models.sources, set(models.targets))

    def start(self) -> None:
        self._tasks["writer"] = self.room.start()
        self._tasks["clock"] = Supervised("The room's clock", self._keep_time)
        self._tasks["files"] = Supervised("Writing the transcripts", self._export)
        self._tasks["corrections"] = Supervised("Translating a correction", self._translate_again)
        if self.fits:
            self._tasks["pipeline"] = Supervised("Transcribing", self.pipeline.run)
        for service in self.state.outputs:
            self._send_captions(service)

    async def stop(self) -> None:
        """Whatever is not done stays in the store."""
        writer = self._tasks.pop("writer")
        for task in self._tasks.values():
            task.cancel()
        self.translations.stop()
        await self.room.save()
        writer.cancel()
        self.room.close()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_CLOSED_TICK_SECONDS if self.state.closed else TICK_SECONDS)
            self.room.tick()
            if not self.state.closed:
                await self.intake.tick()
            self.announce()
            if self._may_close or any(
                t.outdated or self._is_due(t) for t in self.state.talks.values()
            ):
                self._chores.send()

    def announce(self) -> str:
        """The phase. It also changes with no event, and then all listeners are woken here."""
        if self._announced != self.phase:
            self._announced = self.phase
            self.room.tell()
        return self._announced

    @property
    def finishing(self) -> bool:
        """Whether a pause or the end has been accepted, and what came before it is not all out."""
        stop = self.state.senders.stop
        return not self.state.closed and bool(stop) and (stop == "end" or not self.pipeline.idle)

    @property
    def phase(self) -> str:
        talk = self.state.current
        if self.state.closed:
            return "ended"
        if self.finishing and (talk.started or self.state.inbox):
            return "live"
        if talk.over or not talk.started:
            return "waiting"
        return "live" if self.intake.connection and not self.state.senders.stop else "paused"

    @property
    def problems(self) -> str:
        found = [task.problem for task in self._tasks.values()] + self.translations.problems
        return " ".join(dict.fromkeys(filter(None, found)))

    @property
    def warning(self) -> str:
        return " ".join(filter(None, [self.pipeline.warning, self.problems]))

    @property
    def delay(self) -> float:
        return 0.0 if self.state.closed else self.pipeline.delay

    def status(self) -> dict[str, Any]:
        state = self.state
        pipeline = self.pipeline
        talk = state.current
        delay = self.delay
        heard = () if talk.open_line in talk.struck else pipeline.heard
        return {
            "room": state.id,
            "state": self.phase,
            "finishing": self.finishing,
            "heard": units.join(heard, self._models.unit(pipeline.language)),
            "language": pipeline.language,
            "fixed_language": state.checkpoint.fields.get("fixed"),
            "talk": talk.number,
            "title": talk.title,
            "over": talk.over,
            "lag": pipeline.lag,
            "wanted_lag": state.lag or self._models.lag,
            "delay": round(delay, 1),
            "behind": delay > BEHIND_SECONDS,
            "listeners": self.room.audience["listeners"],
            "terms": self._count_terms(),
            "unsaved": self.room.unsaved,
            "warning": self.warning,
        }

    def _count_terms(self) -> int | None:
        first = self._models.sources[0]
        own = self.translations.glossaries.items()
        counts = [len(glossary.pairs) for (source, _), glossary in own if source == first]
        return max(counts) if any(counts) or self.state.terms.terms else None

    def outputs(self) -> dict[str, Any]:
        return {service: each.status() for service, each in self._captioners.items()}

    async def set_output(self, service: str, url: str, language: str) -> None:
        await commands.set_output(self.room, service, url, language)
        self._send_captions(service)

    def _send_captions(self, service: str) -> None:
        if self._captioners.pop(service, None):
            self._tasks.pop(service).cancel()
        if self.state.outputs[service].url:
            captioner = Captioner(self.room, service)
            self._captioners[service] = captioner
            self._tasks[service] = Supervised(f"Sending captions to {service}", captioner.run)

    async def describe(self, number: int, title: str | None, context: str | None) -> None:
        await commands.describe(self.room, number, title, context)
        if not self.state.closed:
            await self.pipeline.use_settings()

    async def change_terms(self, change: events.TermsChanged, most_characters: int) -> None:
        async with self._editing_terms:
            terms = self.pipeline.terms(change)
            size = sum(len(a) + len(b) for table in terms.values() for a, b in table.items())
            if size > most_characters:
                raise Refusal("too_large", "The glossary is full. Remove some terms.")
            try:
                await asyncio.to_thread(self._models.compile, terms)
            except UserError as error:
                raise Refusal("bad_glossary", str(error)) from None
            commands.check_open(self.state)
            await self.room.record(change)
            await self.pipeline.use_settings()

    async def turn(self, kind: Literal["talk", "end_talk"], about: str = "") -> None:
        """To the next talk, or to none. Returns once all that was accepted is in the last."""
        commands.check_open(self.state)
        ids = []

        def ask() -> None:
            self.intake.turn(kind, about)
            ids.append(self.state.senders.last_id + 2)

        number = self.state.current.number
        try:
            await self.intake.do(ask)
        except UserError as error:
            raise Refusal("ended", str(error)) from None
        await self.room.changed.until(
            lambda: (
                self.state.closed
                or (
                    self.state.checkpoint.done >= ids[0]
                    and not self.translations.is_awaited(number)
                )
            )
        )
        await self.room.save()

    async def close(self, abandon: bool) -> None:
        """Returns once all that was accepted is in the transcripts, unless that is abandoned."""
        commands.check_open(self.state)
        await self.intake.do(lambda: self.intake.stop("end"))
        if abandon:
            self._tasks["pipeline"].cancel()
            await self.room.do(self._abandon)
        await self.room.changed.until(lambda: self.state.closed)
        await self.room.save()

    def _abandon(self, state: RoomState) -> list[Event]:
        self.translations.stop()
        new = [*self.pipeline.ending(state), events.Checkpoint(state.senders.last_id, {})]
        for talk in state.talks.values():
            lines = talk.ending.lines if talk.ending else talk.open_line
            new += [events.Reached(talk.number, tag, lines) for tag in talk.targets]
        return [*new, events.Exported(state.current.number, False), events.Closed(time.time())]

    def _is_final(self, talk: Talk) -> bool:
        whole = talk.over and all(map(talk.is_translated, talk.targets))
        return whole and not talk.to_translate_again

    def _is_due(self, talk: Talk) -> bool:
        return not talk.exported and self._is_final(talk)

    @property
    def _may_close(self) -> bool:
        asked = self.state.senders.stop == "end" and not self.state.closed
        return asked and self.pipeline.transcribed and not self.translations.is_awaited()

    async def _export(self) -> None:
        """Write each finished talk's files, and close the room when that has been asked for."""
        state = self.state

        def due() -> list[Talk]:
            return list(filter(self._is_due, state.talks.values()))

        while True:
            await self._chores.until(lambda: self._may_close or due())
            if self._may_close:
                await self._close()
            elif not await self._write(due()[0], bool(state.closed)):
                await asyncio.sleep(_RETRY_SECONDS)

    async def _close(self) -> None:
        await self.room.do(self.pipeline.ending)
        await self.room.do(self.translations.finished)
        talk = self.state.current
        await self.room.record(events.Exported(talk.number, False))
        if self._is_final(talk):
            await self._write(talk, closed=True)
        await self.room.do(lambda state: [] if state.closed else [events.Closed(time.time())])

    async def _write(self, talk: Talk, closed: bool) -> bool:
        """False if the disk is full, which the writer tells of."""
        with suppress(OSError, Refusal):  # The second is for a talk that is deleted meanwhile.
            await downloads.export(self.room, talk, closed)
            return True
        return False

    async def _translate_again(self) -> None:
        """The translations of corrected lines. Each waits for its own translator alone."""
        running: dict[tuple[int, int, str], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                running = {key: task for key, task in running.items() if not task.done()}
                for talk in self.state.talks.values():
                    for line, language in talk.to_translate_again:
                        if (key := (talk.number, line, language)) not in running:
                            running[key] = group.create_task(self._rewrite(talk, line, language))
                await self._chores.wait()

    async def _rewrite(self, talk: Talk, line: int, language: str) -> None:
        sentence = talk.sentence(line)
        await self.pipeline.use_settings()
        terms = self.translations.glossaries
        try:
            text = await self.translations.whole(talk, sentence, language, terms, urgent=True)
        except Unavailable:
            return await asyncio.sleep(_RETRY_SECONDS)
        except UserError:
            text = talk.heard.lines[line].text

        def command(_: RoomState) -> list[Event]:
            same = talk.sentence(line).words == sentence.words
            return [events.Rewritten(talk.number, line, language, text)] if same else []

        await self.room.do(command)

    async def clean_version(self, number: int, language: str, kind: str) -> str:
        while True:
            await self._clean(number, language)
            text = await downloads.clean_version(self.room, number, language, kind)
            talk = await self.room.read(number)
            if language not in talk.targets or not self._unclean(talk, language):
                return text

    async def _clean(self, number: int, language: str) -> None:
        """Translate a talk again in whole sentences, under the terms that it ended with. What is
        made is kept, so a clean version changes only where a line is corrected."""
        talk = await self.room.read(number)
        if talk.ending is None:
            raise Refusal("current", "A talk has a clean version once it is over.")
        if language not in talk.targets:
            return
        async with self._cleaning:
            terms: Glossaries | None = None
            own = self.pipeline.file_terms if talk.ending.terms is None else talk.ending.terms
            while lines := self._unclean(await self.room.read(number), language):
                if not self.fits:
                    raise Refusal(
                        "no_translator", "This server has other languages than that room."
                    )
                if terms is None:
                    terms = await asyncio.to_thread(self._models.compile, own)
                for line in lines:
                    await self._clean_line(await self.room.read(number), line, language, terms)

    @staticmethod
    def _unclean(talk: Talk, language: str) -> list[int]:
        lines = sorted(talk.ends.keys() - talk.struck)
        return [line for line in lines if (line, language) not in talk.clean]

    async def _clean_line(self, talk: Talk, line: int, language: str, terms: Glossaries) -> None:
        sentence = talk.sentence(line)
        edits = talk.edits
        rewritten = talk.targets[language].lines.get(line)
        corrected = line in talk.heard.revised and talk.heard.lines[line].rewritten is not None
        if (
            corrected
            and rewritten
            and rewritten.rewritten
            and (line, language) not in talk.outdated
        ):
            text = rewritten.rewritten  # It was made whole, and with the term of the correction.
        else:
            text = await self.translations.whole(talk, sentence, language, terms, urgent=False)
        cleaned = events.Cleaned(talk.number, line, language, text)
        await self.room.do(lambda _: [cleaned] if talk.edits == edits else [], talk.number)
