"""A room: its lasting settings, its current talk, and the journal of both. Only the event loop's
thread changes it."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simultrans.web.journal import Journal, Record
from simultrans.web.talk import Talk

log = logging.getLogger(__name__)


class Room:
    def __init__(self, id: str, header: Record, journal: Journal | None) -> None:
        self.id = id
        self.header = header
        self.journal = journal
        self.talk = Talk(header)
        self.opened = float(header.get("room_opened") or header["opened"])
        self.sources: list[str] = header.get("sources", [header["source"]])
        self.name = ""
        self.state = "waiting"  # Then live, paused or ended.
        self.lag: float | None = None
        self.glossary: dict[str, dict[str, str]] | None = None  # By target language.
        self.past: list[Record] = []  # The summaries of its earlier talks.
        self.outputs: dict[str, Record] = {}  # Where its captions are sent, by service.
        self.listeners = self.screens = 0
        self.drafting: dict[str, int] = {}  # By language, the listeners who want drafts.
        self.unsaved = ""  # Why its files cannot be written.
        self.messages: dict[str, dict[object, tuple[str, int]]] = {}  # Made since the last change.
        self._began: float | None = None  # By the system's clock, which outlasts this process.
        self._changes = {tag: asyncio.Event() for tag in self.talk.transcripts}

    @property
    def inbox_path(self) -> Path | None:
        return self.journal.path.with_suffix(".inbox") if self.journal else None

    def now(self) -> float:
        """Seconds since the room's first input."""
        if self._began is None:
            self.record({"began": time.time()})
        return max(time.time() - (self._began or 0), 0)

    @contextmanager
    def saving(self) -> Iterator[None]:
        try:
            yield
            self.unsaved = ""
        except OSError as error:
            if not self.unsaved:
                log.warning(f"Cannot write the room {self.id[:8]}… to --out: {error.strerror}.")
            self.unsaved = error.strerror or "cannot write"

    def save(self, *records: Record) -> None:
        if self.journal:
            with self.saving():
                self.journal.append(*records)

    def record(self, record: Record) -> None:
        self.save(record)
        self.apply(record)

    def apply(self, record: Record) -> None:
        for language in self.talk.apply(record):
            self.wake(language)
        self._began = record.get("began", self._began)
        for key in record.keys() & {"name", "lag", "glossary", "past"}:
            setattr(self, key, record[key])
        for service, fields in record.get("outputs", {}).items():
            self.outputs[service] = self.outputs.pop(service, {}) | (fields or {})
            if fields is None:
                del self.outputs[service]
        if "ended" in record:
            self.set_state("ended")
        elif self.state == "waiting" and (record.get("heard") or record.keys() == {"began"}):
            self.state = "paused"

    def settings(self) -> Record:
        """The record that carries them into the next talk's journal."""
        own = {key: getattr(self, key) for key in ("name", "lag", "glossary", "past", "outputs")}
        return own | {"began": self._began}

    def turn_to(self, header: Record, record: Record) -> None:
        """To the next talk, whose journal has been begun."""
        self.talk.over = True
        self.header = header
        self.talk = Talk(header)
        self.state = "waiting"
        self.apply(record)

    def set_state(self, state: str) -> None:
        if self.state not in (state, "ended"):
            self.state = state
            self.talk.over = state == "ended"
            for language in self.talk.transcripts:
                self.wake(language)

    def set_draft(self, language: str, line: int, text: str) -> None:
        if self.talk.drafts.get(language, (line, "")) != (line, text):
            self.talk.drafts[language] = line, text
            if self.drafting.get(language):
                self.wake(language)

    def wake(self, language: str) -> None:
        self.messages.pop(language, None)
        self._changes[language].set()
        self._changes[language] = asyncio.Event()

    async def changed(self, language: str) -> None:
        await self._changes[language].wait()
