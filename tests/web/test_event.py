"""A day in a hall, over the API: talks, several languages, drafts, terms and caption services."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import llama
import pytest
import recording
import requests
import srt
import toy
from serving import SECRET, error_of, eventually, read_until, receive, send, server, settle

SOURCES, TARGETS = zip(*toy.pairs(6, 5), strict=True)


@pytest.fixture(scope="module")
def api(toy_model):
    with server("--model", toy_model, "--policy=wait-k:7", "max_listeners=3") as client:
        yield client


def say(socket, *texts):
    for text in texts:
        send(socket, "text", text=text, end=True)


def test_talks_follow_one_another_under_the_same_links_and_outlast_a_kill(toy_model, tmp_path):
    (tmp_path / "terms.csv").write_text("vf,en\nnothing,ever\n")
    rooms = ["Hall <1>", {"name": 2, "glossary": "terms.csv"}]
    config = {"model": str(toy_model), "policy": "wait-k:7", "rooms": rooms, "out": "kept"}
    (tmp_path / "event.yaml").write_text(json.dumps(config))
    with server("--config", tmp_path / "event.yaml") as api:
        listed = api.call("GET", "/v1/event", SECRET).json()
        assert [room["name"] for room in listed] == ["Hall <1>", "2"]
        room, lines = api.open_room(), {}
        with api.speak(room) as socket, api.listen(room) as listener:
            say(socket, *SOURCES[:2])
            send(socket, "talk", title="Später / heute")
            say(socket, SOURCES[2])
            read_until(listener, lines, lambda m: m["talk"] == 2 and m["after"] == 0)
            settle(socket)
        assert lines[1].strip() == TARGETS[1]
        assert api.call("POST", f"{room.path}/talks").status_code == 401
        assert api.call("POST", f"{room.path}/talks", room.key).json()["talk"] == 3
        with api.speak(room) as socket:
            say(socket, *SOURCES[3:5])
            settle(socket)
        assert api.call("DELETE", f"{room.path}/lines/0", room.key).ok
        assert api.call("DELETE", f"/v1/rooms/{listed[0]['room']}", SECRET).ok
    (tmp_path / "terms.csv").write_text("vf,en\nnothing,again\n")
    with server("--config", tmp_path / "event.yaml") as api:
        assert len(api.call("GET", "/v1/event", SECRET).json()) == 3, "A closed room stays closed."
        terms = api.call("GET", f"/v1/rooms/{listed[1]['room']}/glossary", SECRET).json()
        assert terms == {"en": {"nothing": "again"}}
        talks = api.call("GET", f"{room.path}/talks").json()
        assert [(t["title"], t["state"]) for t in talks][1:] == [
            ("Später / heute", "ended"),
            ("", "paused"),
        ]
        texts = [api.transcript(room, f"en.txt?talk={n}").splitlines() for n in (1, 2, 3)]
        assert texts == [list(TARGETS[:2]), [TARGETS[2]], [TARGETS[4]]]
        clean = api.call("GET", f"{room.path}/transcripts/en.srt?talk=2&version=clean")
        (cue,) = srt.parse(clean.text)
        assert cue.content.split() == TARGETS[2].split() and cue.start.total_seconds() == 0
        assert "talk-2-Sp%C3%A4ter-heute.en.clean.srt" in clean.headers["content-disposition"]
        with api.listen(room, "after=3&seen=2") as late:
            message = receive(late)
        assert (message["after"], message["struck"]) == (0, [0]) and TARGETS[3] not in str(message)

        delete = [
            api.call("DELETE", f"{room.path}/talks/{n}", key)
            for n, key in ((1, room.key), (3, SECRET), (1, SECRET))
        ]
        assert [response.status_code for response in delete] == [401, 409, 200]
        assert api.call("GET", f"{room.path}/transcripts/en.txt?talk=1").status_code == 404
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("kept/*/**/*") if path.is_file())
    assert TARGETS[2].encode() in stored and SOURCES[0].encode() not in stored


def test_a_draft_is_sent_to_those_who_ask_and_changes_no_word(api):
    room, words = api.open_room(), SOURCES[0].split()
    with (
        api.speak(room) as socket,
        api.listen(room, "draft=true") as keen,
        api.listen(room) as plain,
    ):
        send(socket, "text", text=" ".join(words[:3]))
        message = receive(keen, lambda m: m["draft"]["text"])
        assert (
            message["count"] == 0 and message["draft"]["text"].split()[0] == TARGETS[0].split()[0]
        )
        say(socket, " ".join(words[3:]))
        for listener in (keen, plain):
            last = read_until(listener, lines := {}, lambda m: m["count"] == len(words))
            assert lines[0].strip() == TARGETS[0]
        assert "draft" not in last


def test_terms_are_added_listed_and_removed_and_a_screen_is_no_listener(api):
    room = api.open_room()
    glossary = f"{room.path}/glossary"
    api.call("PUT", glossary, room.key, data="vf,en\npan,loaf\n")
    api.call("POST", glossary, room.key, data="vf,en\nki,oaks\n")
    api.call("PATCH", glossary, room.key, json={"terms": {"en": {"pan": None, "su": "homes"}}})
    assert api.call("GET", glossary, room.key).json() == {"en": {"ki": "oaks", "su": "homes"}}
    assert api.call("PATCH", glossary, room.key, json={"terms": 1}).status_code == 400
    with api.listen(room), api.listen(room), api.listen(room) as third:
        receive(third)
        with api.listen(room) as phone, api.listen(room, "screen=true") as overlay:
            assert (receive(phone)["type"], receive(overlay)["type"]) == ("error", "words")


def test_captions_reach_zoom_and_youtube_in_order_though_they_fail_at_first(api):
    posts = []

    class StandIn(BaseHTTPRequestHandler):
        def reply(self, status, text=b""):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text)

        def do_GET(self):
            self.reply(200, b"40")

        def do_POST(self):
            address, body = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers["content-length"])),
            )
            assert ("charset" in self.headers["content-type"]) == (address.path == "/zoom")
            first = all(post[0] != address.path for post in posts)
            posts.append((address.path, address.query, body.decode()))
            self.reply(503 if first else 200)

        def log_message(self, *_):
            pass

    def sent(path):
        return [(parse_qs(query), body) for own, query, body in posts if own == path]

    room, dead = api.open_room(), api.open_room()
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{service.server_port}"
        for name in ("zoom", "youtube"):
            address = {"url": f"{base}/{name}?signature=a%2Cb=="}
            assert (
                api.call("PUT", f"{room.path}/outputs/{name}", room.key, json=address).status_code
                == 401
            )
            assert api.call("PUT", f"{room.path}/outputs/{name}", SECRET, json=address).ok
        eventually(lambda: api.call("GET", "/v1/event", SECRET).ok)
        with api.speak(room) as socket:
            say(socket, *SOURCES[:2])
            wanted = " ".join(TARGETS[:2]).split()
            eventually(lambda: "".join(body for _, body in sent("/zoom")[1:]).split() == wanted)
            eventually(lambda: len(sent("/youtube")) == len(sent("/zoom")))
        service.shutdown()
    numbers = [int(query["seq"][0]) for query, _ in sent("/zoom")]
    assert numbers == [41, *range(41, 40 + len(numbers))] and sent("/zoom")[0][0]["lang"] == [
        "en-US"
    ]
    assert all(query.startswith("signature=a%2Cb==&seq=") for _, query, _ in posts)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}\n.+\n", sent("/youtube")[0][1])

    api.call("PUT", f"{dead.path}/outputs/zoom", SECRET, json={"url": f"{base}/gone?secret=1"})
    with api.speak(dead) as socket:
        say(socket, SOURCES[0])
        settle(socket)
    assert api.transcript(dead, "en.txt").strip() == TARGETS[0]
    event = eventually(
        lambda: "failing" in (text := api.call("GET", "/v1/event", SECRET).text) and text
    )
    assert "secret=1" not in event


@pytest.mark.slow
def test_each_listener_gets_one_transcript_of_speakers_of_two_languages(tmp_path):
    options = ["--model=google-t5/t5-small", "--pair=en-de", "--prompt=", "--policy=wait-k:9"]
    options += ["--model=google/flan-t5-small", "--pair=de-en", "--out", tmp_path]
    options += ["--prompt=Translate German to English: {text}"]
    with server(*options) as api, api.speak(room := api.open_room()) as socket:
        say(socket, "The train is late.", "Ich habe eine Frage.")
        send(socket, "language", code="German")
        send(socket, "text", text="Hotel und")
        eventually(lambda: "Hotel und" in api.transcript(room, "de.txt"))
    with server(*options) as api, api.speak(room) as socket:
        send(socket, "language", code=None)
        say(socket, "We are waiting for the bus.")
        settle(socket)
        german, english = (api.transcript(room, f"{tag}.txt").splitlines() for tag in ("de", "en"))
    assert "Zug" in german[0] and german[1:3] == ["Ich habe eine Frage.", "Hotel und"]
    assert english[::3] == ["The train is late.", "We are waiting for the bus."]
    assert "question" in english[1] and "Bus" in german[3] and len(german) == 4


@pytest.mark.slow
def test_speech_is_captioned_with_no_translator():
    with (
        server("--asr", "openai/whisper-base") as api,
        api.speak(room := api.open_room()) as socket,
    ):
        send(socket, "audio", rate=16000)
        for block in recording.np.array_split(recording.samples(), 20):
            socket.send(recording.pcm(block))
        settle(socket, "end")
        assert "museum" in api.transcript(room, "en.txt")
        assert "fountain" in api.transcript(room, "en.vtt?version=clean")


@pytest.mark.slow
@llama.needs_llama
def test_a_model_server_that_restarts_in_mid_sentence_costs_no_word(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SIMULTRANS_API_KEY", llama.KEY)
    with llama.Server(llama.converted(tmp_path_factory.getbasetemp())) as model:
        options = ["--model", model.url, "--pair=en-fr", "--policy=wait-k:3", "silence=0"]
        with server(*options) as api, api.speak(room := api.open_room()) as socket:
            send(socket, "text", text="My sister lives near")
            before = eventually(lambda: api.transcript(room, "fr.txt").strip())
            model.kill()
            say(socket, "the sea.", "The train is late.")
            assert "is kept" in receive(socket, lambda m: m.get("warning"))["warning"]
            model.start()
            receive(socket, lambda m: m["type"] == "error" or m["warning"] == "")
            settle(socket)
            first, second = api.transcript(room, "fr.txt").splitlines()
    assert first.startswith(before) and len(first) > len(before)
    assert "sister" not in first and second != "The train is late."


def test_a_renewed_link_shuts_out_whoever_has_only_the_old_one(api):
    room = api.open_room()
    for path in ("key", "link"):
        assert api.call("POST", f"{room.path}/{path}", room.key).status_code == 401
    with api.speak(room) as speaker, api.listen(room) as listener:
        moved = api.call("POST", f"{room.path}/link", SECRET).json()
        assert error_of(listener)["code"] == "no_room"
        assert receive(speaker, lambda status: status["room"] == moved["room"] != room.room)
        for path in ("", "/talks", "/qr.svg", "/transcripts/en.txt"):
            assert api.call("GET", room.path + path).status_code == 404
        assert api.call("GET", room.path, room.key).json()["room"] == moved["room"]
        key = api.call("POST", f"{room.path}/key", SECRET).json()["key"]
        assert error_of(speaker)["code"] == "wrong_key"
    assert [api.call("GET", room.path, each).ok for each in (room.key, key)] == [False, True]


def test_a_message_is_taken_once_by_its_own_number(api):
    room = api.open_room()
    for numbers in ([2, 5], [5, 2, 9]):
        with api.speak(room, sender="a", numbered=True) as speaker:
            for number in numbers:
                send(speaker, "text", text=SOURCES[number % 6], end=True, number=number)
            send(speaker, "text", text=7, number=numbers[-1] + 1)
            assert error_of(speaker)["number"] == numbers[-1] + 1
    assert api.call("POST", f"{room.path}/talks/1/end", room.key).json()["state"] == "ended"
    assert api.transcript(room, "vf.txt").splitlines() == [SOURCES[n] for n in (2, 5, 3)]


def test_odd_requests_are_refused_in_plain_words(api):
    room, other = api.open_room(), api.open_room()
    assert api.call("PATCH", room.path, SECRET, json={"name": "Saal"}).json()["name"] == "Saal"
    assert api.call("PATCH", other.path, SECRET, json={"name": " saal"}).status_code == 409
    packed = gzip.compress(b"vf,en\n" + b"a,b\n" * 1_000_000)
    for name in ("glossary", "context"):
        assert api.call("PUT", f"{room.path}/{name}", room.key, data=packed).status_code == 413
    small = gzip.compress(b"vf,en\na,b\n")
    assert api.call("PUT", f"{room.path}/glossary", room.key, data=small).json() == {"en": 1}
    with api.speak(room) as speaker:
        say(speaker, SOURCES[0])
        settle(speaker)
    for line, text, status in ((0, " ", 400), (0, "x" * 400, 400), (1, "ana", 404)):
        response = api.call("PATCH", f"{room.path}/lines/{line}", room.key, json={"text": text})
        assert response.status_code == status
    assert api.transcript(room, "vf.txt") == SOURCES[0] + "\n"
    page = requests.get(f"{api.base}/audience", headers={"accept": "text/html"})
    assert page.text.startswith("There is no such page.")


@pytest.mark.slow
def test_a_speaker_who_stops_answering_is_no_longer_live(api):
    with api.speak(room := api.open_room(), sender="a", heartbeat=True) as speaker:
        send(speaker, "text", text="ana pan")
        with api.listen(room) as listener:
            for state in ("live", "paused"):
                assert receive(listener, lambda message, s=state: message["state"] == s)
