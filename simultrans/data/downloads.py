"""Cached, resumable downloads, and single files out of archives."""

import html
import os
import re
import shutil
import tarfile
from pathlib import Path

import httpx
from filelock import FileLock

from simultrans.data.text import raw_lines
from simultrans.errors import UserError
from simultrans.files import atomic, sha256, write_text
from simultrans.progress import progress_bar

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "simultrans"


def download(url: str, path: Path, checksum: str | None) -> Path:
    """Fetch `url` to `path` unless it is there. A broken transfer resumes where it stopped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(path.name + ".part")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return path
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _fetch(url, part)
                break
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                status = (
                    error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
                )
                if attempt == _ATTEMPTS or (status and status < 500):
                    reason = f"HTTP {status}" if status else type(error).__name__
                    raise UserError(
                        f"Cannot download {url} ({reason}). Run the command again to resume, or "
                        f"give --data-dir, a folder that holds {path.parent.name}/{path.name}."
                    ) from None
        if checksum and sha256(part) != checksum:
            part.unlink()
            raise UserError(f"{url} does not match its checksum. Run the command again.")
        part.replace(path)
    return path


def _fetch(url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    # Offsets count the file's own bytes, so it must not be compressed in transit.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with httpx.stream(
        "GET", url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True
    ) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE and have:
            part.unlink()
            return _fetch(url, part)
        response.raise_for_status()
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            have = 0
        total = have + int(response.headers.get("Content-Length", 0))
        with part.open("ab" if have else "wb") as file, progress_bar(part.stem, total) as show:
            for block in response.iter_raw():
                have += file.write(block)
                show(have, "bytes")


def extract(archive: Path, member: str, path: Path) -> Path:
    """Copy one member to `path`, whatever its name says. WMT's SGML becomes a sentence a line."""
    if path.exists():
        return path
    try:
        with tarfile.open(archive, "r|*") as tar, atomic(path) as scratch:
            entry = next(
                (e for e in tar if e.isfile() and e.name.removeprefix("./") == member), None
            )
            content = entry and tar.extractfile(entry)
            if not content:
                raise UserError(f"{archive} does not hold {member}. Delete it and fetch it again.")
            with scratch.open("wb") as file:
                shutil.copyfileobj(content, file)
            if member.endswith(".sgm"):
                found = (re.search(r"<seg[^>]*>(.*)</seg>", line) for line in raw_lines(scratch))
                write_text(scratch, "".join(html.unescape(seg[1]) + "\n" for seg in found if seg))
    except (tarfile.TarError, EOFError) as error:
        raise UserError(f"{archive} is damaged ({error}). Delete it and fetch it again.") from None
    return path
