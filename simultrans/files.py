"""Files that appear whole or not at all, and JSON that carries its format's version."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from simultrans.errors import UserError
from simultrans.upgrades.formats import FORMATS, upgrade

ENDING = "ending.json"


def is_served(model: object) -> bool:
    """Whether what `--model` names is a model server's address."""
    return isinstance(model, str) and model.lower().startswith(("http://", "https://"))


def is_native(model: str | os.PathLike[str]) -> bool:
    """Whether it names one of our own networks, which `train-nmt` trained from scratch."""
    return Path(model, "model.json").is_file()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder that takes `path`'s place once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    replaced = path.with_name(f".{path.name}.replaced")
    _remove(scratch)
    try:
        yield scratch
        _sync(scratch)
        if scratch.is_dir() and path.exists():
            _remove(replaced)
            path.rename(replaced)
        scratch.replace(path)
        _remove(replaced)
    except OSError as error:
        error.filename = error.filename or str(path)  # A failed write, as to a full disk, has none.
        raise
    finally:
        _remove(scratch)


def _sync(path: Path) -> None:
    """Without this a power cut can leave the new name pointing at empty files."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def parse_json(text: str | bytes, strict: bool = True) -> Any:
    """Whatever is wrong with the text, the error is a ValueError."""
    try:
        return json.loads(text, strict=strict)
    except RecursionError:
        raise ValueError("JSON that is nested too deeply") from None


def read_json(path: Path) -> Any:
    try:
        return parse_json(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Check the path, or copy the whole folder.") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None


@contextmanager
def stored(path: Path) -> Iterator[None]:
    """Around the use of what was read from `path`, whose fields may be missing or mistyped."""
    try:
        yield
    except UserError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise UserError(f"{path} is damaged ({reason}). Restore it from a copy.") from None


def write_versioned(path: Path, kind: str, fields: dict[str, Any]) -> None:
    write_json(path, {"format": f"simultrans-{kind}", "format_version": FORMATS[kind], **fields})


def read_versioned(path: Path, kind: str) -> dict[str, Any]:
    return check_version(read_json(path), path, kind)


def write_arrays(path: Path, kind: str, arrays: dict[str, np.ndarray]) -> None:
    with atomic(path) as scratch:
        versioned = arrays | {"format_version": np.array(FORMATS[kind])}
        scratch.write_bytes(safetensors.numpy.save(versioned))


def read_arrays(path: Path, kind: str, unmarked: int | None = None) -> dict[str, Any]:
    """`unmarked` is the version of a file that names none, if a release wrote such files."""
    arrays = safetensors.numpy.load_file(path)
    version = int(arrays.pop("format_version")) if "format_version" in arrays else unmarked
    fields = {"format": f"simultrans-{kind}", "format_version": version, **arrays}
    return check_version(fields, path, kind)


def check_version(fields: Any, path: Path, kind: str) -> dict[str, Any]:
    """The fields in today's version of their format."""
    if not isinstance(fields, dict) or fields.pop("format", None) != f"simultrans-{kind}":
        raise UserError(f"{path} is not a simultrans {kind} file. Check the path.")
    version = fields.pop("format_version", None)
    if not isinstance(version, int) or version > FORMATS[kind]:
        raise UserError(
            f"{path} has {kind} format version {version}, and this release reads up to "
            f"{FORMATS[kind]}. Upgrade simultrans."
        )
    with stored(path):
        return upgrade(kind, max(version, 1), fields)


@dataclass(frozen=True)
class Bundle:
    """A folder's files in memory, so that it can reach a node that shares no disk with this one."""

    files: dict[str, bytes] = field(repr=False)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # RLlib copies its config often.

    @classmethod
    def of(cls, folder: Path) -> Self:
        return cls({name: (folder / name).read_bytes() for name in settled_files(folder)})

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="simultrans-") as folder:
            self.write(Path(folder))
            yield Path(folder)


def settled_files(folder: Path) -> list[str]:
    """The relative names of the files under `folder`, less locks and what is being written."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(n.as_posix() for n in names if not any(p.startswith(".") for p in n.parts))


def sha256(*paths: Path) -> str:
    """The digest of the files' bytes, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as handle:
            while block := handle.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def translator_of(folder: Path) -> tuple[str, str, str | None]:
    """The model, the pair and the prompt that the ending in this folder was learnt for. On its way
    to another node, an ending lies in its model's own folder."""
    fields = read_versioned(folder / ENDING, "ending")
    with stored(folder / ENDING):
        name = fields["model"]
        if (folder / "config.json").is_file():
            name = str(folder)
        elif fields["is_folder"]:
            name = os.path.normpath(folder / name)
        return name, fields["pair"], fields["prompt"]
