"""A server's rooms, open and ended, and their files."""

import logging
import time
from collections import OrderedDict
from pathlib import Path

from simultrans.errors import UserError
from simultrans.files import write_text
from simultrans.web.access import ROOM_ID, new_room_id
from simultrans.web.journal import Journal, Record
from simultrans.web.room import Room
from simultrans.web.transcript import DOWNLOADS

_KEPT_ENDED = 64  # In memory. With a folder, the others are read again when they are asked for.

log = logging.getLogger(__name__)


class Rooms:
    """With a folder, an open room is `open/ID.jsonl`, and moves to `ended/` with its downloads."""

    def __init__(self, header: Record, most: int, folder: Path | None) -> None:
        """`header` has the languages, and each one's gap between words."""
        self._header, self._most, self._folder = header, most, folder
        self._ended: OrderedDict[str, Room] = OrderedDict()
        self._unfiled: dict[str, Room] = {}  # Ended, and still to be moved.
        self.open: dict[str, Room] = {}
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
            elif (room.source, set(room.targets)) != (header["source"], set(header["targets"])):
                pairs = " ".join(f"--pair {room.source}:{tag}" for tag in room.targets)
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

    def create(self) -> Room:
        id, header = new_room_id(), self._header | {"opened": time.time()}
        journal = Journal(self._folder / "open" / f"{id}.jsonl") if self._folder else None
        if journal:
            journal.begin(header)
        self.open[id] = Room(id, header, journal)
        return self.open[id]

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
        self._unfiled[room.id], ended = room, self._folder / "ended"
        with room.saving():
            room.journal.append()
            # The journal has every word now, and deleting the inbox makes room for the downloads.
            for path in room.journal.path.parent.glob(f"{room.id}.inbox*"):
                path.unlink()
            for language, transcript in room.transcripts.items():
                for kind in DOWNLOADS:
                    write_text(ended / f"{room.id}.{language}.{kind}", transcript.download(kind))
            room.journal.path = room.journal.path.rename(ended / room.journal.path.name)
            del self._unfiled[room.id]

    def _keep(self, room: Room) -> None:
        room.set_state("ended")
        self._ended[room.id] = room
        if len(self._ended) > _KEPT_ENDED:
            self._ended.popitem(last=False)
