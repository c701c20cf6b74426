"""The HTTP and WebSocket API, of a real server over the toy translator."""

import json
import signal
import socket
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import srt
import toy
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from serving import (
    ended,
    error_of,
    eventually,
    read_until,
    receive,
    send,
    server,
    settle,
    text_of,
)
from websockets.exceptions import InvalidStatus

from simultrans import LiveTranslator
from simultrans.rooms.folder import stored_rooms

SOURCES, TARGETS = zip(*toy.pairs(8, 5), strict=True)
LIMITS = ["max_listeners=6", "max_message_bytes=4096", "max_glossary_bytes=2000", "silence=0"]


@pytest.fixture(scope="module")
def api(toy_model):
    with server("--model", toy_model, "--policy", "wait-k:7", *LIMITS) as client:
        yield client


@pytest.fixture
def room(api):
    room = api.open_room()
    yield room
    api.call("DELETE", room.path, room.key)


def say(speaker, sources):
    for source in sources:
        send(speaker, "text", text=source, end=True)


def expected(model, sources, policy="wait-k:7"):
    live = LiveTranslator(model, policy)
    return "".join(live.join(live.stream().push(text, True)) + "\n" for text in sources)


def test_early_late_and_returning_listeners_get_the_same_transcript(api, room, toy_model):
    early, late, returning = {}, {}, {}
    with api.listen(room) as listener, api.speak(room) as speaker:
        say(speaker, SOURCES[:3])
        with api.listen(room, "language=English") as lost:
            count = read_until(lost, returning, lambda message: message["count"] > 3)["count"]
        say(speaker, SOURCES[3:])
        settle(speaker, "end")
        read_until(listener, early, ended)
    for query, lines in (("", late), (f"after={count}", returning)):
        with api.listen(room, query) as listener:
            last = read_until(listener, lines, ended)
    text = expected(toy_model, SOURCES)
    assert text_of(early) == text_of(late) == text_of(returning) == text
    assert last["lines"][-1]["source"] == SOURCES[-1]
    assert api.transcript(room, "en.txt") == text
    for cues in (
        [cue.content for cue in srt.parse(api.transcript(room, "en.srt"))],
        [cue.text for cue in webvtt.from_string(api.transcript(room, "en.vtt"))],
    ):
        assert " ".join(cues).split() == text.split()


def test_rooms_keep_their_own_words_lag_and_glossary(api, room, toy_model):
    other = api.open_room()
    table = "vf;en\r\nana;Annabel\r\n".encode("utf-16")
    assert api.call("PUT", f"{other.path}/glossary", other.key, data=table).json() == {"en": 1}
    with api.speak(room) as quick, api.speak(other) as careful:
        send(quick, "lag", words=1)
        for word in ["ana", "pan", "hon", "miru", "ima", "stop"]:
            for speaker in (quick, careful):
                send(speaker, "text", text=word, end=word == "stop")
            receive(quick, lambda m, w=word: m["heard"].endswith(w) or w == "stop")
            eventually(lambda: api.transcript(room, "en.txt"))
        settle(quick), settle(careful, "end")
    assert api.transcript(room, "en.txt").startswith("ann ")
    assert "Annabel" in api.transcript(other, "en.txt")


def test_only_the_secret_opens_a_room_and_only_the_key_speaks(api, room):
    other = api.open_room()
    for token in (None, "wrong", room.key, room.room):
        for method in ("GET", "POST"):
            assert api.call(method, "/v1/rooms", token).status_code == 401
    for token in (None, room.room, other.key):
        assert api.call("DELETE", room.path, token).status_code == 401
        assert api.call("PUT", f"{room.path}/glossary", token, data="a,b").status_code == 401
        with api.socket(f"{room.path}/speak") as speaker:
            send(speaker, "hello", key=token) if token else send(speaker, "text", text="ana")
            assert error_of(speaker)["code"] == "wrong_key"
    with api.listen(room) as listener:
        send(listener, "text", text="ana")
        assert error_of(listener)["code"] == "read_only"
    public = [room.path, f"/audience/{room.room}", "/metrics", "/health", "/"]
    assert not any(room.key in api.call("GET", path).text for path in public)
    assert not any(room.room in api.call("GET", path).text for path in public[2:])
    assert api.call("GET", f"/v1/rooms/{'0' * 32}").json()["code"] == "no_room"
    assert api.transcript(room, "en.txt") == ""


def test_another_site_cannot_connect(api, room):
    for path in ("listen", "speak"):
        for origin in ("https://example.org", "null", "http://127.0.0.1:1", "http://["):
            with pytest.raises(InvalidStatus, match="403"):
                api.socket(f"{room.path}/{path}", origin=origin)
    with api.socket(f"{room.path}/listen", origin=api.base) as listener:
        assert receive(listener)["state"] == "waiting"


