"""How many rooms of text `serve` carries, and what it does with more, beside another release."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.load import Room, Server, Words, play, serving, take_words
from benchmarks.measure import Measurement
from simultrans.progress import say

_LISTENERS_PER_ROOM = 4
_WORDS = 75  # For 30 seconds.
_OVERLOAD_WORDS = 150  # For a minute.
_FLOOD_WORDS = 9000  # In one paste.
_FIRST_ROOMS = 8
_MOST_ROOMS = 256
_PRECISION = 1.15


def _p95(values: Sequence[float]) -> float:
    return float(np.percentile(values, 95))


def _play(server: Server, texts: Sequence[Words]) -> list[Room]:
    rooms = [Room(server, words) for words in texts]
    asyncio.run(play(server, rooms, _LISTENERS_PER_ROOM * len(rooms), len(texts[0])))
    return rooms


def _late_and_all(server: Server) -> np.ndarray:
    """By the server's own histogram, which counts from the oldest of the words read together."""
    text = server.http.get(f"{server.base}/metrics").text
    counts = dict(re.findall(r'simultrans_delay_seconds_bucket{le="(.+)"} (.+)', text))
    return np.array([float(counts["+Inf"]) - float(counts["1.0"]), float(counts["+Inf"])])


def _carries(server: Server, sentences: Iterator[list[str]], count: int) -> bool:
    """Whether p95 is under a second, for the listeners and by the server's count."""
    before = _late_and_all(server)
    rooms = _play(server, [take_words(sentences, _WORDS) for _ in range(count)])
    late, total = _late_and_all(server) - before
    p95 = _p95([seconds for room in rooms for _, seconds in room.delays])
    say(f"  {count} rooms: p95 {p95:.2f} s, and the server counts {late / total:.1%} over 1 s.")
    return p95 < 1 and late < 0.05 * total


def _most_rooms(server: Server, sentences: Iterator[list[str]], count: int) -> int:
    """To within `_PRECISION`, starting from `count`."""
    carried = 0
    failed = _MOST_ROOMS + 1
    while failed > max(carried + 1, carried * _PRECISION):
        if _carries(server, sentences, count):
            carried = count
        else:
            failed = count
        count = (
            min(int(1.5 * count) + 1, _MOST_ROOMS)
            if failed > _MOST_ROOMS
            else (carried + failed) // 2
        )
    return carried


async def _beside_flood(server: Server, quiet: Room, flood: Words) -> None:
    async with AsyncExitStack() as stack:
        socket = await Room(server, flood).join(stack, "speak")
        await socket.send(json.dumps({"type": "text", "text": " ".join(w for w, _ in flood)}))
        await play(server, [quiet], _LISTENERS_PER_ROOM, len(quiet.words))


def _measure(server: Server, text: Sequence[list[str]], first: int) -> dict[tuple[str, str], float]:
    sentences = cycle(text)
    # By the time that this is said again, the caches have long forgotten it.
    quiet = take_words(sentences, _OVERLOAD_WORDS)
    _play(server, [take_words(sentences, 10)])  # To warm up.
    (alone,) = _play(server, [quiet])
    most = _most_rooms(server, sentences, first)
    rooms = _play(server, [take_words(sentences, _OVERLOAD_WORDS) for _ in range(2 * max(most, 1))])
    found: dict[tuple[str, str], float] = {("rooms carried with p95 under 1 s", "rooms"): most}
    for number, name in enumerate(("first", "second", "last")):
        third = [
            s for r in rooms for word, s in r.delays if 3 * (word - 1) // len(r.words) == number
        ]
        found[f"twice those rooms, {name} third: p95", "s"] = _p95(third or [np.nan])
    waits = [wait for room in rooms for wait in room.waits]
    found["twice those rooms: p95 of every word's wait, the policy's too", "s"] = _p95(waits)
    found["twice those rooms: words missing", "words"] = sum(
        len(r.words) - r.answered for r in rooms
    )
    flood = take_words(sentences, _FLOOD_WORDS)
    while len(" ".join(word for word, _ in flood).encode()) > 60_000:  # A message's limit.
        del flood[-100:]
    asyncio.run(_beside_flood(server, beside := Room(server, quiet), flood))
    for name, room in (("alone", alone), ("beside a flooding one", beside)):
        found[f"a quiet room {name}: p95", "s"] = _p95([seconds for _, seconds in room.delays])
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    found["peak memory", "MB"] = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return found


def capacity(
    arguments: Sequence[str], sentences: Sequence[list[str]], baseline: Path
) -> Iterator[Measurement]:
    results = {}
    first = _FIRST_ROOMS
    for name, checkout in (("baseline", baseline), ("ours", None)):
        with serving(arguments, checkout) as server:
            results[name] = found = _measure(server, sentences, first)
        yield from (Measurement(f"{name}: {what}", found[what, unit], unit) for what, unit in found)
        first = min(max(int(2 * next(iter(found.values()))), 1), _MOST_ROOMS)
    for (what, unit), value in results["ours"].items():
        if unit in ("rooms", "MB") and (theirs := results["baseline"][what, unit]):
            yield Measurement(f"{what}, ours over the baseline's", value / theirs, "ratio")
