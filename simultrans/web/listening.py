"""A listener's WebSocket. It has a place in a transcript and no queue, so it may be slow."""

import asyncio
import json
import re
from typing import Any

from starlette.websockets import WebSocket

from simultrans.web.room import Room
from simultrans.web.service import Refusal, Service
from simultrans.web.sockets import HEARTBEAT_SECONDS, first_of, receive
from simultrans.web.talk import Talk

_WORDS_PER_MESSAGE = 1000
_SCREENS = 16  # Of each room, that `max_listeners` does not count.


async def listen(service: Service, socket: WebSocket) -> None:
    room = service.room(socket.path_params["room"])
    asked = socket.query_params
    language = service.language(room, asked.get("language"))
    talk = service.talk(room, asked.get("talk"))
    after = asked.get("after", "0")
    count = len(talk.transcripts[language].entries)
    if not re.fullmatch(r"[0-9]{1,9}|latest", after):
        raise Refusal(400, "bad_message", "'after' must be the count of an earlier message.")
    place = count if after == "latest" else int(after)
    # Past the end, those words were lost or were another talk's, so it starts again.
    if place > count or asked.get("seen", str(talk.number)) != str(talk.number):
        place = 0
    screen = asked.get("screen") == "true" and room.screens < _SCREENS
    if not screen and service.listeners >= (most := service.settings.max_listeners):
        raise Refusal(429, "too_many_listeners", f"The server is full, at {most:,} listeners.")
    drafts = asked.get("draft") == "true"

    def count_it(sign: int) -> None:
        if screen:
            room.screens += sign
        else:
            service.listeners += sign
            room.listeners += sign
        if drafts:
            room.drafting[language] = room.drafting.get(language, 0) + sign

    async def refuse_input() -> None:
        await receive(socket)
        raise Refusal(403, "read_only", "A listener cannot send messages.")

    count_it(1)
    try:
        await first_of(_send_words(socket, room, talk, language, place, drafts), refuse_input())
    finally:
        count_it(-1)


async def _send_words(
    socket: WebSocket, room: Room, talk: Talk, language: str, after: int, drafts: bool
) -> None:
    """It goes on to the room's next talk, unless it has asked for one by its number."""
    asked = socket.query_params
    told = None
    quiet = HEARTBEAT_SECONDS if asked.get("heartbeat") == "true" else None
    while True:
        transcript = talk.transcripts[language]
        last = "talk" in asked or talk is room.talk
        state = room.state if talk is room.talk else "ended" if last else "paused"
        draft = talk.drafts.get(language) if drafts else None
        news = state, talk.number, talk.title, len(transcript.amended), len(talk.struck), draft
        if after < len(transcript.entries) or told != news:
            # All who keep up get the same text, so it is made once.
            made = room.messages.setdefault(language, {})
            key = (after, told := news, drafts)
            if key not in made:
                if len(made) > 2:
                    made.clear()
                fields = _message(talk, language, after, state, drafts)
                made[key] = json.dumps(fields, ensure_ascii=False), fields["count"]
            message, after = made[key]
            await socket.send_text(message)
        elif state == "ended":
            return
        elif not last:
            talk = room.talk
            after = 0
        else:
            try:
                async with asyncio.timeout(quiet):
                    await room.changed(language)
            except TimeoutError:
                told = None


def _message(talk: Talk, language: str, after: int, state: str, drafts: bool) -> dict[str, Any]:
    transcript = talk.transcripts[language]
    count = min(len(transcript.entries), after + _WORDS_PER_MESSAGE)
    behind = count < len(transcript.entries)
    lines = transcript.lines(after, count)
    for line in lines if talk.spoken else ():
        line["spoken"] = talk.language_of(line["line"])
    fields: dict[str, Any] = {"type": "words", "after": after, "count": count, "lines": lines}
    fields |= {"state": "paused" if behind and state == "ended" else state}
    fields |= {"talk": talk.number, "title": talk.title, "struck": sorted(talk.struck)}
    if drafts:
        number, text = talk.drafts.get(language, (0, ""))
        hidden = behind or talk.over or number in talk.struck
        fields["draft"] = {"line": number, "text": "" if hidden else text}
    return fields