def test_limits_are_refused_by_name(api, room):
    listeners = [api.listen(room) for _ in range(7)]
    replies = [receive(listener) for listener in listeners]
    assert [reply.get("code") for reply in replies] == [None] * 6 + ["too_many_listeners"]
    for listener in listeners:
        listener.close()
    with api.speak(room) as speaker:
        send(speaker, "text", text="ana " * 2000)
        assert error_of(speaker)["code"] == "too_large"
    assert api.call("PUT", f"{room.path}/glossary", room.key, data="x" * 2001).status_code == 413
    refused = api.call("PUT", f"{room.path}/glossary", room.key, data="vf,en\nana,A\nana,B").json()
    assert refused["message"].startswith("The glossary, line 3: 'ana' is both")
    with api.listen(room, "language=fr") as listener:
        assert "only: en" in error_of(listener)["message"]


JUNK = st.recursive(
    st.none() | st.floats() | st.text(max_size=8) | st.sampled_from(["text", "lag", "audio"]),
    lambda inner: st.dictionaries(st.sampled_from(["type", "words", "rate", "key", "x"]), inner),
    max_leaves=5,
)


@given(junk=st.lists(JUNK, max_size=6))
def test_a_bad_message_is_answered_and_harms_nothing(api, junk):
    room = api.open_room()
    odd = ["[" * 2000, '{"type": "text", "text": "\\ud800"}', b"\0\0", "", '{"type": "lag"}']
    with api.speak(room) as speaker:
        for message in (*odd, json.dumps({"type": "text", "text": "x" * 400})):
            speaker.send(message)
            assert error_of(speaker)["code"] == "bad_message"
        for message in junk:
            speaker.send(json.dumps(message))
        send(speaker, "lag", words=7)
        say(speaker, SOURCES[:1])
        send(speaker, "end")
        receive(speaker, lambda message: message.get("state") == "ended")
    assert api.transcript(room, "en.txt") == TARGETS[0] + "\n"


def test_a_second_speaker_takes_over_and_a_dropped_one_loses_nothing(api, room):
    with api.speak(room) as first:
        send(first, "text", text=SOURCES[0])
        receive(first, lambda message: message["heard"])
        with api.speak(room) as second:
            assert error_of(first)["code"] == "replaced"
            send(second, "text", text=SOURCES[1])
    eventually(lambda: api.transcript(room, "en.txt") == f"{TARGETS[0]}\n{TARGETS[1]}\n")


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's socket queues")
def test_a_listener_that_never_reads_holds_up_nobody(api, room):
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    raw.connect(("127.0.0.1", int(api.base.rpartition(":")[2])))
    lines = {}
    with (
        api.socket(f"{room.path}/listen", sock=raw, max_queue=1, close_timeout=0),
        api.listen(room) as listener,
        api.speak(room) as speaker,
    ):
        say(speaker, SOURCES * 30)
        send(speaker, "end")
        read_until(listener, lines, ended)
        # The others have been let go. The system still holds what it could not deliver to this one.
        sockets = (row.split() for row in Path("/proc/net/tcp").read_text().splitlines())
        (queues,) = (row[4] for row in sockets if row[2].endswith(f":{raw.getsockname()[1]:04X}"))
        assert int(queues.partition(":")[0], 16) > 0
    assert len(lines) == 240


def test_closing_at_once_cancels_nothing_and_the_source_is_a_language_too(api, room):
    with api.socket(f"{room.path}/speak") as speaker:
        send(speaker, "hello", key=room.key)
        for word in " ".join(SOURCES).split():
            send(speaker, "text", text=word, end=word == "stop")
        send(speaker, "end")
    with api.listen(room, "language=vf") as listener:
        read_until(listener, lines := {}, ended)
    assert text_of(lines) == api.transcript(room, "vf.txt") == "\n".join([*SOURCES, ""])
    assert " ".join(cue.content for cue in srt.parse(api.transcript(room, "vf.srt"))).split() == (
        " ".join(SOURCES).split()
    )
    assert api.transcript(room, "en.txt").count("\n") == len(SOURCES)


def test_words_that_draw_no_translation_still_reach_a_lines_source(api, room):
    with api.listen(room) as listener, api.speak(room) as speaker:
        send(speaker, "lag", words=1)
        for word in [*SOURCES[0].split(), "♪", "stop", "stop"]:
            send(speaker, "text", text=word)
            receive(speaker, lambda m, w=word: m["heard"].endswith(w) and not m["delay"])
        send(speaker, "end")
        messages = list(map(json.loads, listener))
    sources = [line["source"] for message in messages for line in message["lines"]]
    assert sources[-1] == f"{SOURCES[0]} ♪ stop stop" == api.transcript(room, "vf.txt").strip()


