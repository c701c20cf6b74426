"""The one place where bytes become lines of text."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from xopen import xopen

from simultrans.data.units import clean
from simultrans.errors import UserError

MAX_LINE_CHARACTERS = 20_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_BLOCK = 1 << 16
_PIECE = 1 << 12

# Under "surrogateescape", a byte that is not text becomes a surrogate. No text holds a NUL either,
# and UTF-16 with no byte-order mark is full of them.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class NotText(UserError):
    """The bytes are not text in the encoding that was given."""


def name_of(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def _standard_input() -> Any:
    """With a buffer of its own: Python aborts at exit if a thread is still reading sys.stdin's."""
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    except io.UnsupportedOperation:
        return sys.stdin.buffer


def _nameless(path: Path) -> Any:
    """Given a name, xopen would go by its ending, and browsers unpack a .gz without renaming it."""
    with path.open("rb") as named:
        return open(os.dup(named.fileno()), "rb")


@contextmanager
def open_bytes(path: Path | None) -> Iterator[io.BufferedReader]:
    """Open a file (None is standard input), decompressing it if its first bytes call for that."""
    with ExitStack() as stack:
        try:
            raw: Any = _standard_input() if path is None else stack.enter_context(_nameless(path))
        except FileNotFoundError:
            raise UserError(f"{path} does not exist. Check the path.") from None
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Give a text file.") from None
        if not hasattr(raw, "peek"):
            raw = io.BufferedReader(raw)
        if raw.peek(4).startswith(b"PK\x03\x04"):
            raise UserError(
                f"{name_of(path)} is a zip archive or an office document. "
                "Unpack it, or save it as UTF-8 text or CSV."
            )
        plain: Any = xopen(raw, "rb", threads=0)
        try:
            yield raw if plain is raw else io.BufferedReader(stack.enter_context(plain), _BLOCK)
        except UnicodeError:  # Half a character of UTF-16, which cannot be escaped.
            raise UserError(f"{name_of(path)} is not whole text. Save it as UTF-8.") from None
        except UserError:
            raise
        except Exception as error:  # Each decompressor has errors of its own.
            if plain is raw and not isinstance(error, OSError):
                raise
            raise UserError(
                f"{name_of(path)} is damaged or cut short ({error}). Fetch it again."
            ) from None


def read_pieces(path: Path | None, encoding: str = "utf-8") -> Iterator[str]:
    """Yield text as soon as its bytes arrive, and a character only once it is whole. A byte-order
    mark overrules `encoding`."""
    with open_bytes(path) as raw:
        head = raw.peek(4)
        encoding = next((name for mark, name in _MARKS if head.startswith(mark)), encoding)
        decoder = codecs.getincrementaldecoder(checked_encoding(encoding))("surrogateescape")
        line = 1
        while True:
            block = raw.read1(_PIECE)
            text, *bad = _NOT_TEXT.split(decoder.decode(block, final=not block), maxsplit=1)
            if text:
                yield text
            line += text.count("\n")
            if bad:
                raise NotText(
                    f"{name_of(path)}, line {line}: bytes that are not {encoding.upper()} text. "
                    "Save the file as UTF-8, or name its encoding, as in --encoding cp1252."
                )
            if not block:
                return


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise UserError(f"Unknown encoding '{name}'. Try utf-8 or cp1252.") from None
    return name


def raw_lines(
    path: Path | None, encoding: str = "utf-8", limit: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """Yield lines without their ends.

    Only a line feed ends a line, as real corpora hold U+2028 and stray carriage returns inside
    sentences. In a file that opens with no line feed at all, a carriage return does.
    """
    end = ""
    held = ""
    number = 0

    def checked(line: str) -> str:
        if len(line := line.rstrip("\r")) > limit:
            raise UserError(
                f"{name_of(path)}, line {number + 1}: longer than the limit of "
                f"{limit:,} characters. Put one sentence on each line."
            )
        return line

    for piece in chain(read_pieces(path, encoding), [""]):
        held += piece
        if not end and ("\n" in held or len(held) > limit + 2 or not piece):
            end = "\n" if "\n" in held else "\r"
        if end:
            *lines, held = held.split(end)
            for line in lines:
                yield checked(line)
                number += 1
            checked(held)
    if held:
        yield checked(held)


def read_lines(path: Path | None, encoding: str = "utf-8") -> Iterator[str]:
    """Yield every line cleaned, blank ones included."""
    return map(clean, raw_lines(path, encoding))
