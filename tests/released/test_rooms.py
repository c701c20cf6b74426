"""The rooms that earlier releases kept."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from released.releases import EXPECTED
from serving import ended, read_until, receive, send, server, settle, text_of

from simultrans.rooms.events import Item
from simultrans.rooms.folder import stored_rooms

pytestmark = pytest.mark.slow


def room_of(fields):
    return SimpleNamespace(**fields, path=f"/v1/rooms/{fields['room']}")


def test_rooms_of_version_1_open_whole_and_the_open_one_goes_on(stored):
    stored("v2")
    rooms = EXPECTED["v2"]["rooms"]
    over = room_of(rooms["ended"])
    going = room_of(rooms["open"])
    with server(*rooms["serve"].split(), secret=None) as api:
        assert f"{going.room}#{going.key}" in api.printed
        assert api.call("GET", over.path).json()["state"] == "ended"
        for room in (over, going):
            assert {name: api.transcript(room, name) for name in room.downloads} == room.downloads
        with api.listen(going, "language=de") as listener, api.speak(going) as speaker:
            send(speaker, "text", text="The garden is closed today.", end=True)
            status = receive(speaker, lambda message: message["state"] == "live")
            assert (status["wanted_lag"], status["terms"]) == (4, 1)
            send(speaker, "end")
            read_until(listener, lines := {}, ended)
    earlier, _, added = text_of(lines).partition(going.downloads["de.txt"])
    assert list(lines) == [0, 1, 2, 3] and not earlier and "Schlosspark" in added
    assert Path(f"rooms/ended/{going.room}.de.txt").read_text() == text_of(lines)


def test_rooms_of_version_3_keep_their_talks_their_strikes_and_their_output(stored):
    stored("v3")
    rooms = EXPECTED["v3"]["rooms"]
    said = rooms["said"]
    over = room_of(rooms["ended"])
    going = room_of(rooms["open"])
    with server(*rooms["serve"].split(), secret=None) as api:
        assert f"{going.room}#{going.key}" in api.printed
        listed = {room["room"]: room for room in api.call("GET", "/v1/event", api.secret).json()}
        assert list(listed[going.room]["outputs"]) == ["zoom"]
        assert api.call("DELETE", f"{going.path}/outputs/zoom", api.secret).ok
        for room in (over, going):
            assert api.call("GET", f"{room.path}/talks").json() == room.talks
            assert {name: api.transcript(room, name) for name in room.downloads} == room.downloads
            assert api.transcript(room, "vf.txt?talk=1").splitlines() == [said[0], said[2]]
        with api.speak(going) as speaker:
            send(speaker, "text", text=said[6], end=True)
            settle(speaker)
        assert api.transcript(going, "vf.txt").splitlines() == said[4:]
    kept = b"".join(path.read_bytes() for path in Path("rooms").rglob("*") if path.is_file())
    assert said[0].encode() in kept and said[1].encode() not in kept, "The struck line is erased."


def test_what_a_killed_server_had_accepted_is_carried_over(stored):
    stored("v3")
    (journal,) = Path().glob("*/open/*.jsonl")
    with journal.open("a") as file:
        file.write('{"language": "en", "li')
    journal.with_suffix(".inbox").unlink(missing_ok=True)
    rows = [
        (0, json.dumps({"last_id": 901, "current": "a", "numbers": {"a": 7}}), b""),
        (901, json.dumps(["samples", 3.5, "", False, None, 1600, 901]), b"\1\2"),
    ]
    with closing(sqlite3.connect(journal.with_suffix(".inbox"))) as inbox, inbox:
        inbox.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, fields TEXT, samples BLOB)")
        inbox.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)
    for _ in range(2):
        (state,) = (state for state, _ in stored_rooms(journal.parents[1]) if not state.closed)
        assert list(state.inbox) == [Item("samples", 3.5, position=1600, id=901, samples=b"\1\2")]
        assert state.senders.numbers == {"a": 7}
    assert not list(journal.parent.iterdir())


def test_a_damaged_talk_is_named_and_its_room_opens_once_it_is_moved(stored, caplog):
    stored("v3")
    id = EXPECTED["v3"]["rooms"]["open"]["room"]
    damaged = Path(f"rooms/talks/{id}/1.jsonl")
    damaged.write_text("{\n")
    assert id not in [state.id for state, _ in stored_rooms(Path("rooms"))]
    assert f"{damaged} is damaged" in caplog.text
    damaged.unlink()
    (state,) = (state for state, _ in stored_rooms(Path("rooms")) if state.id == id)
    assert 1 not in state.talks and state.current.words
