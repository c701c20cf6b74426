"""`translate --asr`: audio in, as it comes, and a recogniser's guesses out."""

import queue
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simultrans.cli.streaming import Interruptible
from simultrans.errors import UserError
from simultrans.live.inputs import Input
from simultrans.speech.audio import RATE, read_audio
from simultrans.speech.recogniser import load_recogniser

_BACKLOG = 4096  # Blocks read ahead. Past that the writer upstream waits.
_POLL_SECONDS = 0.05


@dataclass
class Recording(Interruptible):
    path: Path | None
    recogniser: str
    track: int | None
    full_window: bool
    verbatim: bool

    def __post_init__(self) -> None:
        if self.path is None and sys.stdin.isatty():
            raise UserError("--asr needs audio. Name a recording, or pipe one in.")

    def inputs(self, language: str, context: str) -> Iterator[Input]:
        """A file gives the same words on every run. From a pipe, a machine that has fallen behind
        skips drafts."""
        recogniser = load_recogniser(self.recogniser, None, self.full_window, self.verbatim)
        transcriber = recogniser.transcriber([language], context)
        blocks = read_audio(self.path, language, self.track)
        whole = self.path is not None and self.path.is_file()
        try:
            for audio, waiting in ((b, None) for b in blocks) if whole else _as_it_comes(blocks):
                if self.interrupted:
                    break
                yield from transcriber.feed(audio, waiting)
        except UserError:
            yield from transcriber.finish()
            raise
        yield from transcriber.finish()


def _as_it_comes(source: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, float | None]]:
    """Each block, with about how many seconds have come after it."""
    blocks: queue.Queue[np.ndarray | Exception | None] = queue.Queue(_BACKLOG)

    def read() -> None:
        try:
            for block in source:
                blocks.put(block)
            blocks.put(None)
        except Exception as error:
            blocks.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            block = blocks.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            block = np.zeros(0, np.float32)  # So that Ctrl-C is noticed.
        if block is None:
            return
        if isinstance(block, Exception):
            raise block
        yield block, blocks.qsize() * len(block) / RATE
