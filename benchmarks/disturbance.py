"""What a live room feels of other work on its server, and of another pair's hung model server."""

import asyncio
import json
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.load import Room, Server, Words, serving, take_words
from benchmarks.measure import Measurement

_LIVE_WORDS = 25  # Ten seconds of speech.
_HUNG_SECONDS = 12
_WORDS_PER_MESSAGE = 2000


async def _live_delays(
    server: Server, words: Words, work: Callable[[], Awaitable[object]]
) -> tuple[list[float], float]:
    """Those of a room's words while `work` begins, and the longest wait for any answer at all."""
    room = Room(server, words)
    pauses = []

    def probe() -> None:
        while len(room.sent) < len(words):
            began = time.monotonic()
            server.http.get(f"{server.base}/health")
            pauses.append(time.monotonic() - began)
            time.sleep(0.02)

    async def after_a_second() -> None:
        await asyncio.sleep(1)
        await work()

    async with AsyncExitStack() as stack:
        listening = asyncio.create_task(room.listen(await room.join(stack, "listen")))
        speaker = await room.join(stack, "speak")

        async def speak() -> None:
            await room.speak(speaker, len(words), 0)
            await speaker.send(json.dumps({"type": "end"}))

        await asyncio.gather(speak(), after_a_second(), asyncio.to_thread(probe))
        await listening
    return [seconds for _, seconds in room.delays], max(pauses)


async def _long_talk(server: Server, words: Words) -> Room:
    """It is all translated, and has not ended."""
    room = Room(server, words)
    async with AsyncExitStack() as stack:
        speaker = await room.join(stack, "speak")
        for start in range(0, len(words), _WORDS_PER_MESSAGE):
            part = words[start : start + _WORDS_PER_MESSAGE]
            text = "".join(word + ("\n" if end else " ") for word, end in part)
            await speaker.send(json.dumps({"type": "text", "text": text}))
        await speaker.send(json.dumps({"type": "pause"}))
        while json.loads(await speaker.recv())["state"] != "paused":
            pass
    return room


def _beside_a_long_talk(
    server: Server, sentences: Iterator[list[str]], words: int
) -> Iterator[tuple[str, float]]:
    def beside(
        method: str = "GET", url: str = f"{server.base}/health"
    ) -> tuple[list[float], float]:
        request = partial(
            asyncio.to_thread, lambda: server.http.request(method, url).raise_for_status()
        )
        return asyncio.run(_live_delays(server, take_words(sentences, _LIVE_WORDS), request))

    long = asyncio.run(_long_talk(server, take_words(sentences, words)))
    language = server.http.get(long.url).json()["languages"][0]["code"]
    delays, pause = beside()
    yield "alone: p95", np.percentile(delays, 95).item()
    yield "alone: longest pause", max(pause, *delays)
    for name, method, path in (
        ("ends", "POST", "talks"),
        ("loses a line", "DELETE", "lines/3?talk=1"),
    ):
        delays, pause = beside(method, f"{long.url}/{path}")
        yield f"while a talk of {words:,} words {name}: longest pause", max(pause, *delays)
    delays, _ = beside("GET", f"{long.url}/transcripts/{language}.srt?talk=1&version=clean")
    yield "during its clean download: p95", np.percentile(delays, 95).item()


@contextmanager
def _model_server(well: threading.Event) -> Iterator[str]:
    """A stand-in that always writes the same, and hangs while it is not `well`."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, fields: object) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(fields).encode())

        def do_GET(self) -> None:
            self.reply({"data": [{"id": "stand-in"}]})

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            well.wait()
            self.reply(
                {"choices": [{"message": {"content": "Oui et non."}, "finish_reason": "stop"}]}
            )

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}/v1"
        listening.shutdown()


def _beside_a_hung_pair(
    server: Server, sentences: Iterator[list[str]], well: threading.Event
) -> Iterator[tuple[str, float]]:
    async def hang(seconds: float) -> None:
        well.clear()
        await asyncio.sleep(seconds)
        well.set()

    for name, seconds in (("is well", 0), (f"hangs for {_HUNG_SECONDS} s", _HUNG_SECONDS)):
        words = take_words(sentences, _LIVE_WORDS)
        delays, _ = asyncio.run(_live_delays(server, words, partial(hang, seconds)))
        yield f"while another pair's server {name}: p95", np.percentile(delays, 95).item()


def disturbance(
    arguments: Sequence[str],
    pair: str,
    text: Sequence[list[str]],
    words: int,
    baseline: Path | None,
) -> Iterator[Measurement]:
    """`arguments` are those of `serve` for this `pair`, and `words` is the long talk's length."""
    well = threading.Event()
    well.set()
    checkouts = {"ours": None} | ({"baseline": baseline} if baseline else {})
    for name, checkout in checkouts.items():
        sentences = cycle(text)
        with serving(arguments, checkout) as server:
            found = list(_beside_a_long_talk(server, sentences, words))
        with _model_server(well) as address:
            own = [each for each in arguments if not each.startswith("--pair")]
            pairs = [f"--pair={pair}", f"--model={address}", f"--pair={pair.split('-')[0]}-it"]
            with serving([*own, *pairs], checkout) as server:
                found += _beside_a_hung_pair(server, sentences, well)
        yield from (Measurement(f"{name}, {what}", seconds, "s") for what, seconds in found)
