"""A client written from the manual of release 2 (commit ab7fc46), which passes this file too.

It uses every route and message of `/v1`, and knows nothing that came later. Do not adapt it.
"""

import json
from contextlib import contextmanager
from pathlib import Path

import av
import pytest
import requests
import srt
import webvtt
from serving import SECRET, server
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

pytestmark = pytest.mark.slow

STATES = {"waiting", "live", "paused", "ended"}
STATUS = {"state", "heard", "lag", "wanted_lag", "delay", "behind", "listeners", "terms", "unsaved"}


class Room:
    def __init__(self, base):
        self.base = base
        opened = self.call("POST", "/v1/rooms", SECRET)
        assert opened.status_code == 201
        self.links = opened.json()
        self.path, self.key = f"/v1/rooms/{self.links['room']}", self.links["key"]

    def call(self, method, path, token=None, headers=None, **options):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        return requests.request(method, self.base + path, headers=headers, timeout=90, **options)

    def socket(self, name):
        url = f"{self.base.replace('http', 'ws')}{self.path}/{name}"
        return connect(url, proxy=None, max_queue=None)

    @contextmanager
    def speaker(self):
        with self.socket("speak") as socket:
            send(socket, type="hello", key=self.key)
            status(socket, lambda _: True)
            yield socket

    def text(self, name="de.txt"):
        return self.call("GET", f"{self.path}/transcripts/{name}").text


def send(socket, **fields):
    socket.send(json.dumps(fields))


def reply(socket):
    message = json.loads(socket.recv(90))
    assert message["type"] in ("status", "error")
    assert message["type"] == "error" or (message.keys() >= STATUS and message["state"] in STATES)
    return message


def status(socket, wanted):
    while not wanted(message := reply(socket)):
        assert message["type"] == "status", message
    return message


def refusal(socket):
    """Its code, and that with which the socket closes."""
    while (message := json.loads(socket.recv(90)))["type"] != "error":
        pass
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(90)
    return message["code"], closed.value.rcvd.code


def listen(room, query, count=0):
    """To the end of the talk. Returns each line's text and source, and the count."""
    texts, sources = {}, {}
    with room.socket(f"listen?{query}&after={count}") as socket:
        for message in map(json.loads, socket):
            assert (message["type"], message["after"]) == ("words", count)
            assert message["state"] in STATES
            count = message["count"]
            for line in message["lines"]:
                texts[line["line"]] = texts.get(line["line"], "") + line["text"]
                sources[line["line"]] = line["source"]
    assert message["state"] == "ended"
    return list(texts.values()), list(sources.values()), count


@pytest.fixture(scope="module")
def base():
    options = ["--model", "google-t5/t5-small", "--pair", "en-de", "--pair", "en-fr"]
    with server(*options, "--asr", "openai/whisper-base", "silence=0") as api:
        yield api.base


