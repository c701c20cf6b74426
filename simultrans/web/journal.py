"""A room on disk: a line of JSON for each thing that happened, written before anyone is told."""

import json
import os
from pathlib import Path
from typing import Any

from simultrans.errors import UserError
from simultrans.files import FORMATS, check_version, parse_json, write_text

Record = dict[str, Any]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._unwritten = b""

    def begin(self, header: Record) -> None:
        versioned = {"format": "simultrans-room", "format_version": FORMATS["room"], **header}
        write_text(self.path, json.dumps(versioned) + "\n")

    def read(self) -> tuple[Record, list[Record]]:
        """The header and the records. A last line that a crash cut short is removed."""
        content = self.path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]
        try:
            header, *records = map(parse_json, whole.splitlines())
        except ValueError as error:
            raise self.damaged(error) from None
        header = check_version(header, self.path, "room")
        if len(whole) < len(content):
            os.truncate(self.path, len(whole))
        return header, records

    def damaged(self, error: Exception) -> UserError:
        return UserError(f"{self.path} is damaged ({error!r}). Mend it, or move it elsewhere.")

    def append(self, record: Record) -> None:
        """What a full disk refuses is kept, and goes out with the next record."""
        self._unwritten += json.dumps(record, ensure_ascii=False).encode() + b"\n"
        with self.path.open("ab", buffering=0) as file:
            while self._unwritten:
                self._unwritten = self._unwritten[file.write(self._unwritten) :]
