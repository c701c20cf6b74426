"""A trainer's folder of checkpoints."""

import logging
import pickletools
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors

from simultrans.errors import UserError
from simultrans.files import atomic, parse_json

_KEPT = 2

log = logging.getLogger(__name__)


def checkpoints(folder: Path) -> list[Path]:
    """The complete checkpoints in `folder`, oldest first. Unfinished ones have another name."""
    return sorted(path for path in folder.glob("step-*") if re.fullmatch(r"step-\d+", path.name))


@contextmanager
def new_checkpoint(folder: Path, step: int) -> Iterator[Path]:
    """Yield an empty folder that becomes the newest checkpoint; older ones go only after that."""
    with atomic(folder / f"step-{step:010d}") as scratch:
        scratch.mkdir()
        yield scratch
    for old in checkpoints(folder)[:-_KEPT]:
        old.rename(old.with_name(f".{old.name}.replaced"))
    for leftover in folder.glob(".step-*"):
        shutil.rmtree(leftover)


def _is_whole(file: Path) -> bool:
    """Each of these formats shows where it should end."""
    try:
        match file.suffix:
            case ".json":
                parse_json(file.read_bytes())
            case ".safetensors":
                safetensors.safe_open(file, "np")
            case ".pt":
                return zipfile.is_zipfile(file)
            case ".pkl":
                with file.open("rb") as pickled:
                    return bool(list(pickletools.genops(pickled)))
        return file.stat().st_size > 0
    except (OSError, ValueError, safetensors.SafetensorError):
        return False


def newest_whole(folder: Path, set_aside: bool = False) -> Path | None:
    """None if there is no checkpoint. A run that resumes has the damaged ones `set_aside`, as it
    will write those steps again."""
    damaged: dict[Path, Path] = {}
    for checkpoint in reversed(checkpoints(folder)):
        files = [checkpoint / "progress.json", *filter(Path.is_file, checkpoint.rglob("*"))]
        if bad := next((file for file in files if not _is_whole(file)), None):
            damaged[checkpoint] = bad
            continue
        for newer, file in damaged.items():
            log.warning(f"{file} is missing or damaged, so {checkpoint.name} is used instead.")
            if set_aside:
                with atomic(newer.with_name(f"damaged-{newer.name}")) as scratch:
                    newer.rename(scratch)
        return checkpoint
    if damaged:
        raise UserError(
            f"{next(iter(damaged.values()))} is missing or damaged, and no earlier checkpoint is "
            f"whole. Restore it from a copy, or delete {folder} to train from the start."
        )
    return None
