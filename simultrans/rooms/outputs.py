"""Sending a room's captions to Zoom's and YouTube's caption addresses, phrase by phrase."""

import asyncio
import random
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import httpx
import langcodes

from simultrans.live.formats.layout import CLOSING_MARKS
from simultrans.rooms.events import Event
from simultrans.rooms.room import Refusal, Room
from simultrans.rooms.state import RoomState
from simultrans.rooms.transcript import Transcript

SERVICES = ("zoom", "youtube")
_PHRASE_SECONDS = 1.5
_MOST_WORDS = 40  # In one request. A slow service gets more at a time, and so keeps up.
_TIMEOUT_SECONDS = 5
# Zoom asks for retries after random pauses that double, for about so long, and then the next text.
_FIRST_PAUSE = 0.1
_RETRY_SECONDS = 5.0
_STALE_WORDS = 60  # After an outage, older ones than these would only mislead.


class Captioner:
    """It reads the state as any listener does, so an address that is dead delays nobody. Its place
    is in the state too, so a restart neither loses a word nor hides one that it has skipped."""

    def __init__(self, room: Room, service: str) -> None:
        self._room = room
        self._service = service
        self._own = room.state.outputs[service]
        self._url = httpx.URL(self._own.url)
        self._problem = ""
        self._since: float | None = None  # When the oldest word that is not sent was seen.

    def status(self) -> dict[str, Any]:
        """The rest of the address is a secret."""
        own = self._own
        state = "sending" if own.sent else "waiting"
        return {
            "state": "failing" if self._problem else state,
            "problem": self._problem,
            "host": self._url.host,
            "language": own.language,
            "sent": own.sent,
            "skipped": own.skipped,
            "behind": round(time.monotonic() - self._since, 1) if self._since else 0.0,
        }

    async def run(self) -> None:
        # Making a client reads the system's certificates, which would hold every room up.
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=_TIMEOUT_SECONDS) as client:
            if self._own.until > self._own.after:
                await self._send(client, self._own.until)
            if self._service == "zoom":  # Another captioner may have begun the count.
                with suppress(httpx.HTTPError, ValueError):
                    last = await client.get(self._url.copy_with(path=f"{self._url.path}/seq"))
                    counted = int(last.raise_for_status().text)
                    await self._move(sequence=max(self._own.sequence, counted))
            while stop := await self._phrase():
                await self._move(until=stop)
                await self._send(client, stop)
        await self._move(url="")

    async def _move(self, **changes: Any) -> None:
        old = self._own
        new = replace(old, **changes)

        def command(state: RoomState) -> list[Event]:
            return [new] if state.outputs[self._service] == old else []  # Or it has been replaced.

        await self._room.do(command)
        self._own = new

    async def _transcript(self) -> Transcript | None:
        """None if its talk has been deleted."""
        try:
            return (await self._room.read(self._own.talk)).transcripts[self._own.language]
        except Refusal:
            return None

    async def _phrase(self) -> int:
        """The place up to which to send. It is 0 once the room has closed."""
        state = self._room.state
        while True:
            transcript = await self._transcript()
            own = self._own
            places = transcript.places if transcript else []
            waiting = len(places) - own.after
            if waiting <= 0 or transcript is None:
                self._since = None
                later = [number for number in state.talks if number > own.talk]
                talk = state.talks.get(own.talk)
                if (later or state.closed) and (not talk or talk.is_translated(own.language)):
                    if not later:
                        return 0
                    await self._move(talk=later[0], after=0, until=0)
                    continue
            elif self._problem and waiting > _STALE_WORDS:
                stale = waiting - _STALE_WORDS
                await self._move(after=own.after + stale, skipped=own.skipped + stale)
                continue
            else:
                self._since = self._since or time.monotonic()
                stop = min(len(places), own.after + _MOST_WORDS)
                closes = self._text(transcript, stop)[-1:] in CLOSING_MARKS
                more = places[-1] != places[own.after] or stop < len(places)
                if closes or more or time.monotonic() >= self._since + _PHRASE_SECONDS:
                    return stop
            await self._room.changed.wait()

    def _text(self, transcript: Transcript | None, stop: int) -> str:
        lines = transcript.between(self._own.after, stop) if transcript else []
        return "".join(line["text"] for line in lines)

    async def _send(self, client: httpx.AsyncClient, stop: int) -> None:
        """A retry keeps its number, also after a restart, so that the service takes it once. Each
        try reads the text anew, as its line may have been struck."""
        sequence = self._own.sequence + 1
        began = time.monotonic()
        pause = _FIRST_PAUSE
        while text := self._text(await self._transcript(), stop):
            if time.monotonic() > began + _RETRY_SECONDS:
                skipped = self._own.skipped + len(text.split())
                return await self._move(after=stop, sequence=sequence, skipped=skipped)
            self._problem = await self._post(client, text, sequence)
            if not self._problem:
                self._since = began
                return await self._move(after=stop, sequence=sequence, sent=self._own.sent + 1)
            pause *= 2
            await asyncio.sleep(random.uniform(0, pause))
        await self._move(after=stop, sequence=sequence)

    async def _post(self, client: httpx.AsyncClient, text: str, sequence: int) -> str:
        """Returns what went wrong."""
        query = f"seq={sequence}"
        if self._service == "zoom":
            kind = "text/plain; charset=utf-8"
            body = text.strip() + (" " if text.startswith(" ") else "")
            if langcodes.tag_is_valid(self._own.language):
                full = langcodes.get(self._own.language).maximize()
                query += f"&lang={full.language}-{full.territory}"
        else:
            kind = "text/plain"  # YouTube takes UTF-8, and no charset.
            stamp = datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")
            body = f"{stamp}\n{text.strip()}\n"
        # The address is signed, so its own part is not encoded anew.
        url = self._url.copy_with(query=b"&".join(filter(None, [self._url.query, query.encode()])))
        try:
            response = await client.post(url, content=body.encode(), headers={"content-type": kind})
        except httpx.HTTPError:
            return "It cannot be reached."
        return "" if response.is_success else f"It answers {response.status_code}."
