"""A server's rooms, open and ended, and their files."""

import logging
import shutil
import time
from collections import OrderedDict
from contextlib import suppress
from itertools import product
from pathlib import Path

from simultrans.errors import UserError
from simultrans.files import atomic, write_text
from simultrans.web.access import ROOM_ID, new_room_id
from simultrans.web.journal import Journal, Record
from simultrans.web.room import Room
from simultrans.web.talk import Talk
from simultrans.web.transcript import DOWNLOADS

_KEPT_ENDED = 64  # In memory. With a folder, the others are read again when they are asked for.
_LISTED_ENDED = 20

log = logging.getLogger(__name__)


class Rooms:
    """With a folder, an open room and its current talk are `open/ID.jsonl`, which moves to `ended/`
    with its downloads. Its earlier talks are in `talks/ID/`."""

    def __init__(self, header: Record, most: int, folder: Path | None) -> None:
        """`header` has the languages, and each one's gap between words."""
        self._header = header
        self._most = most
        self._folder = folder
        self._ended: OrderedDict[str, Room] = OrderedDict()
        self._unfiled: dict[str, Room] = {}  # Ended, and still to be moved.
        self._past: OrderedDict[tuple[str, int], Talk] = OrderedDict()
        self.open: dict[str, Room] = {}
        self._listed = False
        found = []
        for path in folder.glob("open/*.jsonl") if folder else ():
            if path.stat().st_size:
                found.append(self._load(path, True))
            else:
                log.warning(f"{path} is empty, so its room is left out.")
        for room in sorted(found, key=lambda room: room.opened):
            self.open[room.id] = room
            if room.state == "ended":
                self._file(room)
            elif (room.sources, set(room.talk.targets)) != (
                header["sources"],
                set(header["targets"]),
            ):
                each = product(room.sources, room.talk.targets)
                pairs = " ".join(f"--pair {a}:{b}" for a, b in each if a != b) or "no --model"
                raise UserError(
                    f"{folder} holds an open room with other languages. Give {pairs} to go on with "
                    "it, or choose another --out."
                )

    @staticmethod
    def _load(path: Path, to_append: bool) -> Room:
        journal = Journal(path)
        header, records = journal.read(to_append)
        try:
            room = Room(path.stem, header, journal)
            for record in records:
                room.apply(record)
            return room
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise journal.damaged(error) from None

    @property
    def kept(self) -> bool:
        return self._folder is not None

    @property
    def full(self) -> bool:
        return len(self.open) >= self._most

    def create(self, name: str) -> Room:
        id = new_room_id()
        header = self._header | {"opened": time.time()}
        journal = Journal(self._folder / "open" / f"{id}.jsonl") if self._folder else None
        if journal:
            journal.begin(header)
        self.open[id] = room = Room(id, header, journal)
        if name:
            room.record({"name": name})
        return room

    def next_talk(self, room: Room, about: Record) -> bool:
        """False if the disk is full. The journal is replaced last, and at once."""
        talk = room.talk
        now = time.time()
        header = self._header | {"opened": now, "room_opened": room.opened, "talk": talk.number + 1}
        record = room.settings() | {"past": [*room.past, talk.summary()]} | about
        if room.journal:
            with room.saving():
                room.journal.append()
                with atomic(path := self._past_path(room, talk.number)) as scratch:
                    shutil.copy(room.journal.path, scratch)
                self._write_downloads(talk, path)
                room.journal.begin(header, [record])
            if room.unsaved:
                return False
        room.turn_to(header, record)
        self._keep_talk(room, talk)
        return True

    def _past_path(self, room: Room, number: int) -> Path:
        assert self._folder is not None
        return self._folder / "talks" / room.id / f"{number}.jsonl"

    @staticmethod
    def _write_downloads(talk: Talk, journal: Path) -> None:
        for language, transcript in talk.transcripts.items():
            for kind in DOWNLOADS:
                write_text(journal.with_suffix(f".{language}.{kind}"), transcript.download(kind))

    def _keep_talk(self, room: Room, talk: Talk) -> None:
        talk.over = True
        self._past[room.id, talk.number] = talk
        if len(self._past) > _KEPT_ENDED:
            (id, number), _ = self._past.popitem(last=False)
            if not self._folder and (owner := self.get(id)):
                owner.past = [each for each in owner.past if each["talk"] != number]

    def talk(self, room: Room, number: int) -> Talk | None:
        if number == room.talk.number:
            return room.talk
        if not any(each["talk"] == number for each in room.past):
            return None
        if (room.id, number) not in self._past:
            self._keep_talk(room, self._load(self._past_path(room, number), False).talk)
        return self._past[room.id, number]

    def amend(self, room: Room, talk: Talk, record: Record) -> None:
        """Of any talk. The downloads of one that is over are written again."""
        if talk is room.talk:
            room.record(record)
        else:
            talk.apply(record)
        if room.journal and talk.over and room.id not in self._unfiled:
            path = room.journal.path if talk is room.talk else self._past_path(room, talk.number)
            if talk is not room.talk:
                Journal(path).append(record)
            self._write_downloads(talk, path)

    def delete(self, room: Room, talk: Talk) -> None:
        """A talk that is over, with its files. An ended room's last talk leaves an empty one."""
        path = self._past_path(room, talk.number) if room.journal else None
        if talk is not room.talk:
            room.record({"past": [each for each in room.past if each["talk"] != talk.number]})
            del self._past[room.id, talk.number]
        else:
            records = [room.settings(), {"ended": time.time()}]
            if room.journal:
                room.journal.begin(room.header, records)
                path = room.journal.path
            room.talk = Talk(room.header)
            room.talk.over = True
        for file in path.parent.glob(f"{path.stem}.*") if path else ():
            if not room.journal or file != room.journal.path:
                file.unlink()

    def last_ended(self) -> list[Room]:
        """The newest first."""
        if self._folder and not self._listed:
            self._listed = True
            paths = self._folder.glob("ended/*.jsonl")
            for path in sorted(paths, key=lambda path: path.stat().st_mtime)[-_LISTED_ENDED:]:
                with suppress(UserError):  # Asked for by its id, it says what is wrong.
                    self.get(path.stem)
        return list(reversed(self._ended.values()))[:_LISTED_ENDED]

    def get(self, id: str) -> Room | None:
        if room := self.open.get(id) or self._unfiled.get(id) or self._ended.get(id):
            return room
        path = self._folder / "ended" / f"{id}.jsonl" if self._folder else None
        if path is None or not ROOM_ID.fullmatch(id) or not path.exists():
            return None
        self._keep(room := self._load(path, False))
        return room

    def end(self, room: Room) -> None:
        room.record({"ended": time.time()})
        self._file(room)

    def save(self) -> None:
        """Try again whatever a full disk has refused."""
        for room in self.open.values():
            if room.unsaved:
                room.save()
        for room in list(self._unfiled.values()):
            self._file(room)

    def _file(self, room: Room) -> None:
        self.open.pop(room.id, None)
        self._keep(room)
        if not (self._folder and room.journal):
            return
        self._unfiled[room.id] = room
        ended = self._folder / "ended"
        with room.saving():
            room.journal.append()
            # The journal has every word now, and deleting the inbox makes room for the downloads.
            for path in room.journal.path.parent.glob(f"{room.id}.inbox*"):
                path.unlink()
            self._write_downloads(room.talk, ended / room.journal.path.name)
            room.journal.path = room.journal.path.rename(ended / room.journal.path.name)
            del self._unfiled[room.id]

    def _keep(self, room: Room) -> None:
        room.set_state("ended")
        self._ended[room.id] = room
        if len(self._ended) > _KEPT_ENDED:
            self._ended.popitem(last=False)
