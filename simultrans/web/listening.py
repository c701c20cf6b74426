"""A listener's WebSocket."""

import asyncio
import re

from starlette.websockets import WebSocket

from simultrans.rooms.listener import Listener
from simultrans.rooms.room import Refusal
from simultrans.web.service import Service, room_language, talk_number
from simultrans.web.sockets import HEARTBEAT_SECONDS, first_of, receive

_SCREENS = 16  # Of each room, that `max_listeners` does not count.


async def listen(service: Service, socket: WebSocket) -> None:
    id = socket.path_params["room"]
    hosted = service.room(id)
    room = hosted.room
    asked = socket.query_params
    flags = {name for name in asked if asked[name] == "true"}
    language = room_language(room.state, asked.get("language"))
    number = talk_number(room.state, asked.get("talk"))
    after = asked.get("after", "0")
    if not re.fullmatch(r"[0-9]{1,9}|latest", after):
        raise Refusal("bad_message", "'after' must be the count of an earlier message.")
    listener = Listener(
        hosted, number, language, "talk" not in asked, "draft" in flags, "edits" in flags
    )
    if asked.get("seen", str(number)) == str(number):
        await listener.resume(None if after == "latest" else int(after))
    screen = "screen" in flags and room.audience["screens"] < _SCREENS
    if not screen and service.host.listeners >= (most := service.settings.max_listeners):
        raise Refusal("too_many_listeners", f"The server is full, at {most:,} listeners.")

    async def send_words() -> None:
        quiet = HEARTBEAT_SECONDS if "heartbeat" in flags else None
        while message := await listener.next_message(quiet):
            await socket.send_text(message)
            await asyncio.sleep(0)  # A long replay must not keep live words out.

    async def refuse_input() -> None:
        await receive(socket)
        raise Refusal("read_only", "A listener cannot send messages.")

    counted = ["screens" if screen else "listeners"]
    if "draft" in flags:
        counted.append(f"drafts {language}")
    room.audience.update(counted)
    try:
        await first_of(send_words(), refuse_input())
    finally:
        room.audience.subtract(counted)
