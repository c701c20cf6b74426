"""The speaker's WebSocket, and what it shares with a listener's."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from simultrans.errors import UserError
from simultrans.web.access import origin_is_allowed
from simultrans.web.messages import Audio, Hello, Lag, Language, NextTalk, Stop, Text, parse
from simultrans.web.pipeline import Pipeline
from simultrans.web.service import TICK_SECONDS, Refusal, Service

_KEY_SECONDS = 5
_BURST_SECONDS = 5
HEARTBEAT_SECONDS = 2.5  # The pages give up on a connection after three of these.
_SHORTEST_BLOCK_SECONDS = 0.01  # Of audio that is limited by its backlog, and not by its rate.
_CLOSED_ON_PURPOSE = (1000, 1001)


async def first_of(*work: Coroutine[Any, Any, Any]) -> None:
    """Run them until one ends."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


def endpoint(
    service: Service,
    handle: Callable[[Service, WebSocket], Awaitable[None]],
    origins: Sequence[str],
) -> Callable[[WebSocket], Awaitable[None]]:
    """A refusal is sent as a message, as a page cannot read why a handshake failed."""

    async def run(socket: WebSocket) -> None:
        if not origin_is_allowed(socket.headers, origins):
            service.metrics.refusals.labels("origin").inc()
            return await socket.close()
        # Starlette raises the second for a socket that the other side has just closed.
        with suppress(WebSocketDisconnect, RuntimeError):
            await socket.accept()
            try:
                await handle(service, socket)
                await socket.close()
            except Refusal as refusal:
                service.metrics.refusals.labels(refusal.code).inc()
                message = {"type": "error", "code": refusal.code, "message": str(refusal)}
                await socket.send_json(message | refusal.fields)
                await socket.close(4000 + refusal.status, refusal.code)

    return run


async def receive(socket: WebSocket) -> str | bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(event.get("code", 1006))
    return event["bytes"] if event.get("text") is None else event["text"]


async def speak(service: Service, socket: WebSocket) -> None:
    try:
        async with asyncio.timeout(_KEY_SECONDS):
            data = await receive(socket)
        hello = parse(data) if isinstance(data, str) else None
    except (TimeoutError, UserError):
        hello = None
    if not isinstance(hello, Hello):
        raise Refusal(401, "wrong_key", 'First send {"type": "hello", "key": the room\'s key}.')
    pipeline = service.pipeline(socket.path_params["room"], hello.key)
    replaced = pipeline.intake.connect(hello.sender)
    on_purpose = False
    speaker = _Speaker(service, socket, pipeline, hello, replaced)
    try:
        await first_of(speaker.take_input(), speaker.send_status(), replaced.wait())
    except WebSocketDisconnect as closed:
        on_purpose = closed.code in _CLOSED_ON_PURPOSE
        raise
    finally:
        pipeline.intake.disconnect(replaced, on_purpose)
    if replaced.is_set():
        raise Refusal(409, "replaced", "The speaker's link has been opened somewhere else.")


class _Speaker:
    """One connection. It never stops reading, and its end cancels nothing that it has accepted."""

    def __init__(
        self,
        service: Service,
        socket: WebSocket,
        pipeline: Pipeline,
        hello: Hello,
        replaced: asyncio.Event,
    ) -> None:
        self._service = service
        self._socket = socket
        self._pipeline = pipeline
        self._sender = hello.sender
        self._number = hello.first
        self._replaced = replaced
        self._refusals: deque[dict[str, Any]] = deque(maxlen=1000)
        self._free_at = 0.0  # When the messages so far will have been paid for.

    async def take_input(self) -> None:
        while True:
            data = await receive(self._socket)
            if self._replaced.is_set():
                return
            self._check_limits(data)
            try:
                self._pipeline.intake.accept(self._number, partial(self._obey, data))
            except Refusal:
                raise
            except UserError as error:
                self._service.metrics.refusals.labels("bad_message").inc()
                fields = {"code": "bad_message", "message": str(error), "number": self._number}
                self._refusals.append({"type": "error"} | fields)
            self._number += 1
            await asyncio.sleep(0)  # Messages that are already here must not keep other rooms out.

    def _check_limits(self, data: str | bytes) -> None:
        """What these refuse has not been accepted, and may be sent again."""
        settings = self._service.settings
        pipeline = self._pipeline
        rate = settings.max_messages_per_second
        least = _SHORTEST_BLOCK_SECONDS * 2
        if not (isinstance(data, bytes) and 0 < least * (pipeline.intake.rate or 0) <= len(data)):
            self._free_at = max(self._free_at, time.monotonic()) + 1 / rate
        if self._free_at > time.monotonic() + _BURST_SECONDS:
            told = f"A speaker may send {rate:g} messages a second."
            raise Refusal(429, "too_fast", told, number=self._number)
        for key, backlog in (
            ("words", pipeline.backlog_words),
            ("seconds", pipeline.inbox.seconds),
        ):
            if backlog > (most := getattr(settings, f"max_backlog_{key}")):
                told = f"The room is over {most:,} {key} behind (max_backlog_{key}). Wait for it."
                raise Refusal(429, "too_far_behind", told, number=self._number)

    def _obey(self, data: str | bytes) -> None:
        intake = self._pipeline.intake
        most = self._service.settings.max_message_bytes
        if len(data if isinstance(data, bytes) else data.encode()) > most:
            told = f"A message may have {most:,} bytes. Send shorter ones."
            raise Refusal(413, "too_large", told, number=self._number)
        match data if isinstance(data, bytes) else parse(data):
            case bytes(samples):
                intake.samples(samples)
            case Text(text=text, end=end, final=final):
                intake.text(text, end, final)
            case Audio(rate=rate):
                intake.audio(rate)
            case Lag(words=words):
                self._pipeline.set_lag(words)
            case Language(code=code):
                self._pipeline.set_language(code)
            case NextTalk() as about:
                self._pipeline.ask_for_talk(about)
            case Stop(type=kind):
                intake.stop(kind)

    async def send_status(self) -> None:
        try:
            await self._send_status()
        except (WebSocketDisconnect, RuntimeError):
            await asyncio.Future()  # What came before the socket closed is still being read.

    async def _send_status(self) -> None:
        pipeline = self._pipeline
        send = self._socket.send_json
        told = None
        told_at = 0.0
        while told is None or told["state"] != "ended":
            while pipeline.errors:
                await send(
                    {"type": "error", "code": "failed", "message": pipeline.errors.popleft()}
                )
            # A client with no name may take a refusal to mean that its pause has been carried out.
            while told and self._refusals and (self._sender or not pipeline.finishing):
                await send(self._refusals.popleft())
            accepted = pipeline.inbox.saved.get(self._sender, 0)
            status = pipeline.status() | {"accepted": accepted}
            if status != told or (self._sender and time.monotonic() > told_at + HEARTBEAT_SECONDS):
                await send(status)
                told = status
                told_at = time.monotonic()
            await asyncio.sleep(TICK_SECONDS)
