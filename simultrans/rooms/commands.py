"""What people ask of a room. Each command looks at its state, and refuses or gives events."""

import secrets
import time
from dataclasses import asdict, replace

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.live.inputs import Input, check_input
from simultrans.printing import printable
from simultrans.rooms import events
from simultrans.rooms.events import Event
from simultrans.rooms.room import UNDO_SECONDS, Refusal, Room
from simultrans.rooms.state import RoomState
from simultrans.rooms.talk import Talk


def check_open(state: RoomState) -> None:
    if state.closed:
        raise Refusal("ended", "This room has ended. Open a new one.")


def _talk_with(state: RoomState, number: int, line: int) -> Talk:
    talk = state.talks[number]
    if not any(line in transcript.lines for transcript in talk.transcripts.values()):
        raise Refusal("no_line", "This talk has no such line.")
    return talk


async def strike(room: Room, number: int, line: int) -> None:
    def command(state: RoomState) -> list[Event]:
        struck = line in _talk_with(state, number, line).struck
        return [] if struck else [events.Struck(number, line)]

    await room.do(command, number)


async def unstrike(room: Room, number: int, line: int) -> None:
    def command(state: RoomState) -> list[Event]:
        if line not in _talk_with(state, number, line).struck:
            return []
        if (undo := room.struck.pop((number, line), None)) is None:
            raise Refusal("gone", f"A strike can be undone for only {UNDO_SECONDS} seconds.")
        talk = state.talks[number]
        unfinished = [tag for tag, each in talk.reached.items() if each.at_line == line]
        reached = [undo.reached[tag] for tag in unfinished if undo.reached[tag].at_line == line]
        lines = {tag: asdict(each) for tag, each in undo.lines.items()}
        return [events.Unstruck(number, line, lines), *reached]

    await room.do(command, number)


async def correct(room: Room, number: int, line: int, text: str) -> None:
    def command(state: RoomState) -> list[Event]:
        talk = _talk_with(state, number, line)
        if line in talk.struck:
            raise Refusal("gone", "This line has been struck.")
        if line not in talk.ends:
            raise Refusal("current", "This line is still being said. Correct it once it has ended.")
        unit: units.Unit = "word" if talk.gap_of(line) else "char"
        cleaned = units.clean(printable(text))
        try:
            check_input(Input(text), unit)
            words = units.split_sentence(cleaned, unit, "The line")
        except UserError as error:
            raise Refusal("bad_message", str(error)) from None
        if not words:
            raise Refusal("bad_message", "A correction needs some words. To remove it, strike it.")
        return [events.Corrected(number, line, cleaned)]

    await room.do(command, number)


async def describe(room: Room, number: int, title: str | None, context: str | None) -> None:
    """None leaves that part as it is."""

    def command(state: RoomState) -> list[Event]:
        talk = state.talks[number]
        new_title = talk.title if title is None else title
        return [events.Described(number, new_title, talk.context if context is None else context)]

    await room.do(command, number)


async def delete_talk(room: Room, number: int) -> None:
    """The room's last talk leaves an empty one."""

    def command(state: RoomState) -> list[Event]:
        if number not in state.talks:
            raise Refusal("no_talk", "This room has no such talk. It may have been deleted.")
        if not state.talks[number].over:
            raise Refusal("current", "This talk is going on. End it first.")
        new: list[Event] = []
        if number == state.current.number:
            new.append(events.TalkBegan(number + 1, time.time()))
            if state.closed:
                new.append(events.TalkEnded(number + 1, 0, 0, {}))
        return [*new, events.TalkDeleted(number)]

    await room.do(command)


async def set_output(room: Room, service: str, url: str, language: str) -> None:
    """It starts with the next word. Its numbers never start again, as the service may be counting
    on for the same stream, and would ignore lower ones. With no `url`, it stops."""

    def command(state: RoomState) -> list[Event]:
        if url:
            check_open(state)
        talk = state.current
        after = len(talk.transcripts[language].places)
        new = events.Output(service, url, language, talk.number, after)
        old = state.outputs.get(service)
        return [replace(new, sequence=old.sequence) if old else new]

    await room.do(command)


async def renew_key(room: Room) -> None:
    await room.record(events.KeyRenewed(secrets.token_hex(16)))
    await room.save()


async def renew_link(room: Room) -> None:
    await room.record(events.LinkRenewed(new_room_id()))
    await room.save()


def new_room_id() -> str:
    return secrets.token_hex(16)
