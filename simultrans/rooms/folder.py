"""The folder in which a server keeps its rooms."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from simultrans.errors import UserError
from simultrans.files import atomic, stored
from simultrans.rooms import events
from simultrans.rooms.state import RoomState, admit, apply
from simultrans.rooms.store import Store, decode
from simultrans.runs import InUse, sole_writer
from simultrans.upgrades import rooms as old

log = logging.getLogger(__name__)


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Talks are for their own audience alone.
    with sole_writer(folder / ".locks" / "serve", f"serving from {folder}"):
        yield


@contextmanager
def default_folder(sources: Sequence[str], targets: Sequence[str]) -> Iterator[Path]:
    """Hold the first of `talks`, `talks-2` and so on that a server of these languages can use."""
    for number in count(1):
        folder = Path("talks" if number == 1 else f"talks-{number}")
        with ExitStack() as stack:
            try:
                stack.enter_context(hold(folder))
            except (InUse, FileExistsError):
                continue
            opened = [state.opened for state, _ in stored_rooms(folder) if not state.closed]
            if all(o.sources == list(sources) and set(o.targets) == set(targets) for o in opened):
                yield folder
                return


def stored_rooms(folder: Path) -> list[tuple[RoomState, Store]]:
    """The oldest first. One that cannot be read stays as it is, and stops no other."""
    for journal in old.journals(folder):
        try:
            _convert(journal, folder / "rooms" / f"{journal.stem}.sqlite")
        except UserError as error:
            log.warning(f"{error} Its room is left out.")
    found = []
    for path in folder.glob("rooms/*.sqlite"):
        store = Store(path)
        try:
            found.append((store.load(path.stem), store))
        except UserError as error:
            log.warning(f"{error} Its room is left out.")
        finally:
            store.close()
    return sorted(found, key=lambda each: each[0].opened.time)


def _convert(journal: Path, path: Path) -> None:
    """An earlier release's files go only once the new one is whole."""
    if not path.exists():
        with stored(journal), atomic(path) as scratch:
            opened, began, *rest = map(decode, old.read_room(journal))
            assert isinstance(opened, events.Opened)
            state = RoomState(journal.stem, opened)
            apply(state, began)
            admitted = [opened, began]
            for event in rest:
                for each in admit(state, event):
                    apply(state, each)
                    admitted.append(each)
            Store(scratch).create(admitted)
    old.remove_room(journal)
