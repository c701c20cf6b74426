"""A file or folder on any pyarrow filesystem: s3://, gs://, hdfs://, file:// and so on."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow
import pyarrow.fs

from simultrans.errors import UserError
from simultrans.files import read_versioned

INDEX = "mirror.json"
STORE_ERRORS = (OSError, pyarrow.ArrowException)


def is_uri(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.-]+://", text))


def redacted(uri: str) -> str:
    """Without the keys that it may hold."""
    return re.sub(r"(?<=://)[^/@]*:[^@]*@", "", uri, count=1)


class Remote:
    def __init__(self, uri: str) -> None:
        self._given = uri
        self.uri = redacted(uri)
        with self.errors("open"):
            self.fs, root = pyarrow.fs.FileSystem.from_uri(uri)
        self.root = root.rstrip("/")

    def reason(self, error: Exception) -> str:
        return str(error).replace(self._given, self.uri).strip().partition("\n")[0]

    @contextmanager
    def errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (*STORE_ERRORS, ImportError) as error:
            raise UserError(
                f"Cannot {verb} {self.uri}: {self.reason(error)}. Check the URI and your "
                "credentials."
            ) from None

    def is_file(self, name: str = "") -> bool:
        return self.fs.get_file_info(f"{self.root}/{name}".rstrip("/")).is_file

    def read(self, name: str) -> bytes:
        """Empty if there is no such file."""
        try:
            with self.fs.open_input_stream(f"{self.root}/{name}", compression=None) as source:
                return source.readall()
        except FileNotFoundError:
            return b""

    def get(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        where = f"{self.root}/{name}".rstrip("/")
        with self.fs.open_input_stream(where, compression=None) as source, path.open("wb") as file:
            shutil.copyfileobj(source, file, 1 << 20)

    def put(self, content: BinaryIO, name: str) -> None:
        where = f"{self.root}/{name}"
        # An object appears whole when it is closed. A file needs a rename for that.
        renames = self.fs.type_name in ("local", "hdfs")
        scratch = f"{where}.{uuid.uuid4().hex[:8]}.partial" if renames else where
        if renames:
            self.fs.create_dir(where.rpartition("/")[0])
        with self.fs.open_output_stream(scratch, compression=None) as target:
            shutil.copyfileobj(content, target, 1 << 20)
        if renames:
            self.fs.move(scratch, where)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.delete_file(f"{self.root}/{name}")

    def download(self, folder: Path) -> list[str]:
        if self.is_file(INDEX):
            self.get(INDEX, folder / INDEX)
            names = read_versioned(folder / INDEX, "mirror")["files"]
            (folder / INDEX).unlink()
        else:
            found = self.fs.get_file_info(pyarrow.fs.FileSelector(self.root, True, True))
            names = [info.path[len(self.root) + 1 :] for info in found if info.is_file]
            names = [name for name in names if not name.startswith(".")]
        for name in names:
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise UserError(f"{self.uri} lists '{name}', which is outside it.")
            self.get(name, folder / name)
        return names
