"""A talk's transcripts as files: the live and the clean version, and everything in one zip."""

import asyncio
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain

from simultrans.files import write_text
from simultrans.live.formats.captions import FORMATS, Captions
from simultrans.offline.subtitles.timing import TimedTranslation, cues_in_order, parts_over_speech
from simultrans.rooms import events
from simultrans.rooms.room import Room
from simultrans.rooms.talk import Talk
from simultrans.rooms.tasks import in_slices
from simultrans.rooms.transcript import Transcript

DOWNLOADS = {"txt": "text/plain", "srt": "application/x-subrip", "vtt": "text/vtt"}


def _pieces(transcript: Transcript, kind: str) -> Iterator[str]:
    """A line at a time."""
    parts: list[str] = []
    captions = Captions(kind, " ", parts.append, transcript.language) if kind in FORMATS else None
    for _, line in sorted(transcript.lines.items()):
        if not (words := line.timed()):
            continue
        if captions is None:
            yield line.text.strip() + "\n"
            continue
        captions.layout.gap = gap = " " if words[0][0].startswith(" ") else ""
        for text, time in words:
            captions.add(text.removeprefix(gap), time, not text.startswith(gap))
        captions.end_cue()
        yield ""
    yield "".join(parts)


async def _made(room: Room, number: int, make: Callable[[Talk], Iterable[str]]) -> str:
    """It starts again if a line is struck or corrected meanwhile."""
    while True:
        talk = await room.read(number)
        edits = talk.edits
        text = "".join(await in_slices(make(talk), room.busy))
        if (await room.read(number)).edits == edits:
            return text


async def live_version(room: Room, number: int, language: str, kind: str) -> str:
    return await _made(room, number, lambda talk: _pieces(talk.transcripts[language], kind))


async def clean_version(room: Room, number: int, language: str, kind: str) -> str:
    """Of the lines that have been cleaned, with each cue over its speech."""

    def make(talk: Talk) -> Iterator[str]:
        timed = []
        for line in sorted(talk.ends.keys() - talk.struck):
            sentence = talk.sentence(line)
            said = talk.heard.lines[line].text if sentence.words else ""
            if not (text := talk.clean.get((line, language), said).strip()):
                continue
            if kind == "txt":
                yield text + "\n"
                continue
            written = sentence.language if text == said.strip() else language
            timed += parts_over_speech(
                TimedTranslation(text, written, sentence.words, sentence.times)
            )
            yield ""
        if kind != "txt":
            yield FORMATS[kind].header
            yield from map(FORMATS[kind].text, cues_in_order(timed))

    return await _made(room, number, make)


async def _all_files(room: Room, number: int) -> dict[str, str]:
    """By their endings."""
    while True:
        talk = await room.read(number)
        edits = talk.edits
        files = {
            f"{language}.{kind}": await live_version(room, number, language, kind)
            for language in talk.transcripts
            for kind in DOWNLOADS
        }
        if talk.edits == edits:
            return files


async def export(room: Room, talk: Talk, closed: bool) -> None:
    """Write the files of a talk that is over, unless it changes meanwhile."""
    edits = (await room.read(talk.number)).edits
    files = await _all_files(room, talk.number) if room.folder else {}

    def write() -> list[events.Event]:
        if talk.edits != edits or talk.number not in room.state.talks:
            return []
        room.remove_files(talk.number)
        if stem := room.file_stem(talk.number, closed):
            for ending, text in files.items():
                write_text(stem.with_name(f"{stem.name}.{ending}"), text)
        return [events.Exported(talk.number, True)]

    await room.in_writer(write)


def _slug(*parts: str) -> str:
    """Short enough for any file system, in any script."""
    words = (
        "-".join(re.findall(r"\w+", part)).encode()[:80].decode(errors="ignore") for part in parts
    )
    return "-".join(filter(None, words))


def file_name(talk: Talk, language: str, kind: str) -> str:
    return f"{_slug(f'talk {talk.number}', talk.title)}.{language}.{kind}"


async def archive(rooms: Sequence[Room]) -> bytes:
    """A folder for each room, and in it one for each talk that has words."""
    made: dict[tuple[Room, int], tuple[Talk, int, dict[str, str]]] = {}

    def wanted() -> list[tuple[Room, Talk]]:
        return [(room, talk) for room in rooms for talk in room.state.talks.values() if talk.words]

    def is_stale(room: Room, talk: Talk) -> bool:
        found = made.get((room, talk.number))
        return found is None or (talk.has_lines and found[1] != talk.edits)

    while stale := next((each for each in wanted() if is_stale(*each)), None):
        room, talk = stale
        files = await _all_files(room, talk.number)
        made[room, talk.number] = talk, talk.edits, files
    names = [_slug(room.state.name).casefold() for room in rooms]
    members = []
    for room, talk in wanted():
        name = _slug(room.state.name)
        if not name or names.count(name.casefold()) > 1:
            name = _slug(name or "room", room.state.ids[0][:6])
        day = datetime.fromtimestamp(talk.began).date().isoformat()
        folder = _slug(day, f"talk {talk.number}", talk.title)
        files = made[room, talk.number][2]
        members.append({f"{name}/{folder}/{name}-{folder}.{end}": files[end] for end in files})
    return await asyncio.to_thread(_zipped, chain.from_iterable(each.items() for each in members))


def _zipped(files: Iterable[tuple[str, str]]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, text in files:
            packed.writestr(name, text)
    return content.getvalue()
