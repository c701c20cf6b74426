"""The application on Ray Serve, with two translator replicas."""

import socket

import psutil
import pytest
import toy
from serving import SECRET, Client, ended, eventually, read_until, receive, send, settle, text_of

from simultrans import LiveTranslator
from simultrans.cluster.session import ray_session

pytestmark = pytest.mark.slow


def replicas():
    titled = (
        p for p in psutil.Process().children(recursive=True) if p.status() != psutil.STATUS_ZOMBIE
    )
    return [p for p in titled if ":Translators" in " ".join(p.cmdline())]


def test_no_word_is_lost_or_repeated_when_a_replica_dies(toy_model, monkeypatch):
    monkeypatch.setenv("SIMULTRANS_SECRET", SECRET)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    sources = [source for source, _ in toy.pairs(6, 3)]
    live = LiveTranslator(toy_model, "wait-k:2")
    wanted = "".join(live.join(live.stream().push(text, True)) + "\n" for text in sources)
    with ray_session(cpus=3):
        from ray import serve

        from simultrans.web.ray_serve import build

        serve.start(http_options={"host": "127.0.0.1", "port": port})
        try:
            given = {"model": str(toy_model), "policy": "wait-k:2", "replicas": 2, "silence": 0}
            serve.run(build(given))
            api, lines = Client(f"http://127.0.0.1:{port}"), {}
            room = api.open_room()
            assert "Live captions" in api.call("GET", f"/audience/{room.room}").text
            with api.listen(room) as listener, api.speak(room) as speaker:
                # Each in turn, as Serve may have sent all the work so far to the other.
                doomed = replicas()
                assert len(doomed) == 2
                for source in sources:
                    words = source.split()
                    send(speaker, "text", text=" ".join(words[:3]))
                    if doomed:
                        receive(speaker, lambda m, w=words: m.get("heard") == " ".join(w[:3]))
                        doomed.pop().kill()
                    for word in words[3:]:
                        send(speaker, "text", text=word, end=word == "stop")
                settle(speaker, "end")
                read_until(listener, lines, ended)
            assert text_of(lines) == wanted == api.transcript(room, "en.txt")
            eventually(lambda: len(replicas()) == 2)
        finally:
            serve.shutdown()
