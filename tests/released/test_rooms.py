"""The rooms that earlier releases kept."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from released.releases import EXPECTED
from serving import ended, read_until, receive, send, server, settle, text_of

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
