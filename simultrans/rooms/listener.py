"""What one listener is told. It has a place in a transcript and no queue, so it may be slow."""

import asyncio
import json
from typing import Any

from simultrans.rooms.hosted import HostedRoom
from simultrans.rooms.room import Refusal
from simultrans.rooms.talk import Talk

_WORDS_PER_MESSAGE = 1000


class Listener:
    def __init__(
        self, hosted: HostedRoom, talk: int, language: str, follows: bool, drafts: bool, edits: bool
    ) -> None:
        """One that `follows` goes on from each talk to the next. One that takes `edits` is sent
        the lines that change, also after the end. Any other is then sent the talk anew."""
        self._hosted = hosted
        self._room = hosted.room
        self._id = hosted.state.id
        self._talk = talk
        self._language = language
        self._follows = follows
        self._drafts = drafts
        self._edits = edits
        self._after = 0
        self._revisions = 0  # Those that it knows of.
        self._told: object = None

    async def resume(self, after: int | None) -> None:
        """It has so many words already, or with None wants no past ones."""
        transcript = (await self._room.read(self._talk)).transcripts[self._language]
        count = len(transcript.places)
        if after is None:
            self._after = count
        elif after <= count:  # Past the end, those words were lost, so it starts again.
            self._after = after
        if not self._edits and (after is None or after > transcript.revised_at):
            self._revisions = transcript.revisions

    async def next_message(self, quiet: float | None = None) -> str | None:
        """After `quiet` seconds it gives one with no news. None is the end."""
        room = self._room
        deadline = quiet and asyncio.get_running_loop().time() + quiet
        while True:
            try:
                talk = await room.read(self._talk)
            except Refusal:  # It has been deleted.
                if not self._follows:
                    raise
                self._turn()
                continue
            if room.state.id != self._id:
                raise Refusal("no_room", "This room has a new link. Ask for it.")
            transcript = talk.transcripts[self._language]
            state = self._state(talk)
            draft = room.drafts.get((talk.number, self._language)) if self._drafts else None
            news = (
                (state, talk.number, talk.title, talk.over, room.state.name),
                (len(transcript.amended), talk.edits, draft),
            )
            if self._after < len(transcript.places) or self._told != news:
                self._told = news
                return self._message(talk, state)
            if state == "ended" and not self._edits:
                return None
            if self._follows and talk is not room.state.current and not self._is_awaited(talk):
                self._turn()
                continue
            # A past talk's last words may be given up with no event, but the room's clock ticks.
            polls = talk.over and self._is_awaited(talk)
            try:
                async with asyncio.timeout_at(deadline):
                    await (room.changed if polls else room.news[self._language]).wait()
            except TimeoutError:
                self._told = None

    def _turn(self) -> None:
        self._talk = next(number for number in self._room.state.talks if number > self._talk)
        self._after = self._revisions = 0

    def _is_awaited(self, talk: Talk) -> bool:
        return self._hosted.translations.is_awaited(talk.number, self._language)

    def _state(self, talk: Talk) -> str:
        current = talk is self._room.state.current
        if self._follows:
            return self._hosted.announce() if current else "paused"
        if not talk.over:
            return self._hosted.announce()
        return "paused" if self._is_awaited(talk) else "ended"

    def _message(self, talk: Talk, state: str) -> str:
        transcript = talk.transcripts[self._language]
        revised = self._revisions != transcript.revisions
        self._revisions = transcript.revisions
        if revised and not self._edits:
            self._after = 0
            revised = False
        # All who keep up get the same text, so it is made once.
        made = self._room.messages.setdefault(self._language, {})
        key = self._after, self._told, self._drafts, revised
        if key not in made:
            if len(made) > 2:
                made.clear()
            fields = self._fields(talk, state, revised)
            made[key] = json.dumps(fields, ensure_ascii=False), fields["count"]
        message, self._after = made[key]
        return message

    def _fields(self, talk: Talk, state: str, revised: bool) -> dict[str, Any]:
        transcript = talk.transcripts[self._language]
        after = self._after
        count = min(len(transcript.places), after + _WORDS_PER_MESSAGE)
        behind = count < len(transcript.places)
        fields: dict[str, Any] = {
            "type": "words",
            "after": after,
            "count": count,
            "lines": transcript.between(after, count),
            "state": "paused" if behind and state == "ended" else state,
            "talk": talk.number,
            "title": talk.title,
            "over": talk.over,
            "name": self._room.state.name,
            "struck": sorted(talk.struck),
        }
        if revised:
            fields["revised"] = transcript.revised_before(after)
        if talk.spoken:
            for line in (*fields["lines"], *fields.get("revised", ())):
                line["spoken"] = talk.language_of(line["line"])
        if self._drafts:
            number, text = self._room.drafts.get((talk.number, self._language), (0, ""))
            hidden = behind or talk.over or number in talk.struck
            fields["draft"] = {"line": number, "text": "" if hidden else text}
            heard = talk.heard.lines.get(number)
            fields["draft"]["source"] = "" if hidden or not heard else heard.source
            fields["draft"]["spoken"] = talk.language_of(number)
        return fields