def test_the_routes(base):
    room = Room(base)
    assert room.links.keys() >= {"room", "key", "speaker", "audience", "overlay"}
    assert room.links in room.call("GET", "/v1/rooms", SECRET).json()
    for page in ("speaker", "audience", "overlay"):
        assert requests.get(room.links[page], timeout=90).text.startswith("<!doctype html>")
    described = room.call("GET", room.path).json()
    assert (described["state"], described["audio"]) == ("waiting", True)
    assert described["source"] == {"code": "en", "name": "English"}
    assert [language["code"] for language in described["languages"]] == ["de", "fr"]
    assert room.call("GET", f"{room.path}/qr.svg").headers["content-type"] == "image/svg+xml"
    assert room.call("GET", "/health").json().keys() >= {"status", "version"}
    metrics = room.call("GET", "/metrics").text
    for name in ("rooms", "listeners", "behind_seconds", "words", "refusals", "delay_seconds"):
        assert f"simultrans_{name}" in metrics

    glossary, tabs = f"{room.path}/glossary", {"Content-Type": "text/tab-separated-values"}
    assert room.call("PUT", glossary, room.key, data="en,de\na,b\n").json() == {"de": 1, "fr": 0}
    assert room.call("DELETE", glossary, room.key).json() == {"de": 0, "fr": 0}
    table = "en\tde\tfr\ngarden\tSchlosspark\tparc\n"
    assert room.call("PUT", glossary, room.key, tabs, data=table).json() == {"de": 1, "fr": 1}
    with room.speaker() as speaker:
        send(speaker, type="text", text="The garden is")
        status(speaker, lambda message: message["heard"] == "The garden is")
        assert room.call("DELETE", room.path, room.key).json()["state"] == "ended"
    assert "Schlosspark" in room.text() and "parc" in room.text("fr.txt")
    assert [cue.content for cue in srt.parse(room.text("de.srt"))] == room.text().splitlines()
    assert [cue.text for cue in webvtt.from_string(room.text("de.vtt"))] == room.text().splitlines()

    for method, path, token, code, number in (
        ("POST", "/v1/rooms", room.key, "wrong_key", 401),
        ("GET", f"/v1/rooms/{'0' * 32}", None, "no_room", 404),
        ("GET", f"{room.path}/transcripts/ja.txt", None, "no_language", 404),
        ("GET", f"{room.path}/transcripts/de.doc", None, "no_format", 404),
        ("DELETE", room.path, room.key, "ended", 409),
    ):
        refused = room.call(method, path, token)
        assert (refused.status_code, refused.json()["code"]) == (number, code)
        assert refused.json()["message"]


def test_the_messages(base):
    room = Room(base)
    with av.open(Path(__file__).parents[2] / "simultrans/data/sample.opus") as recording:
        resampler = av.AudioResampler("s16", "mono", 22_050)
        frames = [out for frame in recording.decode(audio=0) for out in resampler.resample(frame)]
    with room.speaker() as speaker:
        send(speaker, type="lag", words=5)
        status(speaker, lambda message: message["wanted_lag"] == 5)
        send(speaker, type="text", text="The train is late.", end=True)
        for guess in ("the bus", "the bus is", "the bus is here"):
            send(speaker, type="text", text=guess, final=False)
        send(speaker, type="text", text="The bus is not here.", final=True, end=True)
        send(speaker, type="text", text="We will")
        status(speaker, lambda message: message["heard"] == "We will")
        send(speaker, type="text", text="walk")
        send(speaker, type="pause")
        send(speaker, type="unknown")  # Its refusal comes once the pause has been carried out.
        assert status(speaker, lambda message: message["type"] == "error")["code"] == "bad_message"
        assert len(room.text().splitlines()) == 3
        assert room.call("GET", room.path).json()["state"] == "paused"

        send(speaker, type="audio", rate=22_050)
        for frame in frames:
            speaker.send(frame.to_ndarray().tobytes())
        send(speaker, type="end")
        status(speaker, lambda message: message["state"] == "ended")
    texts, sources, count = listen(room, "language=de")
    assert "".join(text.strip() + "\n" for text in texts) == room.text()
    assert sources[:3] == ["The train is late.", "The bus is not here.", "We will walk"]
    assert "not safe" in sources[-1] and "Wasser" in " ".join(texts[3:])
    assert listen(room, "language=de", count - 1)[0] == [f" {texts[-1].split()[-1]}"]
    assert "eau" in "".join(listen(room, "language=fr")[0])


def test_the_refusals_of_sockets(base):
    room = Room(base)
    with room.socket("speak") as speaker:
        send(speaker, type="hello", key="wrong")
        assert refusal(speaker) == ("wrong_key", 4401)
    with room.socket("listen?language=ja") as listener:
        assert refusal(listener) == ("no_language", 4404)
    with room.socket("listen") as listener:
        send(listener, type="text", text="Hello")
        assert refusal(listener) == ("read_only", 4403)
    with room.speaker() as first, room.speaker():
        assert refusal(first) == ("replaced", 4409)
