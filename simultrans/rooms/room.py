"""A room's one writer. Its task takes a command, applies and stores the events that come of it,
and only then tells anyone."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import TTLCache

from simultrans.errors import UserError
from simultrans.rooms import events
from simultrans.rooms.events import Event
from simultrans.rooms.state import RoomState, admit, apply
from simultrans.rooms.store import Store
from simultrans.rooms.talk import Talk
from simultrans.rooms.tasks import Signal, Supervised, in_slices
from simultrans.rooms.transcript import Line

Command = Callable[[RoomState], Sequence[Event]]

UNDO_SECONDS = 15  # For which a struck line is remembered, in memory alone.
_SYNC_SECONDS = 0.5
_KEPT_SECONDS = 300  # For which an exported talk's lines stay in memory after they were read.
# No listener is told of these.
_UNSEEN = (events.Item, events.SendersChanged, events.Checkpoint, events.Reached, events.Output)

log = logging.getLogger(__name__)


class Refusal(UserError):
    """`code` and `fields` are for programs."""

    def __init__(self, code: str, message: str, **fields: int) -> None:
        super().__init__(message)
        self.code = code
        self.fields = fields


class Undo(NamedTuple):
    """What a strike has taken away, by language."""

    lines: dict[str, Line]
    reached: dict[str, events.Reached]


class Room:
    def __init__(
        self, state: RoomState, store: Store, folder: Path | None, busy: Callable[[], bool]
    ) -> None:
        """`busy` says whether live words are being worked on."""
        self.state = state
        self.folder = folder
        self.busy = busy
        self._store = store
        self._jobs: asyncio.Queue[tuple[Callable[[], Awaitable[None]], asyncio.Future[None]]]
        self._jobs = asyncio.Queue()
        self._unwritten: list[Event] = []  # What a full disk has refused.
        self._erasing: list[Event] = []  # Whose traces are still on the disk.
        self._unsynced = False
        self._syncing: asyncio.Future[None] | None = None
        self._synced_at = 0.0
        self._read_at: dict[int, float] = {}  # By talk.
        self.unsaved = ""  # Why its files cannot be written.
        self.saved = dict(state.senders.numbers)  # What may be acknowledged.
        self.struck: TTLCache[tuple[int, int], Undo] = TTLCache(1000, UNDO_SECONDS)
        self.changed = Signal()  # For the room's own tasks.
        self.news: defaultdict[str, Signal] = defaultdict(Signal)  # For each language's listeners.
        self.messages: dict[str, dict[object, Any]] = {}  # Made for them since the last news.
        self.drafts: dict[tuple[int, str], tuple[int, str]] = {}  # A line, and its unsure rest.
        self.audience = Counter[str]()  # Listeners, screens, and by language who wants drafts.

    def start(self) -> Supervised:
        return Supervised("The room's writer", self._run)

    async def _run(self) -> None:
        while True:
            job, result = await self._jobs.get()
            try:
                await job()
                result.set_result(None)
            except Exception as error:
                result.set_exception(error)

    def _queue(self, job: Callable[[], Awaitable[None]]) -> asyncio.Future[None]:
        result = asyncio.get_running_loop().create_future()
        self._jobs.put_nowait((job, result))
        return asyncio.shield(result)  # The job is done even if its caller goes away.

    def do(self, command: Command, talk: int | None = None) -> asyncio.Future[None]:
        """The command sees the state as all before it left it, with the lines of this `talk`."""

        async def job() -> None:
            if talk is not None:
                await self._load(talk)
            await self._commit(command(self.state))

        return self._queue(job)

    def record(self, *new: Event) -> asyncio.Future[None]:
        return self.do(lambda _: new)

    async def read(self, number: int) -> Talk:
        """With its lines."""
        while not ((talk := self.state.talks.get(number)) and talk.has_lines):
            await self._queue(lambda: self._load(number))
        self._read_at[number] = time.monotonic()
        return talk

    async def _load(self, number: int) -> None:
        if (talk := self.state.talks.get(number)) is None:
            raise Refusal("no_talk", "This room has no such talk. It may have been deleted.")
        self._read_at[number] = time.monotonic()
        if not talk.has_lines:
            talk.forget_lines()
            replay = map(partial(apply, self.state), self._store.lines(number))
            # The room's own live words wait for this, so it gives way to nothing for long.
            await in_slices(replay, lambda: False)
            talk.has_lines = True

    async def _commit(self, proposed: Sequence[Event]) -> None:
        new = []
        for event in proposed:
            self._remember_struck(event)
            for admitted in admit(self.state, event):
                apply(self.state, admitted)
                new.append(admitted)
        self._unwritten += new
        self._unsynced |= bool(new)
        self._erasing += filter(_erases, new)
        if not (self.unsaved or self._erasing):
            self._try(self._write)
        for event in new:
            if isinstance(event, events.Said):
                self.tell(event.language)
            elif not isinstance(event, _UNSEEN):
                self.tell()
        self.changed.send()
        if any(map(_erases, new)):
            await self._save()

    def _remember_struck(self, event: Event) -> None:
        if isinstance(event, events.Struck):
            transcripts = self.state.talks[event.talk].transcripts.items()
            lines = {tag: each.lines.get(event.line) for tag, each in transcripts}
            copies = {tag: Line(**asdict(line)) for tag, line in lines.items() if line}
            reached = dict(self.state.talks[event.talk].reached)
            self.struck[event.talk, event.line] = Undo(copies, reached)
        elif isinstance(event, events.Said) and (undo := self.struck.get((event.talk, event.line))):
            line = undo.lines.setdefault(event.language, Line())
            line.words += event.words
            line.source = event.source or line.text.strip()
        elif isinstance(event, events.Reached) and (event.talk, event.at_line) in self.struck:
            self.struck[event.talk, event.at_line].reached[event.language] = event

    def _write(self) -> None:
        if self._unwritten:
            self._store.write(self._unwritten)
            self._unwritten = []

    def _try(self, work: Callable[[], None]) -> None:
        """With a full disk the room goes on, and nothing more is acknowledged."""
        try:
            work()
            self.unsaved = ""
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or str(error)
            if not self.unsaved:
                log.warning(f"Cannot write the room {self.state.id[:8]}… to --out: {reason}.")
            self.unsaved = reason

    async def _save(self) -> None:
        def work() -> None:
            for event in self._erasing:  # First, as nothing would lead to them after a kill.
                if isinstance(event, events.TalkDeleted | events.Exported):
                    self.remove_files(event.talk)
            if self.unsaved:  # Emptying the log may make the room that is needed.
                self._store.sync()
            self._write()
            if any(not isinstance(event, events.Exported) for event in self._erasing):
                self._store.scrub()
            self._store.sync()
            self._erasing = []
            if self.state.closed:  # A server may have more of these than it may open files.
                self._store.close()

        await asyncio.to_thread(self._try, work)
        self._synced_at = time.monotonic()
        if not self.unsaved:
            self._unsynced = False
            self.saved = dict(self.state.senders.numbers)

    def save(self) -> asyncio.Future[None]:
        """Once it is done, all before it would outlast a power cut."""
        return self._queue(self._save)

    def tick(self) -> None:
        now = time.monotonic()
        waited_for = self.saved != self.state.senders.numbers and not self.unsaved
        due = waited_for or now > self._synced_at + _SYNC_SECONDS
        if self._unsynced and due and (self._syncing is None or self._syncing.done()):
            self._syncing = self.save()
        self.struck.expire()
        for talk in self.state.talks.values() if not self._unwritten else ():
            unread = now > self._read_at.get(talk.number, 0) + _KEPT_SECONDS
            watched = talk is self.state.current and not self.state.closed
            if talk.exported and talk.has_lines and unread and not watched and self._jobs.empty():
                talk.forget_lines()
        self.changed.send()

    def file_stem(self, talk: int, closed: bool) -> Path | None:
        """What the names of a talk's exported files start with."""
        id = self.state.ids[0]
        if self.folder is None:
            return None
        if closed and talk == self.state.current.number:
            return self.folder / "ended" / id
        return self.folder / "talks" / id / str(talk)

    def remove_files(self, talk: int) -> None:
        for stem in filter(None, {self.file_stem(talk, closed) for closed in (False, True)}):
            for path in stem.parent.glob(f"{stem.name}.*"):
                path.unlink()

    def in_writer(self, work: Callable[[], Sequence[Event]]) -> asyncio.Future[None]:
        """Run work on the room's files in a thread, while its state stands still."""

        async def job() -> None:
            await self._commit(await asyncio.to_thread(work))

        return self._queue(job)

    def set_draft(self, talk: int, language: str, line: int, text: str) -> None:
        if self.drafts.get((talk, language), (line, "")) != (line, text):
            self.drafts[talk, language] = line, text
            if self.audience[f"drafts {language}"]:
                self.tell(language)
        if not text:
            self.drafts.pop((talk, language), None)

    def tell(self, *languages: str) -> None:
        """Wake the listeners of these languages, or of all."""
        for language in languages or list(self.news):
            self.news[language].send()
        if languages:
            for language in languages:
                self.messages.pop(language, None)
        else:
            self.messages.clear()

    def close(self) -> None:
        self._try(self._write)
        self._try(self._store.close)


def _erases(event: Event) -> bool:
    """Whether something must be gone from the disk before its command is done."""
    if isinstance(event, events.Output):
        return not event.url
    if isinstance(event, events.Exported):
        return not event.done
    return isinstance(event, events.Struck | events.TalkDeleted)
