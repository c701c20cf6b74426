"""The two WebSockets of a room: the speaker's, and a listener's."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from simultrans.errors import UserError
from simultrans.policies.learned import MAX_WANTED_LAG
from simultrans.web.access import origin_is_allowed
from simultrans.web.pipeline import Pipeline
from simultrans.web.room import Room
from simultrans.web.service import TICK_SECONDS, Refusal, Service

_KEY_SECONDS = 5
_BURST_SECONDS = 5


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Hello(_Message):
    type: Literal["hello"]
    key: str


class Text(_Message):
    type: Literal["text"]
    text: str
    end: bool = False
    final: bool | None = None


class Audio(_Message):
    type: Literal["audio"]
    rate: int = Field(ge=8000, le=192_000)


class Lag(_Message):
    type: Literal["lag"]
    words: float = Field(ge=1, le=MAX_WANTED_LAG)


class Stop(_Message):
    type: Literal["pause", "end"]


Spoken = Hello | Text | Audio | Lag | Stop
_SPOKEN: TypeAdapter[Spoken] = TypeAdapter(Annotated[Spoken, Field(discriminator="type")])


def _parse(data: str) -> Spoken:
    try:
        return _SPOKEN.validate_json(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = "".join(f"{str(part)[:40]}: " for part in error["loc"])
        raise UserError(f"Bad message. {where}{error['msg'][:200]}.") from None


async def _first_of(*work: Coroutine[Any, Any, Any]) -> None:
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
    service: Service, handle: Callable[[Service, WebSocket], Awaitable[None]]
) -> Callable[[WebSocket], Awaitable[None]]:
    """A refusal is sent as a message, as a page cannot read why a handshake failed."""

    async def run(socket: WebSocket) -> None:
        if not origin_is_allowed(socket.headers, service.settings.origins):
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
                await socket.send_json(message)
                await socket.close(4000 + refusal.status, refusal.code)

    return run


async def _receive(service: Service, socket: WebSocket) -> str | bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    data = event["bytes"] if event.get("text") is None else event["text"]
    if len(data) > (most := service.settings.max_message_bytes):
        raise Refusal(413, "too_large", f"A message may have {most:,} bytes. Send shorter ones.")
    return data


async def listen(service: Service, socket: WebSocket) -> None:
    room = service.room(socket.path_params["room"])
    language = service.language(room, socket.query_params.get("language"))
    after = socket.query_params.get("after", "0")
    if not re.fullmatch(r"[0-9]{1,9}", after):
        raise Refusal(400, "bad_message", "'after' must be the count of an earlier message.")
    if service.listeners >= (most := service.settings.max_listeners):
        raise Refusal(429, "too_many_listeners", f"The server is full, at {most:,} listeners.")

    async def refuse_input() -> None:
        await _receive(service, socket)
        raise Refusal(403, "read_only", "A listener cannot send messages.")

    service.listeners, room.listeners = service.listeners + 1, room.listeners + 1
    try:
        await _first_of(_send_words(socket, room, language, int(after)), refuse_input())
    finally:
        service.listeners, room.listeners = service.listeners - 1, room.listeners - 1


async def _send_words(socket: WebSocket, room: Room, language: str, after: int) -> None:
    """A listener has a place in the transcript and no queue, so a slow one costs nothing."""
    entries, told = room.transcripts[language].entries, None
    after = after if after <= len(entries) else 0  # Those words were lost, so it starts again.
    while True:
        if after < len(entries) or told != room.state:
            told, (message, after) = room.state, room.message(language, after)
            await socket.send_text(message)
        elif room.state == "ended":
            return
        else:
            await room.changed(language)


async def speak(service: Service, socket: WebSocket) -> None:
    try:
        async with asyncio.timeout(_KEY_SECONDS):
            data = await _receive(service, socket)
        hello = _parse(data) if isinstance(data, str) else None
    except Refusal:
        raise
    except (TimeoutError, UserError):
        hello = None
    if not isinstance(hello, Hello):
        raise Refusal(401, "wrong_key", 'First send {"type": "hello", "key": the room\'s key}.')
    pipeline, replaced = service.pipeline(socket.path_params["room"], hello.key), asyncio.Event()
    pipeline.dismiss()  # The last connection may be dead, and must not lock the speaker out.
    pipeline.dismiss = replaced.set
    async with pipeline.turn:
        try:
            await _first_of(
                _take_input(service, socket, pipeline),
                _send_status(socket, pipeline),
                replaced.wait(),
            )
        finally:
            await pipeline.settle()
            if pipeline.room.state == "live":
                pipeline.room.set_state("paused")
    if replaced.is_set():
        raise Refusal(409, "replaced", "The speaker's link has been opened somewhere else.")
    await socket.send_json(pipeline.status())


async def _take_input(service: Service, socket: WebSocket, pipeline: Pipeline) -> None:
    rate = service.settings.max_messages_per_second
    free_at = 0.0  # When the messages so far will have been paid for.
    while pipeline.room.state != "ended":
        while pipeline.full:
            await asyncio.sleep(TICK_SECONDS)
        data = await _receive(service, socket)
        free_at = max(free_at, time.monotonic()) + 1 / rate
        if free_at > time.monotonic() + _BURST_SECONDS:
            raise Refusal(429, "too_fast", f"A speaker may send {rate:g} messages a second.")
        try:
            if pipeline.room.state == "ended":
                return
            if isinstance(data, bytes):
                pipeline.hear(data)
            else:
                await _obey(service, pipeline, _parse(data))
        except UserError as error:
            service.metrics.refusals.labels("bad_message").inc()
            await socket.send_json({"type": "error", "code": "bad_message", "message": str(error)})


async def _obey(service: Service, pipeline: Pipeline, message: Spoken) -> None:
    match message:
        case Text():
            pipeline.say(message.text, message.end, message.final)
        case Audio():
            await pipeline.start_audio(message.rate)
        case Lag():
            pipeline.set_lag(message.words)
        case Stop(type="pause"):
            await pipeline.settle()
            pipeline.room.set_state("paused")
        case Stop():
            await service.end(pipeline)


async def _send_status(socket: WebSocket, pipeline: Pipeline) -> None:
    told = None
    while pipeline.room.state != "ended":
        while pipeline.errors:
            error = {"type": "error", "code": "failed", "message": pipeline.errors.popleft()}
            await socket.send_json(error)
        if (status := pipeline.status()) != told:
            await socket.send_json(told := status)
        await asyncio.sleep(TICK_SECONDS)
