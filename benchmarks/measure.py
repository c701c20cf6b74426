"""Rows of results, and the CPU time and memory of a family of processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from simultrans.errors import UserError


class Measurement(NamedTuple):
    measure: str
    value: float
    unit: str


def _family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _cpu_seconds() -> dict[int, float]:
    seconds = {}
    for process in _family():
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


class Stopwatch:
    """Wall time, and the CPU time of this process and of all that it has started, Ray included."""

    def __init__(self) -> None:
        self._cpu = _cpu_seconds()
        self._wall = time.perf_counter()

    def cpu(self) -> float:
        return sum(seconds - self._cpu.get(pid, 0) for pid, seconds in _cpu_seconds().items())

    def wall(self) -> float:
        return time.perf_counter() - self._wall


def memory_by_process() -> dict[tuple[int, str], int]:
    """Resident bytes, less those shared through Ray's object store."""
    sizes = {}
    for process in _family():
        with suppress(psutil.NoSuchProcess):
            info = process.memory_info()
            name = "driver" if process == psutil.Process() else process.name()
            sizes[process.pid, name] = info.rss - getattr(info, "shared", 0)
    return sizes


def run_probe(checkout: Path | None, **job: Any) -> dict[str, Any]:
    """Run `probe.py` on this release, or on another's checkout."""
    script = Path(__file__).with_name("probe.py")
    root = (checkout or script.parents[1]).resolve()  # Ray's workers look in the working folder.
    if "model" in job and Path(job["model"]).exists():
        job["model"] = str(Path(job["model"]).resolve())
    done = subprocess.run(
        [sys.executable, "-P", script],
        input=json.dumps(job),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (root, script.parents[1])))},
        cwd=root,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise UserError(f"The benchmark failed on {checkout or 'this release'}: {reason}")
    return json.loads(done.stdout.splitlines()[-1])
