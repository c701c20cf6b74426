"""Sending a room's captions to Zoom's and YouTube's caption addresses, phrase by phrase."""

import asyncio
import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import httpx
import langcodes

from simultrans.live.formats.layout import CLOSING_MARKS
from simultrans.web.room import Room

SERVICES = ("zoom", "youtube")
_PHRASE_SECONDS = 1.5
_PHRASE_WORDS = 12
_TIMEOUT_SECONDS = 5
# Zoom asks for retries after random pauses that double, for about so long, and then the next text.
_FIRST_PAUSE = 0.1
_RETRY_SECONDS = 5.0
_STALE_WORDS = 60  # After an outage, older ones than these would only mislead.


class Output:
    """It is a listener like any other, so an address that is dead delays nobody."""

    def __init__(self, room: Room, service: str) -> None:
        self._room = room
        self._service = service
        fields = room.outputs[service]
        self._url = httpx.URL(fields["url"])
        self._language = fields["language"]
        self._sequence: int = fields.get("sequence", 0)
        self._talk = room.talk
        self._after = len(room.talk.transcripts[self._language].entries)
        self._problem = ""
        self._sent = 0
        self._skipped = 0
        self.task = asyncio.create_task(self._run())

    def status(self) -> dict[str, Any]:
        """The rest of the address is a secret."""
        state = "failing" if self._problem else "sending" if self._sent else "waiting"
        fields = {"state": state, "problem": self._problem, "host": self._url.host}
        return fields | {"language": self._language, "sent": self._sent, "skipped": self._skipped}

    async def _run(self) -> None:
        # Making a client reads the system's certificates, which would hold every room up.
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=_TIMEOUT_SECONDS) as client:
            if self._service == "zoom":  # Another captioner may have begun the count.
                with suppress(httpx.HTTPError, ValueError):
                    last = await client.get(self._url.copy_with(path=f"{self._url.path}/seq"))
                    self._sequence = max(self._sequence, int(last.raise_for_status().text))
            while (text := await self._phrase()) is not None:
                if text.strip():
                    await self._send(client, text)

    async def _phrase(self) -> str | None:
        """None once the room has ended."""
        room = self._room
        language = self._language
        due = None
        while True:
            entries = self._talk.transcripts[language].entries
            if (stale := len(entries) - self._after - _STALE_WORDS) > 0 and self._problem:
                self._after = self._after + stale
                self._skipped = self._skipped + stale
            new = entries[self._after : self._after + _PHRASE_WORDS]
            new = [entry for entry in new if entry.line == new[0].line]
            if not new and self._talk is not room.talk:
                self._talk = room.talk
                self._after = 0
                continue
            if not new and room.state == "ended":
                return None
            due = (due or time.monotonic() + _PHRASE_SECONDS) if new else None
            more = self._after + len(new) < len(entries) or self._talk.over
            if due and (more or new[-1].text[-1:] in CLOSING_MARKS or time.monotonic() >= due):
                self._after += len(new)
                return "".join(e.text for e in new if e.line not in self._talk.struck)
            with suppress(TimeoutError):
                async with asyncio.timeout(due and due - time.monotonic()):
                    await room.changed(language)

    async def _send(self, client: httpx.AsyncClient, text: str) -> None:
        """A retry keeps its number."""
        self._sequence += 1
        self._room.record({"outputs": {self._service: {"sequence": self._sequence}}})
        query = f"seq={self._sequence}"
        body = text.strip() + (" " if text.startswith(" ") else "")
        if self._service == "zoom":
            full = (
                langcodes.get(self._language).maximize()
                if langcodes.tag_is_valid(self._language)
                else None
            )
            query += f"&lang={full.language}-{full.territory}" if full else ""
        else:
            stamp = datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")
            body = f"{stamp}\n{text.strip()}\n"
        # The address is signed, so its own part is not encoded anew.
        url = self._url.copy_with(query=b"&".join(filter(None, [self._url.query, query.encode()])))
        began = time.monotonic()
        pause = _FIRST_PAUSE
        while time.monotonic() - began < _RETRY_SECONDS:
            try:
                headers = {"content-type": "text/plain; charset=utf-8"}
                response = await client.post(url, content=body.encode(), headers=headers)
                self._problem = "" if response.is_success else f"It answers {response.status_code}."
            except httpx.HTTPError:
                self._problem = "It cannot be reached."
            if not self._problem:
                self._sent += 1
                return
            await asyncio.sleep(random.uniform(0, pause := 2 * pause))
        self._skipped += len(text.split())
