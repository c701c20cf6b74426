"""Rooms that all speak at once to one `serve`, each a recording at its own pace.

    python benchmarks/experiments/speaking_rooms.py ROOMS SECONDS AUDIO_FOLDER SERVE_ARGUMENT...

A room plays the folder's recordings one after another, starting with one of its own. For each
quarter of the time, it prints how far behind the server says that it is, and its memory.
"""

import asyncio
import json
import sys
import time
from contextlib import AsyncExitStack
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.load import Room, Server, serving
from simultrans.speech.audio import RATE, read_audio

BLOCK_SECONDS = 0.1


async def speak(server: Server, audio: np.ndarray) -> list[tuple[float, int]]:
    """For each block, the server's delay and memory."""
    async with AsyncExitStack() as stack:
        socket = await Room(server, []).join(stack, "speak")
        delay = 0.0
        found = []

        async def follow() -> None:
            nonlocal delay
            async for message in socket:
                delay = json.loads(message)["delay"]

        following = asyncio.create_task(follow())
        began = time.monotonic()
        await socket.send(json.dumps({"type": "audio", "rate": RATE}))
        for i, block in enumerate(audio.reshape(-1, round(RATE * BLOCK_SECONDS)), 1):
            await asyncio.sleep(began + i * BLOCK_SECONDS - time.monotonic())
            await socket.send(block.tobytes())
            found.append((delay, server.process.memory_info().rss))
        await socket.send(json.dumps({"type": "end"}))
        await following
        return found


async def main(rooms: str, seconds: str, folder: str, *arguments: str) -> None:
    files = sorted(Path(folder).iterdir())
    talks = [(np.concatenate(list(read_audio(file))) * 32767).astype("<i2") for file in files]
    orders = (islice(cycle(talks), i, i + len(talks)) for i in range(int(rooms)))
    sounds = [np.resize(np.concatenate(list(order)), int(seconds) * RATE) for order in orders]
    with serving(arguments) as server:
        cpu = sum(server.process.cpu_times()[:2])
        found = np.array(await asyncio.gather(*(speak(server, sound) for sound in sounds)))
        print(f"{(sum(server.process.cpu_times()[:2]) - cpu) / int(seconds):.2f} cores")
    for number, part in enumerate(np.array_split(found, 4, axis=1), 1):
        mean = part[..., 0].mean()
        p95 = np.percentile(part[..., 0], 95)
        size = part[..., 1].max()
        print(f"Quarter {number}: {mean:.2f} s behind, p95 {p95:.1f} s, {size / 2**20:,.0f} MB")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
