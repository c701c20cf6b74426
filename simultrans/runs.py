"""A run folder: its manifest, and the rule that a rerun resumes but never mixes configs."""

import json
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import simultrans
from simultrans.errors import UserError
from simultrans.files import read_versioned, write_versioned

_LIBRARIES = ("torch", "ray", "gymnasium", "transformers", "sacrebleu", "sentencepiece")
# These say where work runs and not what it is, so a run may resume with others, on another cluster.
PLACEMENT_KEYS = frozenset(
    {"env_runners", "learners", "learner_gpus", "runner_gpus", "workers", "cache_mb"}
    | {"servers", "server_cpus", "server_gpus", "server_timeout"}
)
_OPTIONAL_DATA = frozenset({"glossary", "talks", "context", "search", "ending"})


def read_manifest(run: Path) -> dict[str, Any]:
    path = run / "manifest.json"
    return read_versioned(path, "run") if path.exists() else {"steps": {}}


def earlier_release_config(run: Path, step: str) -> dict[str, Any] | None:
    """The settings of `step`, if another release began it. Its defaults may have differed."""
    recorded = read_manifest(run)["steps"].get(step)
    if recorded is None or recorded["versions"]["simultrans"] == simultrans.__version__:
        return None
    return recorded["config"]


def resumed_values(run: Path, step: str, given: Mapping[str, Any]) -> dict[str, Any] | None:
    """If another release began `step`, its settings stand in place of today's preset."""
    if (began := earlier_release_config(run, step)) is None:
        return None
    return began | {key: value for key, value in given.items() if key != "preset"}


def check_step(run: Path, step: str, config: Mapping[str, Any], data: Mapping[str, str]) -> None:
    """Refuse to continue `step` under another config, or on other data, than it began with."""
    recorded = read_manifest(run)["steps"].get(step)
    if recorded is None:
        return
    changed = list(differences(recorded["config"], json.loads(json.dumps(config))))
    began = recorded["data"]
    optional = sorted(began.keys() & _OPTIONAL_DATA - data.keys()) if data else []
    for name in (*data, *optional):
        unknown = name in began and began[name] is None
        if not unknown and began.get(name) != data.get(name):
            changed.append(f"the {name} differs")
    if changed:
        raise UserError(
            f"{run} holds '{step}' made with other settings: {'; '.join(changed)}. "
            "Use the same settings to resume, or choose another --out."
        )


def differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Describe changed values. A key that an older release did not record is no change."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in (name for name in old if name not in PLACEMENT_KEYS):
            yield from differences(old[name], new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield f"{key} was {json.dumps(old)}, now {json.dumps(new)}"


class InUse(UserError):
    """Another process is writing there."""


@contextmanager
def sole_writer(lock_file: Path, doing: str) -> Iterator[None]:
    """Keep other processes out. The system frees the lock of one that is killed."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InUse(f"Another process is {doing}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_step(
    run: Path, step: str, config: Mapping[str, Any], data: Mapping[str, str]
) -> Iterator[None]:
    """Record `step` in the manifest, and keep other processes out of it while it runs."""
    if run.exists() and not run.is_dir():
        raise UserError(f"{run} is a file. Give a folder as --out.")
    lock_file = run / ".locks" / f"step-{step.replace('/', '-')}"
    with sole_writer(lock_file, f"running '{step}' in {run}"):
        with FileLock(run / ".locks" / "manifest"):
            check_step(run, step, config, data)
            manifest = read_manifest(run)
            versions = {"simultrans": simultrans.__version__, "python": platform.python_version()}
            versions |= {name: version(name) for name in _LIBRARIES}
            manifest["steps"].setdefault(
                step, {"config": config, "data": data, "versions": versions}
            )
            write_versioned(run / "manifest.json", "run", manifest)
        yield


@dataclass(frozen=True)
class RunPaths:
    """Where, in a run folder, one trainer writes."""

    run: Path
    name: str  # Under checkpoints/ and tensorboard/.
    folder: str  # Of its result.
    saved: Callable[[], None] = lambda: None  # Called after each checkpoint.

    @property
    def result(self) -> Path:
        return self.run / self.folder

    @property
    def checkpoints(self) -> Path:
        return self.run / "checkpoints" / self.name

    @property
    def tensorboard(self) -> Path:
        return self.run / "tensorboard" / self.name
