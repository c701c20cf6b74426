"""`translate --asr`: audio in, as it comes, and a recogniser's guesses out."""

import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simultrans.cli.streaming import Interruptible
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.live.speech.audio import RATE, read_audio
from simultrans.live.speech.transcriber import Transcriber
from simultrans.live.speech.whisper import Whisper
from simultrans.live.stream import Input

_BACKLOG = 4096  # Blocks read ahead. Past that the writer upstream waits.
_MOST_AT_ONCE = 3 * RATE
_POLL_SECONDS = 0.05


class Recording(Interruptible):
    def __init__(self, path: Path | None, recogniser: str) -> None:
        if path is None and sys.stdin.isatty():
            raise UserError("--asr needs audio. Name a recording, or pipe one in.")
        self._path, self._recogniser = path, recogniser

    def arrivals(self, language: str, unit: Unit) -> Iterator[Input]:
        """A file gives the same words on every run. From a pipe, a machine that has fallen behind
        takes more audio at once."""
        transcriber = Transcriber(Whisper(self._recogniser, language), unit)
        whole = self._path is not None and self._path.is_file()
        try:
            for audio in read_audio(self._path) if whole else self._as_it_comes():
                if self.interrupted:
                    break
                yield from transcriber.feed(audio)
        except UserError:
            yield from transcriber.finish()
            raise
        yield from transcriber.finish()

    def _as_it_comes(self) -> Iterator[np.ndarray]:
        blocks: queue.Queue[np.ndarray | Exception | None] = queue.Queue(_BACKLOG)

        def read() -> None:
            try:
                for block in read_audio(self._path):
                    blocks.put(block)
                blocks.put(None)
            except Exception as error:
                blocks.put(error)

        threading.Thread(target=read, daemon=True).start()
        held = np.zeros(0, np.float32)
        while True:
            try:
                block = blocks.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                block = held[:0]
            if not isinstance(block, np.ndarray):
                yield held
                if block is None:
                    return
                raise block
            held = np.concatenate([held, block])
            if blocks.empty() or len(held) >= _MOST_AT_ONCE:
                yield held
                held = held[:0]
