"""A room on disk: a line of JSON for each thing that happened, written before anyone is told."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simultrans.errors import UserError
from simultrans.files import atomic, check_version, parse_json
from simultrans.upgrades.formats import FORMATS

Record = dict[str, Any]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._unwritten = b""

    def begin(self, header: Record, records: Sequence[Record] = ()) -> None:
        versioned = {"format": "simultrans-room", "format_version": FORMATS["room"], **header}
        with atomic(self.path) as scratch:
            scratch.touch(0o600)  # It holds the addresses that captions are sent to.
            scratch.write_bytes("".join(map(_line, [versioned, *records])).encode())

    def read(self, to_append: bool) -> tuple[Record, list[Record]]:
        """The header and the records, in today's format. A last line that a crash cut short is
        left out. Only a journal that is read `to_append` is changed."""
        content = self.path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]
        try:
            header, *records = map(parse_json, whole.splitlines())
            older = header.get("format_version") != FORMATS["room"]
            header = check_version(header | {"records": records}, self.path, "room")
            records = header.pop("records")
        except UserError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self.damaged(error) from None
        if to_append and older:
            self.begin(header, records)
        elif to_append and len(whole) < len(content):
            os.truncate(self.path, len(whole))
        return header, records

    def damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.path} is damaged ({error!r}). Mend it, or move it elsewhere.")

    def append(self, *records: Record) -> None:
        """What a full disk refuses is kept, and goes out first the next time."""
        self._unwritten += "".join(map(_line, records)).encode()
        with self.path.open("ab", buffering=0) as file:
            while self._unwritten:
                self._unwritten = self._unwritten[file.write(self._unwritten) :]


def _line(record: Record) -> str:
    return json.dumps(record, ensure_ascii=False) + "\n"
