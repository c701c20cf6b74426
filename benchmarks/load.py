"""A real `serve` on loopback, with rooms of text at speaking pace and their listeners.

It uses the routes of release 0.2 alone, so that any release can be measured alike.
"""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from benchmarks.measure import Measurement
from simultrans.errors import UserError
from simultrans.progress import say
from simultrans.web.access import SECRET_VARIABLE

ROOMS = 8
LISTENERS = 500
_SECONDS_PER_WORD = 60 / 150
_MOST_PACED_WORDS = 300  # Of each room, at the start and again at the end.
_RUSH_AHEAD = 40  # Between those, a speaker sends whenever it is less than this far ahead.

Words = list[tuple[str, bool]]  # Each with whether it ends its sentence.


class Server(NamedTuple):
    base: str
    http: httpx.Client
    process: psutil.Process


@contextmanager
def serving(arguments: Sequence[str], checkout: Path | None = None) -> Iterator[Server]:
    """This release's `serve`, or that of another's checkout."""
    secret = secrets.token_hex(16)
    http = httpx.Client(timeout=None, trust_env=False)
    http.headers["authorization"] = f"Bearer {secret}"
    command = [sys.executable, "-P", "-m", "simultrans", "serve", "--port=0", "--rooms=0"]
    root = (checkout or Path(__file__).parents[1]).resolve()
    env = os.environ | {SECRET_VARIABLE: secret, "PYTHONPATH": str(root)}
    with (
        tempfile.TemporaryDirectory() as out,
        subprocess.Popen(
            [*command, f"--out={out}", *arguments, "max_rooms=1000"],
            stdout=subprocess.PIPE,
            text=True,
            env=env,
        ) as process,
    ):
        try:
            assert process.stdout is not None
            matches = (re.match(r"Serving at (\S+)\. ", line) for line in process.stdout)
            if not (found := next(filter(None, matches), None)):
                raise UserError("The server did not start. Mend what it printed.")
            yield Server(found[1], http, psutil.Process(process.pid))
        finally:
            process.kill()


def take_words(sentences: Iterator[list[str]], count: int) -> Words:
    words = ((word, i == len(each)) for each in sentences for i, word in enumerate(each, 1))
    return list(islice(words, count))


class Room:
    def __init__(self, server: Server, words: Words) -> None:
        self._server = server
        self.words = words
        self._links = server.http.post(f"{server.base}/v1/rooms").json()
        self.url = f"{server.base}/v1/rooms/{self._links['room']}"
        self.sent: list[float] = []
        self.answered = 0  # The words that a listener has seen the translator read.
        self.delays: list[tuple[int, float]] = []  # The word that drew a message, and its seconds.
        self.waits: list[float] = []  # For each word, until a message showed that it was read.

    async def join(self, stack: AsyncExitStack, role: str) -> ClientConnection:
        url = f"{self.url.replace('http', 'ws', 1)}/{role}"
        socket = await stack.enter_async_context(
            connect(url, proxy=None, ping_interval=None, max_queue=None, close_timeout=1)
        )
        if role == "speak":
            await socket.send(json.dumps({"type": "hello", "key": self._links["key"]}))
        return socket

    async def speak(self, socket: ClientConnection, stop: int, phase: float | None) -> None:
        """At speaking pace, starting `phase` of a word late. With None, as fast as it is taken."""
        began = time.monotonic()
        for i, (word, end) in enumerate(self.words[len(self.sent) : stop]):
            if phase is None:
                deadline = time.monotonic() + 5  # Some words draw no translation.
                while len(self.sent) - self.answered > _RUSH_AHEAD and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
                await asyncio.sleep(0.01)  # Under the server's limit on messages.
            else:
                await asyncio.sleep(began + (i + phase) * _SECONDS_PER_WORD - time.monotonic())
            self.sent.append(time.monotonic())
            with suppress(ConnectionClosed):  # Its words then count as missing.
                await socket.send(json.dumps({"type": "text", "text": word, "end": end}))

    async def listen(self, socket: ClientConnection) -> str:
        """A message shows the source so far, and so tells which word it answers."""
        lines: dict[int, str] = {}
        heard: dict[int, int] = {}
        total = 0
        async for data in socket:
            for line in json.loads(data)["lines"]:
                number = line["line"]
                count = len(line["source"].split())
                now = time.monotonic()
                lines[number] = lines.get(number, "") + line["text"]
                total = total + count - heard.get(number, 0)
                heard[number] = count
                self.waits += (now - sent for sent in self.sent[self.answered : total])
                self.answered = max(self.answered, total)
                if line["text"]:
                    self.delays.append((total, now - self.sent[total - 1]))
        return "".join(text.strip() + "\n" for text in lines.values())

    def transcript(self) -> str:
        code = self._server.http.get(self.url).json()["languages"][0]["code"]
        return self._server.http.get(f"{self.url}/transcripts/{code}.txt").text


