"""What the speaker's and the listeners' WebSockets share."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from simultrans.rooms.room import Refusal
from simultrans.web.access import origin_is_allowed
from simultrans.web.routes import status_of
from simultrans.web.service import Service

HEARTBEAT_SECONDS = 2.5  # Either side gives up on a connection after three of these.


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
                await socket.close(4000 + status_of(refusal), refusal.code)

    return run


async def receive(socket: WebSocket) -> str | bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(event.get("code", 1006))
    return event["bytes"] if event.get("text") is None else event["text"]
