"""`translate --stream`: bytes in, as they come, and each word out as it is committed."""

import itertools
import queue
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from simultrans.cli.writers import Writer
from simultrans.data import units
from simultrans.data.text import name_of, read_pieces
from simultrans.errors import UserError
from simultrans.live.recognisers import Arrival, JSONLines, PlainText
from simultrans.live.session import LiveTranslator

_BACKLOG = 16  # Pieces read ahead. Past that the writer upstream waits, and memory stays bounded.
_POLL_SECONDS = 0.05


class Listener:
    """Reads in a thread of its own, so that a silence and Ctrl-C are noticed."""

    def __init__(self, path: Path | None, silence: float) -> None:
        self.name, self.silence, self.interrupted = name_of(path), silence, False
        self._pieces: queue.Queue[tuple[str, float] | Exception | None] = queue.Queue(_BACKLOG)
        self._started = time.monotonic()
        # A file's words have no times, so all count as there from the start.
        self._timed = path is None or not path.is_file()
        threading.Thread(target=self._read, args=(path,), daemon=True).start()

    def _read(self, path: Path | None) -> None:
        try:
            for text in read_pieces(path):
                self._pieces.put((text, self.now()))
            self._pieces.put(None)
        except Exception as error:
            self._pieces.put(error)

    def now(self) -> float:
        return time.monotonic() - self._started if self._timed else 0.0

    def __iter__(self) -> Iterator[tuple[str, float]]:
        """Pieces of text with their times. An empty piece is a silence."""
        last = None
        while not self.interrupted:
            try:
                piece = self._pieces.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if last is not None and 0 < self.silence <= self.now() - last:
                    last = None
                    yield "", self.now()
                continue
            if isinstance(piece, Exception):
                raise piece
            if piece is None:
                return
            yield piece
            last = self.now()

    @contextmanager
    def gentle_interrupt(self) -> Iterator[None]:
        """Ctrl-C ends the input, so that the sentence is finished. A second one stops at once."""

        def stop(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        before = signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)


def arrivals(listener: Listener, kind: str, unit: units.Unit) -> Iterator[Arrival]:
    pieces, opening = iter(listener), []
    for piece in pieces:  # The first character tells JSON from text.
        opening.append(piece)
        if piece[0].strip():
            break
    if kind == "auto":
        braced = opening and opening[-1][0].lstrip().startswith("{")
        named = {".json", ".jsonl", ".ndjson"} & set(Path(listener.name.lower()).suffixes)
        kind = "jsonl" if braced or named else "text"
    parser = (
        JSONLines(listener.name, unit, listener.silence)
        if kind == "jsonl"
        else PlainText(listener.name, unit)
    )
    for text, now in itertools.chain(opening, pieces):
        for arrival in parser.feed(text, now) if text else parser.pause(now):
            if listener.interrupted:
                break
            yield arrival
    yield from (parser.pause if listener.interrupted else parser.finish)(listener.now())


def translate_stream(live: LiveTranslator, source: Iterable[Arrival], writer: Writer) -> None:
    """On bad input, what came before it is still translated and written."""
    stream, line, latest = live.stream(), 0, 0.0

    def push(text: str, end: bool) -> None:
        nonlocal line
        words = stream.push(text, end)
        # A word that opened a new sentence is shown with that one.
        pending = text.strip()
        if pending and not stream.heard:
            writer.heard(pending)
            pending = ""
        for word in words:
            for _ in range(line, word.line):
                writer.end_line()
            line = word.line
            writer.word(word, latest)
        for _ in range(line, stream.line):
            writer.end_line()
        line = stream.line
        if pending:
            writer.heard(pending)

    try:
        for arrival in source:
            latest = arrival.time
            push(arrival.text, arrival.end)
    except UserError:
        push("", True)
        raise
    finally:
        writer.close()