async def play(
    server: Server, rooms: Sequence[Room], listeners: int, paced: int
) -> tuple[list[tuple[Room, str]], list[dict[str, float]]]:
    """The first and the last `paced` words go at speaking pace. Returns what each listener got,
    and the server's use of the machine in each stretch."""
    async with AsyncExitStack() as stack:
        seats = list(islice(cycle(rooms), listeners))
        listening = [asyncio.create_task(r.listen(await r.join(stack, "listen"))) for r in seats]
        speakers = {room: await room.join(stack, "speak") for room in rooms}
        count = len(rooms[0].words)
        usage = []
        process = server.process
        for stop, rush in ((paced, False), (count - paced, True), (count, False)):
            if stop <= len(rooms[0].sent):
                continue
            pace = "in a rush" if rush else "at its pace"
            say(f"Load: to word {stop:,} in each of {len(rooms)} rooms, {pace}.")
            began = time.monotonic()
            cpu = sum(process.cpu_times()[:2])
            await asyncio.gather(
                *(
                    room.speak(socket, stop, None if rush else i / len(rooms))
                    for i, (room, socket) in enumerate(speakers.items())
                )
            )
            cores = (sum(process.cpu_times()[:2]) - cpu) / (time.monotonic() - began)
            usage.append({"MB": process.memory_info().rss / 2**20, "cores": cores})
            if rush:
                await asyncio.sleep(_RUSH_AHEAD * _SECONDS_PER_WORD / 2)  # For the backlog.
        for room, socket in speakers.items():
            try:
                await socket.send(json.dumps({"type": "end"}))
            except ConnectionClosed:
                await asyncio.to_thread(server.http.delete, room.url)
        return list(zip(seats, await asyncio.gather(*listening), strict=True)), usage


def load(
    arguments: Sequence[str], sentences: Sequence[list[str]], words: int
) -> Iterator[Measurement]:
    """`arguments` are those of `serve`, and `words` counts over all the rooms."""
    count = max(words // ROOMS, 2)
    paced = min(_MOST_PACED_WORDS, count // 2)
    with serving(arguments) as server:
        # Each room has text of its own, or the caches would answer for it.
        texts = (cycle(sentences[i::ROOMS] or sentences) for i in range(ROOMS))
        rooms = [Room(server, take_words(text, count)) for text in texts]
        heard, usage = asyncio.run(play(server, rooms, LISTENERS, paced))
        transcripts = {room: room.transcript() for room in rooms}
    delays = np.array([delay for room in rooms for delay in room.delays])
    for name, chosen, used in (
        ("first", delays[:, 0] <= paced, usage[0]),
        ("last", delays[:, 0] > count - paced, usage[-1]),
    ):
        label = f"{ROOMS} rooms, {LISTENERS} listeners, {name} {paced} words"
        for statistic, share in (("median", 50), ("p95", 95)):
            milliseconds = 1e3 * np.percentile(delays[chosen, 1], share)
            yield Measurement(f"{label}: {statistic}", milliseconds, "ms")
        yield from (Measurement(f"{label}: server", value, unit) for unit, value in used.items())
    whole = sum(text == transcripts[room] for room, text in heard)
    yield Measurement("listeners with the whole transcript", whole, "listeners")
    unanswered = sum(count - room.answered for room in rooms)
    yield Measurement("source words missing from the transcripts", unanswered, "words")
