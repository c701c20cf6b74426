"""Reading from, and writing to, any pyarrow filesystem: s3://, gs://, hdfs://, file:// and so on.

Work is done in a local folder that is mirrored. Object stores cannot rename, so an index, written
last, says which files make up a whole state of the folder, and only those are read back.
"""

import atexit
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pyarrow
import pyarrow.fs

from simultrans.errors import UserError
from simultrans.files import read_versioned, settled_files, write_versioned
from simultrans.progress import say

INDEX = "mirror.json"
MIRROR_SECONDS = 20.0

_origins: dict[Path, str] = {}  # The URIs that local folders stand in for.


def is_uri(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.-]+://", text))


def shown(path: Path) -> str:
    """Where the user will find `path`."""
    for folder, uri in _origins.items():
        if path.is_relative_to(folder):
            return "/".join([uri.rstrip("/"), *path.relative_to(folder).parts])
    return str(path)


class _Remote:
    def __init__(self, uri: str) -> None:
        self.uri = uri
        with self.errors("open"):
            self.fs, root = pyarrow.fs.FileSystem.from_uri(uri)
        self.root = root.rstrip("/")

    @contextmanager
    def errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ImportError, pyarrow.ArrowException) as error:
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"Cannot {verb} {self.uri}: {reason}. Check the URI and your credentials."
            ) from None

    def kind(self, name: str = "") -> pyarrow.fs.FileType:
        return self.fs.get_file_info(f"{self.root}/{name}".rstrip("/")).type

    def get(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        where = f"{self.root}/{name}".rstrip("/")
        with self.fs.open_input_stream(where, compression=None) as source, path.open("wb") as file:
            shutil.copyfileobj(source, file, 1 << 20)

    def put(self, path: Path, name: str) -> None:
        where = f"{self.root}/{name}"
        # An object appears whole when it is closed. A file needs a rename for that.
        renames = self.fs.type_name in ("local", "hdfs")
        scratch = f"{where}.partial" if renames else where
        with path.open("rb") as file:
            if renames:
                self.fs.create_dir(where.rpartition("/")[0])
            with self.fs.open_output_stream(scratch, compression=None) as target:
                shutil.copyfileobj(file, target, 1 << 20)
        if renames:
            self.fs.move(scratch, where)

    def download(self, folder: Path) -> list[str]:
        if self.kind(INDEX) == pyarrow.fs.FileType.File:
            self.get(INDEX, folder / INDEX)
            names = read_versioned(folder / INDEX, "mirror")["files"]
            (folder / INDEX).unlink()
        else:
            found = self.fs.get_file_info(pyarrow.fs.FileSelector(self.root, True, True))
            names = [info.path[len(self.root) + 1 :] for info in found if info.is_file]
        for name in names:
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise UserError(f"{self.uri} lists '{name}', which is outside it.")
            self.get(name, folder / name)
        return names


def local(name: str) -> str:
    """A local copy, which lasts as long as this process, of a URI. Any other name is unchanged."""
    return str(_fetch(name)) if is_uri(name) else name


@cache
def _fetch(uri: str) -> Path:
    remote, scratch = _Remote(uri), tempfile.mkdtemp(prefix="simultrans-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    path = Path(scratch, Path(remote.root).name)
    with remote.errors("read"):
        if remote.kind() == pyarrow.fs.FileType.File:
            remote.get("", path)
        elif not remote.download(path):
            raise UserError(f"{uri} does not exist, or is empty. Check the URI.")
    _origins[path] = uri
    return path


class _Mirror:
    def __init__(self, uri: str, folder: Path) -> None:
        self.remote, self.folder = _Remote(uri), folder
        with self.remote.errors("read"):
            self.sent = {name: self._stamp(name) for name in self.remote.download(folder)}
        with self.remote.errors("write to"):  # Found out now, and not after hours of work.
            self._publish(list(self.sent))

    def _stamp(self, name: str) -> tuple[int, int]:
        status = (self.folder / name).stat()
        return status.st_size, status.st_mtime_ns

    def _publish(self, names: list[str]) -> None:
        index = self.folder.with_name(INDEX)
        write_versioned(index, "mirror", {"files": names})
        self.remote.put(index, INDEX)

    def push(self) -> None:
        names = settled_files(self.folder)
        # A folder that was renamed while it was being listed may have been seen in part.
        if names != settled_files(self.folder):
            return
        # JSON goes last, so that a model or a policy is not found before its weights are there.
        for name in sorted(names, key=lambda name: name.endswith(".json")):
            if self.sent.get(name) != (stamp := self._stamp(name)):
                self.remote.put(self.folder / name, name)
                self.sent[name] = stamp
        self._publish(names)
        gone = set(self.sent) - set(names)
        for name in gone:
            self.remote.fs.delete_file(f"{self.remote.root}/{name}")
            del self.sent[name]
        # An emptied checkpoint must not be left looking like one.
        kept = {parent for name in names for parent in Path(name).parents}
        for parent in {parent for name in gone for parent in Path(name).parents} - kept:
            with suppress(OSError):
                self.remote.fs.delete_dir(f"{self.remote.root}/{parent.as_posix()}")

    def keep_pushing(self, stop: threading.Event) -> None:
        while not stop.wait(MIRROR_SECONDS):
            try:
                self.push()
            except FileNotFoundError:
                continue  # A checkpoint was replaced meanwhile. The next round sees the new one.
            except (OSError, pyarrow.ArrowException) as error:
                say(f"Warning: cannot write to {self.remote.uri} ({error}). Trying again shortly.")


@contextmanager
def mirrored(uri: str) -> Iterator[Path]:
    """Yield a local folder that starts as a copy of `uri`, and whose changes are copied there."""
    folder, stop = Path(tempfile.mkdtemp(prefix="simultrans-"), "out"), threading.Event()
    folder.mkdir()
    try:
        mirror = _Mirror(uri, folder)
    except BaseException:
        shutil.rmtree(folder.parent)
        raise
    _origins[folder] = uri
    thread = threading.Thread(target=mirror.keep_pushing, args=(stop,), daemon=True)
    thread.start()
    try:
        yield folder
    finally:
        stop.set()
        thread.join()
        with mirror.remote.errors(f"copy {folder}, which is kept, to"):
            mirror.push()
        shutil.rmtree(folder.parent)


def check_lasting(out: Path) -> None:
    """A Ray job's working directory is a cache that Ray deletes."""
    if "working_dir_files" in out.resolve().parts:
        raise UserError(
            f"'{out}' lies in the job's working directory, which Ray deletes. Give --out an "
            "absolute path on the driver's node, or a URI such as s3://bucket/run."
        )
