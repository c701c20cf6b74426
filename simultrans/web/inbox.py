"""What a room has accepted and not yet put in its source transcript.

With a folder it is an SQLite file, from which each item is deleted once the journal has its words.
"""

import asyncio
import json
import sqlite3
from collections import deque
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from simultrans.errors import UserError

BYTES_PER_SECOND = 32_000  # Audio is kept as 16-bit samples at 16 kHz.
_KEPT_SENDERS = 16
_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, fields TEXT, samples BLOB);
"""
_STATE_ID = 0  # The row that holds the `Speakers`.


class Item(NamedTuple):
    kind: Literal["text", "samples", "pause", "end", "language", "talk"]
    time: float = 0.0  # In the room. For samples, that at which their stretch of audio began.
    text: str = ""
    end: bool = False
    final: bool | None = None
    position: int = 0  # The samples of the stretch before these.
    id: int = 0
    samples: bytes = b""
    received: float = 0.0  # By the monotonic clock.


@dataclass
class Speakers:
    """What must be remembered to take their next message. A sender with no name is ""."""

    last_id: int = 0
    current: str = ""
    numbers: dict[str, int] = field(default_factory=dict)  # Of each one's last message.
    rates: dict[str, int] = field(default_factory=dict)  # Of those who are sending audio.
    began: float | None = None  # The current stretch of audio,
    position: int = 0  # and its samples so far.
    stop: str = "pause"  # What was last asked for, if nothing has been said since.

    def turn_to(self, sender: str) -> None:
        self.current = sender
        self.numbers[sender] = self.numbers.pop(sender, 0)
        for old in list(self.numbers)[:-_KEPT_SENDERS]:
            del self.numbers[old]
            self.rates.pop(old, None)


class Inbox:
    def __init__(self, path: Path | None, done: int) -> None:
        """The items up to the id `done` are in the transcript."""
        self._path = path
        self._database: sqlite3.Connection | None = None
        self.speakers = Speakers()
        self._queue = deque[Item]()
        self._added = asyncio.Event()
        self._unwritten: list[Item] = []
        self._done = done
        self.words = 0
        self.seconds = 0.0  # In the queue.
        self.unsaved = ""  # Why it cannot be written.
        if path and path.exists():
            self._load(path)
        self.speakers.last_id = max(self.speakers.last_id, done)
        self.saved = dict(self.speakers.numbers)  # What may be acknowledged.

    def _open(self, path: Path) -> sqlite3.Connection:
        if self._database is None:
            path.touch(0o600)
            self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_SETUP)
        return self._database

    def _load(self, path: Path) -> None:
        try:
            for id, fields, samples in self._open(path).execute("SELECT * FROM items ORDER BY id"):
                if id == _STATE_ID:
                    self.speakers = Speakers(**json.loads(fields))
                elif id > self._done:
                    self._enqueue(Item(*json.loads(fields))._replace(samples=samples))
        except (sqlite3.Error, TypeError, ValueError) as error:
            raise UserError(
                f"{path} is damaged ({error}). Move it elsewhere to go on without the input in it."
            ) from None

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def oldest(self) -> Item | None:
        return self._queue[0] if self._queue else None

    def add(self, item: Item) -> None:
        """It is translated at once, and may be acknowledged after `save`."""
        self.speakers.last_id += 1
        self._enqueue(item := item._replace(id=self.speakers.last_id))
        self._unwritten.append(item)

    def _enqueue(self, item: Item) -> None:
        self._queue.append(item)
        self._count(item, 1)
        self._added.set()

    def _count(self, item: Item, sign: int) -> None:
        if item.kind != "samples":
            self.words += sign * max(len(item.text.split()), 1)
        self.seconds += sign * len(item.samples) / BYTES_PER_SECOND

    async def take(self) -> Item:
        while not self._queue:
            self._added.clear()
            await self._added.wait()
        self._count(item := self._queue.popleft(), -1)
        return item

    def release(self, done: int) -> None:
        """The journal has all that the items up to this id gave."""
        self._done = done
        self._unwritten = [item for item in self._unwritten if item.id > done]

    def save(self) -> None:
        """What a full disk refuses stays in memory, unacknowledged, for the next try."""
        if self._path:
            rows = [(i.id, json.dumps(i[:-2]), i.samples) for i in self._unwritten]
            rows.append((_STATE_ID, json.dumps(asdict(self.speakers)), b""))
            try:
                ready = self._database if not self.unsaved else None
                with ready or self._open(self._path) as database:
                    database.execute("DELETE FROM items WHERE id <= ?", [self._done])
                    database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)
            except (OSError, sqlite3.Error) as error:
                self.unsaved = getattr(error, "strerror", None) or str(error)
                return
        self._unwritten = []
        self.saved = dict(self.speakers.numbers)
        self.unsaved = ""

    def erase_released(self) -> None:
        """`save` leaves copies of what it deletes in SQLite's log."""
        self.save()
        if self._database:
            with suppress(sqlite3.Error):
                self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()
        self._path = self._database = None
