"""The speaker's WebSocket."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from simultrans.errors import UserError
from simultrans.rooms.commands import check_open
from simultrans.rooms.hosted import TICK_SECONDS, HostedRoom
from simultrans.rooms.room import Refusal
from simultrans.web import messages
from simultrans.web.messages import Envelope, Hello, parse, parse_as
from simultrans.web.service import Service
from simultrans.web.sockets import HEARTBEAT_SECONDS, first_of, receive

_KEY_SECONDS = 5
_BURST_SECONDS = 5
_SHORTEST_BLOCK_SECONDS = 0.01  # Of audio that is limited by its backlog, and not by its rate.
_NUMBER_BYTES = 6
_CLOSED_ON_PURPOSE = (1000, 1001)


async def speak(service: Service, socket: WebSocket) -> None:
    hello = await _hello(socket)
    hosted = service.own_room(socket.path_params["room"], hello.key)
    check_open(hosted.state)
    if not hello.replace and hosted.intake.is_taken(hello.sender):
        raise Refusal("taken", "The speaker's link is open somewhere else.")
    replaced = await hosted.intake.connect(hello.sender)
    on_purpose = False
    speaker = _Speaker(service, socket, hosted, hello, replaced)
    try:
        await first_of(speaker.take_input(), speaker.send_status(), replaced.wait())
    except WebSocketDisconnect as closed:
        on_purpose = closed.code in _CLOSED_ON_PURPOSE
        raise
    finally:
        hosted.intake.disconnect(replaced, on_purpose)
    if replaced.is_set():
        raise Refusal("replaced", "The speaker's link has been opened somewhere else.")


async def _hello(socket: WebSocket) -> Hello:
    with suppress(TimeoutError, UserError):
        async with asyncio.timeout(_KEY_SECONDS):
            data = await receive(socket)
        if isinstance(data, str) and isinstance(hello := parse(data), Hello):
            return hello
    raise Refusal("wrong_key", 'First send {"type": "hello", "key": the room\'s key}.')


class _Speaker:
    """One connection. It never stops reading, and its end cancels nothing that it has accepted."""

    def __init__(
        self,
        service: Service,
        socket: WebSocket,
        hosted: HostedRoom,
        hello: Hello,
        replaced: asyncio.Event,
    ) -> None:
        self._service = service
        self._socket = socket
        self._hosted = hosted
        self._hello = hello
        self._salt = hosted.state.salt
        self._number = hello.first
        self._replaced = replaced
        self._refusals: deque[dict[str, Any]] = deque(maxlen=1000)
        self._free_at = 0.0  # When the messages so far will have been paid for.

    async def take_input(self) -> None:
        patience = 3 * HEARTBEAT_SECONDS if self._hello.heartbeat else None
        while True:
            try:
                async with asyncio.timeout(patience):
                    data = await receive(self._socket)
            except TimeoutError:
                return
            if self._replaced.is_set():
                return
            self._check_key()
            if isinstance(data, bytes) and self._hello.numbered:
                self._number = int.from_bytes(data[:_NUMBER_BYTES], "little")
                data = data[_NUMBER_BYTES:]
            elif isinstance(data, str):
                envelope = _envelope(data)
                if envelope.type == "alive":
                    continue
                self._number = envelope.number or self._number
            self._check_limits(data)
            try:
                await self._hosted.intake.accept(self._number, partial(self._obey, data))
            except Refusal:
                raise
            except UserError as error:
                self._service.metrics.refusals.labels("bad_message").inc()
                fields = {"code": "bad_message", "message": str(error), "number": self._number}
                self._refusals.append({"type": "error"} | fields)
            self._number += 1

    def _check_key(self) -> None:
        state = self._hosted.state
        if state.salt != self._salt and not self._service.has_key(state, self._hello.key):
            raise Refusal("wrong_key", "This room has a new key. Ask the organiser for the link.")

    def _check_limits(self, data: str | bytes) -> None:
        """What these refuse has not been accepted, and may be sent again."""
        settings = self._service.settings
        pipeline = self._hosted.pipeline
        rate = settings.max_messages_per_second
        samples_per_second = self._hosted.state.senders.rates.get(self._hello.sender)
        least_bytes = 2 * _SHORTEST_BLOCK_SECONDS * (samples_per_second or 0)
        is_audio = isinstance(data, bytes) and samples_per_second is not None
        if not (is_audio and len(data) >= least_bytes):
            self._free_at = max(self._free_at, time.monotonic()) + 1 / rate
        if self._free_at > time.monotonic() + _BURST_SECONDS:
            told = f"A speaker may send {rate:g} messages a second."
            raise Refusal("too_fast", told, number=self._number)
        for key, backlog, most in (
            ("words", pipeline.backlog_words, settings.max_backlog_words),
            ("seconds", pipeline.waiting_seconds, settings.max_backlog_seconds),
        ):
            if backlog > most:
                told = f"The room is over {most:,} {key} behind (max_backlog_{key}). Wait for it."
                raise Refusal("too_far_behind", told, number=self._number)

    def _obey(self, data: str | bytes) -> None:
        intake = self._hosted.intake
        most_bytes = self._service.settings.max_message_bytes
        if len(data if isinstance(data, bytes) else data.encode()) > most_bytes:
            told = f"A message may have {most_bytes:,} bytes. Send shorter ones."
            raise Refusal("too_large", told, number=self._number)
        match data if isinstance(data, bytes) else parse(data):
            case bytes(samples):
                intake.samples(samples)
            case messages.Text(text=text, end=end, final=final):
                intake.text(text, end, final)
            case messages.Audio(rate=rate, resume=resume):
                intake.audio(rate, resume)
            case messages.Lag(words=words):
                intake.lag(words)
            case messages.Language(code=code):
                intake.language(code)
            case messages.NextTalk() as about:
                intake.turn("talk", about.as_item())
            case messages.Stop(type="end_talk"):
                intake.turn("end_talk")
            case messages.Stop(type=kind):
                intake.stop(kind)

    async def send_status(self) -> None:
        try:
            await self._send_status()
        except (WebSocketDisconnect, RuntimeError):
            await asyncio.Future()  # What came before the socket closed is still being read.

    async def _send_status(self) -> None:
        hosted = self._hosted
        errors = hosted.pipeline.errors
        sender = self._hello.sender
        send = self._socket.send_json
        told = None
        told_at = 0.0
        while told is None or told["state"] != "ended":
            self._check_key()
            while errors:
                await send({"type": "error", "code": "failed", "message": errors.popleft()})
            # A client with no name may take a refusal to mean that its pause has been carried out.
            while told and self._refusals and (sender or not hosted.finishing):
                await send(self._refusals.popleft())
            accepted = hosted.room.saved.get(sender, 0)
            status = {"type": "status", **hosted.status(), "accepted": accepted}
            beats = sender or self._hello.heartbeat
            if status != told or (beats and time.monotonic() > told_at + HEARTBEAT_SECONDS):
                await send(status)
                told = status
                told_at = time.monotonic()
            await asyncio.sleep(TICK_SECONDS)


def _envelope(data: str) -> Envelope:
    """A message that has none is refused in its turn."""
    try:
        return parse_as(Envelope, data)
    except UserError:
        return Envelope()