def test_an_unknown_route_and_an_aborted_upload_harm_nothing(api, room):
    assert api.call("GET", "/v1/nothing").json()["code"] == "no_route"
    assert api.call("POST", f"{room.path}/qr.svg").status_code == 405
    with socket.create_connection(("127.0.0.1", int(api.base.rpartition(":")[2]))) as raw:
        head = f"PUT {room.path}/glossary HTTP/1.1\r\nhost: a\r\ncontent-length: 99\r\n"
        raw.sendall(f"{head}authorization: Bearer {room.key}\r\n\r\nvf,en".encode())
    eventually(lambda: 'code="cut_short"' in api.call("GET", "/metrics").text)


def test_health_and_metrics(api, room):
    def words():
        families = text_string_to_metric_families(api.call("GET", "/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(s.value for s in samples if s.name == "simultrans_words_total")

    before = words()
    with api.speak(room) as speaker:
        say(speaker, SOURCES[:1])
        settle(speaker)
    assert words() - before == len(TARGETS[0].split())
    assert api.call("GET", "/health").json()["status"] == "ok"


@pytest.mark.slow
def test_rooms_links_and_words_outlast_a_killed_server(toy_model, tmp_path, cli):
    options = ["--model", toy_model, "--policy", "wait-k:7", "--out", tmp_path, "max_rooms=2"]
    options += ["max_messages_per_second=5"]
    lines = {}
    with server(*options, secret=None) as first:
        room, done = SimpleNamespace(**first.call("GET", "/v1/rooms", first.secret).json()[0]), None
        room.path, done = f"/v1/rooms/{room.room}", first.open_room()
        assert room.speaker in first.printed and room.audience in first.printed
        assert first.call("POST", "/v1/rooms", first.secret).json()["code"] == "too_many_rooms"
        assert "Another process" in cli("serve", "--port", 0, *options).error
        with first.speak(done) as speaker:
            say(speaker, SOURCES[:1])
            for _ in range(40):
                send(speaker, "text", text="")
            assert error_of(speaker)["code"] == "too_fast"
        first.call("DELETE", done.path, done.key)
        with first.listen(room) as listener, first.speak(room) as speaker:
            say(speaker, SOURCES[:2])
            count = read_until(listener, lines, lambda _: text_of(lines).count("end") == 2)["count"]
            first.process.kill()
    assert (tmp_path / "secret").stat().st_mode & 0o077 == 0

    with server(*options, secret=None) as second:
        assert second.transcript(done, "en.txt") == TARGETS[0] + "\n"
        with second.listen(room, f"after={count}") as listener, second.speak(room) as speaker:
            say(speaker, SOURCES[2:3])
            read_until(listener, lines, lambda _: text_of(lines).count("end") == 3)
            send(speaker, "text", text=SOURCES[3])
            receive(speaker, lambda message: message["heard"] == SOURCES[3])
            second.process.send_signal(signal.SIGTERM)
            second.process.wait(60)
    assert text_of(lines).splitlines() == list(TARGETS[:3])
    assert (tmp_path / "ended" / f"{done.room}.en.txt").read_text() == TARGETS[0] + "\n"
    (state,) = (state for state, _ in stored_rooms(tmp_path) if state.id == room.room)
    assert [line.text.strip() for line in state.current.targets["en"].lines.values()] == list(
        TARGETS[:4]
    )


def test_tls(toy_model, tmp_path, cli):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    options = ["--model", toy_model, "--policy", "wait-k:7", "--tls-cert", certificate]
    assert "Cannot use the certificate" in cli("serve", *options).error
    with server(*options, "--tls-key", key, "silence=0.3") as api:
        assert api.base.startswith("https://127.0.0.1:")
        room = SimpleNamespace(
            **api.call("POST", "/v1/rooms", api.secret, verify=certificate).json()
        )
        room.path = f"/v1/rooms/{room.room}"
        api.socket_options["ssl"] = ssl.create_default_context(cafile=certificate)
        with api.listen(room) as listener, api.speak(room) as speaker:
            send(speaker, "text", text=SOURCES[0])  # Only the silence after it ends this.
            read_until(listener, lines := {}, lambda _: text_of(lines) == TARGETS[0] + "\n")
        assert "Cannot listen" in cli("serve", *options[:4], "--port", api.base.split(":")[2]).error
