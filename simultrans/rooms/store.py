"""A room's events, in an SQLite file of its own. What is deleted from it is overwritten."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from simultrans.errors import UserError
from simultrans.files import check_version
from simultrans.rooms import events
from simultrans.rooms.events import Event
from simultrans.rooms.state import RoomState, apply
from simultrans.upgrades.formats import FORMATS

_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = 100;
"""
_TABLES = f"""
    PRAGMA user_version = {FORMATS["room"]};
    CREATE TABLE events (id INTEGER PRIMARY KEY, slot TEXT UNIQUE, talk INT, line INT, fields TEXT);
    CREATE INDEX lines ON events (talk, line);
    CREATE TABLE inbox (id INTEGER PRIMARY KEY, fields TEXT, samples BLOB);
"""


def _encode(event: Event) -> str:
    fields = {"type": type(event).__name__, **vars(event)}
    if isinstance(event, events.Item):
        del fields["samples"], fields["received"]
    return json.dumps(fields, ensure_ascii=False)


def decode(fields: dict) -> Event:
    return events.KINDS[fields.pop("type")](**fields)


class Store:
    """One thread at a time may use it. With no path, it is in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(self.path or ":memory:", check_same_thread=False)
            connection.executescript(_SETTINGS)
            self._connection = connection
        return self._connection

    def create(self, first: Sequence[Event]) -> None:
        if self.path:
            self.path.touch(0o600)  # It holds the addresses that captions are sent to.
        self._database.executescript(_TABLES)
        self.write(first)
        self.close()

    def write(self, new: Sequence[Event]) -> None:
        """All or none. They outlast the process at once, and a power cut after `sync`."""
        with self._database as database:
            for event in new:
                self._write(database, event)

    def _write(self, database: sqlite3.Connection, event: Event) -> None:
        match event:
            case events.Item():
                row = (event.id, _encode(event), event.samples)
                database.execute("INSERT INTO inbox VALUES (?, ?, ?)", row)
                return
            case events.TalkDeleted():
                database.execute("DELETE FROM events WHERE talk = ?", [event.talk])
                return
            case events.Checkpoint():
                database.execute("DELETE FROM inbox WHERE id <= ?", [event.done])
            case events.Struck():
                self._blank(database, event)
        place = [getattr(event, key, None) for key in ("talk", "line")]
        if not isinstance(event, events.TalkEvent):
            place = [None, None]
        database.execute(
            "INSERT OR REPLACE INTO events (slot, talk, line, fields) VALUES (?, ?, ?, ?)",
            (event.slot, *place, _encode(event)),
        )

    @staticmethod
    def _blank(database: sqlite3.Connection, struck: events.Struck) -> None:
        query = "SELECT id, fields FROM events WHERE talk = ? AND line = ?"
        for id, fields in database.execute(query, (struck.talk, struck.line)).fetchall():
            event = decode(json.loads(fields))
            assert isinstance(event, events.LineEvent)
            if kept := event.blanked():
                database.execute("UPDATE events SET fields = ? WHERE id = ?", (_encode(kept), id))
            else:
                database.execute("DELETE FROM events WHERE id = ?", [id])

    def scrub(self) -> None:
        """A row that SQLite has moved from one page to another leaves a copy, until this."""
        self._database.execute("VACUUM")

    def sync(self) -> None:
        """This also empties SQLite's log, which holds copies of what has been deleted."""
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """It opens again when it is next used."""
        if self._connection and self.path:
            self._connection.close()
            self._connection = None

    def load(self, id: str) -> RoomState:
        """Without the lines of the talks that are exported."""
        with self._reading() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            fields = {"format": "simultrans-room", "format_version": version}
            check_version(fields, self.path or Path(), "room")
            opened, *rest = self._select("line IS NULL")
            assert isinstance(opened, events.Opened)
            state = RoomState(id, opened)
            for event in rest:
                apply(state, event)
            for fields, samples in database.execute(
                "SELECT fields, samples FROM inbox ORDER BY id"
            ):
                item = decode(json.loads(fields))
                assert isinstance(item, events.Item)
                apply(state, replace(item, samples=samples))
            for talk in state.talks.values():
                if talk.exported:
                    talk.forget_lines()
                else:
                    for event in self.lines(talk.number):
                        apply(state, event)
        return state

    def lines(self, talk: int) -> Iterator[Event]:
        with self._reading():
            yield from self._select("talk = ? AND line IS NOT NULL", talk)

    def _select(self, condition: str, *values: int) -> Iterator[Event]:
        query = f"SELECT fields FROM events WHERE {condition} ORDER BY id"
        return (decode(json.loads(fields)) for (fields,) in self._database.execute(query, values))

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._database
        except UserError:
            raise
        except (sqlite3.Error, LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.path} is damaged ({error!r}). Restore it, or move it elsewhere."
            ) from None
