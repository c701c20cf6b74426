"""Input and output behind URIs.

Work is done in a local folder that is mirrored. Object stores cannot rename, so an index, written
last, says which files make up a whole state of the folder, and only those are read back.
"""

import atexit
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from simultrans.cluster.lease import Lease
from simultrans.cluster.remote import INDEX, STORE_ERRORS, Remote, is_uri, redacted
from simultrans.errors import UserError
from simultrans.files import is_served, settled_files, write_versioned
from simultrans.progress import say

MIRROR_SECONDS = 20.0
LAST_COPY_SECONDS = 300.0  # For so long, the copy at the end is tried again.

_origins: dict[Path, str] = {}  # The URIs that local folders stand in for.


def shown(path: Path) -> str:
    """Where the user will find `path`."""
    for folder, uri in _origins.items():
        if path.is_relative_to(folder):
            place, *options = redacted(uri).partition("?")
            return "/".join([place.rstrip("/"), *path.relative_to(folder).parts]) + "".join(options)
    return str(path)


def local(name: str) -> str:
    """A local copy, which lasts as long as this process, of a URI. Any other name is unchanged."""
    return str(_fetch(name)) if is_uri(name) else name


def local_model(name: str) -> str:
    return name if is_served(name) else local(name)


@cache
def _fetch(uri: str) -> Path:
    remote = Remote(uri)
    scratch = tempfile.mkdtemp(prefix="simultrans-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    path = Path(scratch, Path(remote.root).name)
    with remote.errors("read"):
        if remote.is_file():
            remote.get("", path)
        elif not remote.download(path):
            raise UserError(f"{remote.uri} does not exist, or is empty. Check the URI.")
    _origins[path] = uri
    return path


class _Mirror:
    def __init__(self, remote: Remote, lease: Lease, folder: Path) -> None:
        self.remote = remote
        self.lease = lease
        self.folder = folder
        with self.remote.errors("read"):
            self.sent = {name: self._stamp(name) for name in self.remote.download(folder)}
        with self.remote.errors("write to"):
            self._publish(list(self.sent))

    def _stamp(self, name: str) -> tuple[int, int]:
        status = (self.folder / name).stat()
        return status.st_size, status.st_mtime_ns

    def _publish(self, names: list[str]) -> None:
        index = self.folder.with_name(INDEX)
        write_versioned(index, "mirror", {"files": names})
        self.lease.check()
        self._put(index, INDEX)

    def _put(self, path: Path, name: str) -> None:
        with path.open("rb") as file:
            self.remote.put(file, name)

    def push(self) -> None:
        names = settled_files(self.folder)
        # A folder that was renamed while it was being listed may have been seen in part.
        if names != settled_files(self.folder):
            return
        self.lease.check()
        # JSON goes last, so that a model or a policy is not found before its weights are there.
        for name in sorted(names, key=lambda name: name.endswith(".json")):
            if self.sent.get(name) != (stamp := self._stamp(name)):
                self._put(self.folder / name, name)
                self.sent[name] = stamp
        self._publish(names)
        gone = set(self.sent) - set(names)
        for name in gone:
            self.remote.delete(name)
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
            except STORE_ERRORS as error:
                self._warn(error)
            except UserError as error:
                return say(f"Warning: {error} The work goes on in {self.folder}.")

    def _warn(self, error: Exception) -> None:
        reason = self.remote.reason(error)
        say(f"Warning: cannot write to {self.remote.uri} ({reason}). Trying again shortly.")

    def push_at_last(self) -> None:
        deadline = time.monotonic() + LAST_COPY_SECONDS
        with self.remote.errors(f"copy {self.folder}, which is kept, to"):
            while True:
                try:
                    return self.push()
                except UserError as error:
                    raise UserError(f"{error} This one's work is kept in {self.folder}.") from None
                except STORE_ERRORS as error:
                    if time.monotonic() > deadline:
                        raise
                    self._warn(error)
                    time.sleep(MIRROR_SECONDS / 4)


@contextmanager
def mirrored(uri: str) -> Iterator[Path]:
    """Yield a local folder that starts as a copy of `uri`, and whose changes are copied there."""
    remote = Remote(uri)
    stop = threading.Event()
    with remote.errors("write to"):
        lease = Lease(remote)
    with ExitStack() as stack:
        stack.callback(lease.release)
        folder = Path(tempfile.mkdtemp(prefix="simultrans-"), "out")
        folder.mkdir()
        try:
            mirror = _Mirror(remote, lease, folder)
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
            mirror.push_at_last()
            shutil.rmtree(folder.parent)


def check_lasting(out: Path) -> None:
    """A Ray job's working directory is a cache that Ray deletes."""
    if "working_dir_files" in out.resolve().parts:
        raise UserError(
            f"'{out}' lies in the job's working directory, which Ray deletes. Give --out an "
            "absolute path on the driver's node, or a URI such as s3://bucket/run."
        )
