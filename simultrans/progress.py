"""Progress goes to stderr, so that stdout holds results alone."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from simultrans.printing import printable

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_LOG_EVERY_SECONDS = 20


def say(message: str) -> None:
    _console.print(printable(message))


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield `update(done, note)`: a live bar in a terminal, an occasional line in a log file."""
    if _console.is_terminal:
        with Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=_console,
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(title, total=total, note="")
            yield lambda done, note: bar.update(task, completed=done, note=note)
        return

    last = time.monotonic()
    first: list[tuple[float, int]] = []  # A resumed run does not start from nothing.

    def log(done: int, note: str) -> None:
        nonlocal last
        first[:] = first or [(time.monotonic(), done)]
        if time.monotonic() - last >= _LOG_EVERY_SECONDS:
            last = time.monotonic()
            parts = [f"{title}: {min(done, total):,}/{total:,}", note]
            (since, before) = first[0]
            if before < done < total:
                left = (last - since) * (total - done) / (done - before)
                parts.append(f"about {timedelta(seconds=round(left))} left")
            say(", ".join(filter(None, parts)))

    yield log


@contextmanager
def muted(phrase: str) -> Iterator[None]:
    """Hold back what any library writes to stderr, then pass on the lines without `phrase`."""
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.writelines(line for line in held if phrase.encode() not in line)
