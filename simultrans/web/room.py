"""Rooms: each one speaker's transcripts and state. Only the event loop's thread changes them."""

import asyncio
import json
import logging
import time
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simultrans.errors import UserError
from simultrans.files import write_text
from simultrans.web.access import ROOM_ID, new_room_id
from simultrans.web.journal import Journal, Record
from simultrans.web.transcript import DOWNLOADS, Transcript

_WORDS_PER_MESSAGE = 1000
_KEPT_ENDED = 64  # In memory. With a folder, the others are read again when they are asked for.

log = logging.getLogger(__name__)


class Room:
    def __init__(self, id: str, header: Record, journal: Journal | None) -> None:
        self.id, self.journal = id, journal
        self.source: str = header["source"]
        self.transcripts = {tag: Transcript(tag, gap) for tag, gap in header["targets"].items()}
        self.state = "waiting"  # Then live, paused or ended.
        self.lag: float | None = None
        self.glossary: dict[str, dict[str, str]] | None = None  # By target language.
        self.listeners = 0
        self.unsaved = ""  # Why the journal cannot be written.
        self._began: float | None = None  # By the system's clock, which outlasts this process.
        self._changes = {tag: asyncio.Event() for tag in self.transcripts}
        self._messages: dict[str, dict[int, tuple[str, int]]] = {t: {} for t in self.transcripts}

    def now(self) -> float:
        """Seconds since the speaker's first input."""
        if self._began is None:
            self.record({"began": time.time()})
        return max(time.time() - (self._began or 0), 0)

    def record(self, record: Record) -> None:
        if self.journal:
            try:
                self.journal.append(record)
                self.unsaved = ""
            except OSError as error:
                if not self.unsaved:
                    log.warning(f"Cannot write {self.journal.path}: {error.strerror}.")
                self.unsaved = error.strerror or "cannot write"
        self.apply(record)

    def apply(self, record: Record) -> None:
        if "words" in record:
            language = record["language"]
            self.transcripts[language].add(record["line"], record["words"], record["source"])
            self._wake(language)
        self._began = record.get("began", self._began)
        self.lag = record.get("lag", self.lag)
        self.glossary = record.get("glossary", self.glossary)

    def set_state(self, state: str) -> None:
        if self.state not in (state, "ended"):
            self.state = state
            for language in self.transcripts:
                self._wake(language)

    def _wake(self, language: str) -> None:
        self._messages[language].clear()
        self._changes[language].set()
        self._changes[language] = asyncio.Event()

    async def changed(self, language: str) -> None:
        await self._changes[language].wait()

    def message(self, language: str, after: int) -> tuple[str, int]:
        """For a listener who has `after` words, and how many it then has. All who keep up get the
        same text, so it is made once."""
        made, transcript = self._messages[language], self.transcripts[language]
        if after not in made:
            made.clear()
            count = min(len(transcript.entries), after + _WORDS_PER_MESSAGE)
            behind = count < len(transcript.entries) and self.state == "ended"
            fields = {"type": "words", "after": after, "count": count}
            fields |= {"state": "paused" if behind else self.state}
            fields |= {"lines": transcript.lines(after, count)}
            made[after] = json.dumps(fields, ensure_ascii=False), count
        return made[after]


class Rooms:
    """With a folder, an open room is `open/ID.jsonl`, and moves to `ended/` with its downloads."""

    def __init__(
        self, source: str, targets: Mapping[str, str], most: int, folder: Path | None
    ) -> None:
        """`targets` gives each language's gap between words."""
        self._header: dict[str, Any] = {"source": source, "targets": dict(targets)}
        self._most, self._folder = most, folder
        self._ended: OrderedDict[str, Room] = OrderedDict()
        self.open: dict[str, Room] = {}
        paths = folder.glob("open/*.jsonl") if folder else ()
        for _, room in sorted(map(self._load, paths), key=lambda found: found[0]):
            if (room.source, set(room.transcripts)) != (source, set(targets)):
                pairs = " ".join(f"--pair {room.source}:{tag}" for tag in room.transcripts)
                raise UserError(
                    f"{folder} holds an open room with other languages. Give {pairs} to go on with "
                    "it, or choose another --out."
                )
            self.open[room.id] = room

    @staticmethod
    def _load(path: Path) -> tuple[float, Room]:
        journal = Journal(path)
        header, records = journal.read()
        try:
            room = Room(path.stem, header, journal)
            for record in records:
                room.apply(record)
            return float(header["opened"]), room
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise journal.damaged(error) from None

    @property
    def full(self) -> bool:
        return len(self.open) >= self._most

    def create(self) -> Room:
        id = new_room_id()
        journal = Journal(self._folder / "open" / f"{id}.jsonl") if self._folder else None
        if journal:
            journal.begin(self._header | {"opened": time.time()})
        self.open[id] = Room(id, self._header, journal)
        return self.open[id]

    def get(self, id: str) -> Room | None:
        if room := self.open.get(id) or self._ended.get(id):
            return room
        path = self._folder / "ended" / f"{id}.jsonl" if self._folder else None
        if path is None or not ROOM_ID.fullmatch(id) or not path.exists():
            return None
        room = self._load(path)[1]
        self._keep(room)
        return room

    def end(self, room: Room) -> None:
        if self.open.pop(room.id, None) and self._folder and room.journal:
            ended = self._folder / "ended"
            try:
                room.journal.append({"ended": time.time()})
                for language, transcript in room.transcripts.items():
                    for kind in DOWNLOADS:
                        path = ended / f"{room.id}.{language}.{kind}"
                        write_text(path, transcript.download(kind))
                room.journal.path = room.journal.path.rename(ended / room.journal.path.name)
            except OSError as error:
                log.warning(f"Cannot write to {ended}: {error.strerror}.")
        self._keep(room)

    def _keep(self, room: Room) -> None:
        room.set_state("ended")
        self._ended[room.id] = room
        if len(self._ended) > _KEPT_ENDED:
            self._ended.popitem(last=False)
