"""`translate --stream`: bytes in, as they come, and each word out as it is committed."""

import itertools
import queue
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

from simultrans.cli.writers import Writer
from simultrans.data import units
from simultrans.data.text import name_of, read_pieces
from simultrans.errors import UserError
from simultrans.live.formats.parsers import PARSERS, input_format
from simultrans.live.inputs import Input
from simultrans.live.session import LiveTranslator
from simultrans.live.translation import Word

# Pieces read ahead: minutes of speech, and at most 4 MB. Past that the writer upstream waits.
_BACKLOG = 1024
_POLL_SECONDS = 0.05


class Interruptible:
    interrupted = 0  # By which signal.

    @contextmanager
    def gentle_interrupt(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM ends the input, so that the sentence is finished. A second one stops
        at once."""

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        def stop(number: int, _: object) -> None:
            self.interrupted = number
            restore()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            restore()


class Listener(Interruptible):
    """Reads in a thread of its own, so that a silence and Ctrl-C are noticed.

    Its clock stands still while that thread is held up by a full queue. The time that translating
    takes is therefore never mistaken for a silence in the input.
    """

    def __init__(self, path: Path | None, silence: float, encoding: str = "utf-8") -> None:
        self.name = name_of(path)
        self.silence = silence
        self._pieces: queue.Queue[tuple[str, float] | Exception | None] = queue.Queue(_BACKLOG)
        self._zero = monotonic()
        self._stopped_at: float | None = None
        # A file's words have no times, so all count as there from the start.
        self._timed = path is None or not path.is_file()
        threading.Thread(target=self._read, args=(path, encoding), daemon=True).start()

    def _read(self, path: Path | None, encoding: str) -> None:
        try:
            for text in read_pieces(path, encoding):
                self._stopped_at = self.now()
                self._pieces.put((text, self._stopped_at))
                self._zero = monotonic() - self._stopped_at
                self._stopped_at = None
            self._pieces.put(None)
        except Exception as error:
            self._pieces.put(error)

    def now(self) -> float:
        if not self._timed:
            return 0.0
        stopped_at = self._stopped_at
        return monotonic() - self._zero if stopped_at is None else stopped_at

    def __iter__(self) -> Iterator[tuple[str, float]]:
        """Pieces of text with their times. While none comes, an empty one now and then."""
        while not self.interrupted:
            try:
                piece = self._pieces.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                yield "", self.now()
                continue
            if isinstance(piece, Exception):
                raise piece
            if piece is None:
                return
            yield piece


def inputs(listener: Listener, kind: str, unit: units.Unit) -> Iterator[Input | float]:
    """Each with a time: its own, or else the time when it came. While nothing comes, the time
    alone."""
    pieces = iter(listener)
    opening = []
    for piece in pieces:  # The first characters tell the format.
        opening += [piece] if piece[0] else []
        if piece[0].strip():
            break
    if kind == "auto":
        kind = input_format(listener.name, "".join(text for text, _ in opening))
    parser = PARSERS[kind](listener.name, unit)
    offset = came = 0.0  # The input's own time less ours, and when its last piece came.

    def timed(found: Iterable[Input], now: float) -> Iterator[Input]:
        nonlocal offset
        for given in found:
            if given.time is not None:
                offset = given.time - now
            yield given._replace(time=now + offset) if given.time is None else given

    paused = True
    try:
        for text, now in itertools.chain(opening, pieces):
            if text:
                came = now
                paused = False
                found = timed(parser.feed(text, now), now)
                yield from itertools.takewhile(lambda _: not listener.interrupted, found)
            elif not paused and 0 < listener.silence <= now - came:
                paused = True
                yield from timed(parser.pause(), came)
                yield Input("", now + offset, end=True)
            else:
                yield now + offset
    except UserError:
        yield from timed(parser.pause(), came) if kind != "text" else ()
        raise
    rest = parser.pause() if listener.interrupted else parser.finish(came)
    yield from timed(rest, came)


def translate_stream(live: LiveTranslator, source: Iterable[Input | float], writer: Writer) -> int:
    """Returns the count of source words. On bad input, what came before it is still written."""
    stream = live.stream()
    line = 0

    def write(words: list[Word]) -> None:
        nonlocal line
        for word in words:
            for over in range(line, word.line):
                writer.end_line(stream.ended.get(over, ()))
            line = word.line
            writer.word(word)
        for over in range(line, stream.line):
            writer.end_line(stream.ended.get(over, ()))
        line = stream.line
        writer.heard(stream.source)

    try:
        for event in source:
            if not isinstance(event, Input):
                writer.tick(event)
            else:
                write(stream.take(event))
                writer.tick(stream.time)
        write(stream.flush())
    except UserError:
        write(stream.flush())
        raise
    finally:
        writer.close()
    return stream.transcript.count
