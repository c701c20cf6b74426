"""The application on Ray Serve, with two translator replicas."""

import socket

import psutil
import pytest
import toy
from serving import SECRET, Client, ended, eventually, read_until, send, settle, text_of

from simultrans import LiveTranslator
from simultrans.cluster.session import ray_session

pytestmark = pytest.mark.slow


def replicas():
    titled = (
        p for p in psutil.Process().children(recursive=True) if p.status() != psutil.STATUS_ZOMBIE
    )
    return [p for p in titled if ":TranslatorReplica" in " ".join(p.cmdline())]


def test_no_word_is_lost_or_repeated_when_a_replica_dies(toy_model, monkeypatch):
    monkeypatch.setenv("SIMULTRANS_SECRET", SECRET)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    sources = [source for source, _ in toy.pairs(6, 3)]
    live = LiveTranslator(toy_model, "wait-k:2")

    def parts(source):
        return " ".join(source.split()[:3]), " ".join(source.split()[3:])

    def translated(source):
        """The words of each part are read together."""
        stream, (start, rest) = live.stream(), parts(source)
        return live.join(stream.push(start, final=True) + stream.push(rest, True, final=True))

    wanted = "".join(translated(source) + "\n" for source in sources)
    with ray_session(cpus=3):
        from ray import serve

        from simultrans.web.ray_serve import build

        serve.start(http_options={"host": "127.0.0.1", "port": port})
        try:
            given = {"model": str(toy_model), "policy": "wait-k:2", "replicas": 2, "silence": 0}
            given["url"] = "https://captions.example.org/live"
            serve.run(build(given), route_prefix="/live")
            origin = "https://captions.example.org"
            api, lines = Client(f"http://127.0.0.1:{port}/live", origin=origin), {}
            room = api.open_room()
            assert "Live captions" in api.call("GET", f"/audience/{room.room}").text
            assert api.call("GET", "/static/room.js").ok and room.audience.startswith(given["url"])
            with api.listen(room) as listener, api.speak(room) as speaker:
                # Each in turn, as Serve may have sent all the work so far to the other.
                doomed = replicas()
                assert len(doomed) == 2
                for number, (start, rest) in enumerate(map(parts, sources), 1):
                    send(speaker, "text", text=start)
                    read_until(listener, lines, lambda _, count=number: len(lines) == count)
                    if doomed:
                        doomed.pop().kill()
                    send(speaker, "text", text=rest, end=True)
                settle(speaker, "end")
                read_until(listener, lines, ended)
            assert text_of(lines) == wanted == api.transcript(room, "en.txt")
            eventually(lambda: len(replicas()) == 2)
        finally:
            serve.shutdown()
