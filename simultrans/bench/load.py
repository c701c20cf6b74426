"""A real `serve` on loopback, with many rooms of text at speaking pace and many listeners."""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from itertools import cycle, islice
from typing import Any

import numpy as np
import psutil
import requests
from websockets.asyncio.client import ClientConnection, connect

from simultrans.bench.measure import Measurement
from simultrans.errors import UserError
from simultrans.progress import say
from simultrans.web.access import SECRET_VARIABLE

ROOMS, LISTENERS = 8, 500
_SECONDS_PER_WORD = 60 / 150
_MOST_PACED_WORDS = 300  # Of each room, at the start and again at the end.
_RUSH_AHEAD = 40  # Between those, a speaker sends whenever it is less than this far ahead.


class _Room:
    def __init__(self, links: dict[str, str], sentences: Sequence[list[str]], count: int) -> None:
        self.links, self.path = links, f"/v1/rooms/{links['room']}"
        words = ((word, i == len(s)) for s in cycle(sentences) for i, word in enumerate(s, 1))
        self.words = list(islice(words, count))
        self.sent: list[float] = []
        self.answered = 0  # The words whose translation a listener has seen begin.
        self.delays: list[tuple[int, float]] = []  # The word that drew a message, and its seconds.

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
            await socket.send(json.dumps({"type": "text", "text": word, "end": end}))

    async def listen(self, socket: ClientConnection) -> str:
        """A message shows the source so far, and so tells which word it answers."""
        lines: dict[int, str] = {}
        heard: dict[int, int] = {}
        total = 0
        async for data in socket:
            for line in json.loads(data)["lines"]:
                number, count = line["line"], len(line["source"].split())
                lines[number] = lines.get(number, "") + line["text"]
                total, heard[number] = total + count - heard.get(number, 0), count
                self.answered = max(self.answered, total)
                self.delays.append((total, time.monotonic() - self.sent[total - 1]))
        return "".join(text.strip() + "\n" for text in lines.values())


async def _ignore(socket: ClientConnection) -> None:
    async for _ in socket:
        pass


async def _play(
    base: str, rooms: list[_Room], server: psutil.Process, paced: int
) -> tuple[list[tuple[_Room, str]], list[dict[str, float]]]:
    async with AsyncExitStack() as stack:

        async def join(room: _Room, role: str) -> ClientConnection:
            url = f"{base.replace('http', 'ws', 1)}{room.path}/{role}"
            return await stack.enter_async_context(connect(url, proxy=None, ping_interval=None))

        seats = list(islice(cycle(rooms), LISTENERS))
        listening = [asyncio.create_task(r.listen(await join(r, "listen"))) for r in seats]
        speakers = {room: await join(room, "speak") for room in rooms}
        for room, socket in speakers.items():
            await socket.send(json.dumps({"type": "hello", "key": room.links["key"]}))
        statuses = [asyncio.create_task(_ignore(socket)) for socket in speakers.values()]
        count, usage = len(rooms[0].words), []
        for stop, rush in ((paced, False), (count - paced, True), (count, False)):
            say(f"Load: to word {stop:,} of each room, {'in a rush' if rush else 'at its pace'}.")
            began, cpu = time.monotonic(), sum(server.cpu_times()[:2])
            await asyncio.gather(
                *(
                    room.speak(socket, stop, None if rush else i / len(rooms))
                    for i, (room, socket) in enumerate(speakers.items())
                )
            )
            cores = (sum(server.cpu_times()[:2]) - cpu) / (time.monotonic() - began)
            usage.append({"MB": server.memory_info().rss / 2**20, "cores": cores})
            if rush and stop > paced:
                await asyncio.sleep(_RUSH_AHEAD * _SECONDS_PER_WORD / 2)  # For the backlog.
        for socket in speakers.values():
            await socket.send(json.dumps({"type": "end"}))
        await asyncio.gather(*statuses)
        return list(zip(seats, await asyncio.gather(*listening), strict=True)), usage


def load(
    arguments: Sequence[str], sentences: Sequence[list[str]], words: int
) -> Iterator[Measurement]:
    """`arguments` are those of `serve`, and `words` counts over all the rooms."""
    secret, count = secrets.token_hex(16), max(words // ROOMS, 2)
    command = [sys.executable, "-m", "simultrans", "serve", "--port=0", "--rooms=0", *arguments]
    env, http = os.environ | {SECRET_VARIABLE: secret}, requests.Session()
    http.trust_env, http.headers["authorization"] = False, f"Bearer {secret}"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            assert process.stdout is not None
            if not (found := re.match(r"Serving at (\S+)\. ", process.stdout.readline())):
                raise UserError("The server did not start. Mend what it printed.")
            base, paced = found[1], min(_MOST_PACED_WORDS, count // 2)
            # Each room has text of its own, or the caches would answer for it.
            rooms = [
                _Room(http.post(f"{base}/v1/rooms").json(), sentences[i::ROOMS] or sentences, count)
                for i in range(ROOMS)
            ]
            heard, usage = asyncio.run(_play(base, rooms, psutil.Process(process.pid), paced))

            def transcript(room: _Room) -> str:
                described: dict[str, Any] = http.get(base + room.path).json()
                code = described["languages"][0]["code"]
                return http.get(f"{base}{room.path}/transcripts/{code}.txt").text

            transcripts = {room: transcript(room) for room in rooms}
        finally:
            process.terminate()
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
