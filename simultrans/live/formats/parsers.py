"""Turning text, as it comes in any of the input formats, into arrivals."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from simultrans.data.text import MAX_LINE_CHARACTERS
from simultrans.data.units import MAX_WORD_CHARACTERS, Unit
from simultrans.errors import UserError
from simultrans.live.formats.recognisers import RecogniserJSON, spread
from simultrans.live.stream import Input

# A unit that is known to be whole. A last character may yet get a combining mark, and a last
# carriage return its line feed.
_WHOLE = {
    "word": r"(?<!\S)\S++(?=\s)(?!\r\Z)",
    "char": r" ?\S[\u0300-\u036f\u3099\u309a]*+(?!\r?\Z)",
}
_STAMP = r"(?:(\d{1,6}):)?(\d\d):(\d\d)[.,](\d{1,3})"
_TIMING = re.compile(rf"^\[?{_STAMP} *--> *{_STAMP}(?:\]|.*$)", re.MULTILINE)
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")


class Parser(Protocol):
    def feed(self, text: str, now: float) -> Iterator[Input]: ...

    def pause(self) -> Iterator[Input]:
        """Give up what was held in case more of it came."""

    def finish(self, now: float) -> Iterator[Input]: ...


class PlainText:
    """A word is whole once whitespace follows it."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name, self.unit = name, unit
        self._held, self._line, self._words = "", 1, 0

    def feed(self, text: str, now: float) -> Iterator[Input]:
        text, start = re.sub(r"\r(?=[^\n])", "\n", self._held + text), 0
        for match in re.finditer(rf"({_WHOLE[self.unit]})(?:[^\S\n]*(\n))?|(\n)", text):
            start = match.end()
            if match[1]:
                self._words += 1
                self._check(match[1])
            yield Input(match[0])
            if match[0].endswith("\n"):
                self._line, self._words = self._line + 1, 0
        self._held = re.sub(r"^[^\S\r]+", " ", text[start:])
        self._check(self._held.strip(), 1)

    def pause(self) -> Iterator[Input]:
        held, self._held = self._held, ""
        self._words += bool(held.strip())
        yield Input(held, end=True)

    def finish(self, now: float) -> Iterator[Input]:
        return self.pause()

    def _check(self, word: str, ahead: int = 0) -> None:
        if len(word) > MAX_WORD_CHARACTERS:
            raise UserError(
                f"{self.name}, line {self._line}, word {self._words + ahead}: longer than the "
                f"limit of {MAX_WORD_CHARACTERS} characters. Shorten or remove it."
            )


class Subtitles:
    """SRT or WebVTT, or the timed lines that whisper.cpp prints. A sentence may span cues."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name, self.unit = name, unit
        self._held, self._line = "", 0
        self._cue: tuple[float, float] | None = None
        self._text: list[str] = []

    def feed(self, text: str, now: float) -> Iterator[Input]:
        *lines, self._held = re.split(r"\r?\n|\r(?=.)", self._held + text)
        for line in lines:
            self._line += 1
            yield from self._take(line.strip())
        if len(self._held) + sum(map(len, self._text)) > MAX_LINE_CHARACTERS:
            raise self._error(f"a cue longer than the limit of {MAX_LINE_CHARACTERS:,} characters")

    def _take(self, line: str) -> Iterator[Input]:
        if timing := _TIMING.match(line):
            if (
                self._text[-1:] and self._text[-1].isdigit()
            ):  # No blank line came before its number.
                self._text.pop()
            yield from self.pause()
            self._cue = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
            if line.startswith("["):
                self._text.append(line[timing.end() :])
                yield from self.pause()
        elif "-->" in line and self._cue is None:
            raise self._error("not a time of the form 00:01:02,500 --> 00:01:04,000")
        elif not line:
            yield from self.pause()
            self._cue = None
        elif self._cue is not None:
            self._text.append(line)

    def pause(self) -> Iterator[Input]:
        text, self._text = html.unescape(_MARKUP.sub("", " ".join(self._text))), []
        if self._cue is not None and text.strip():
            yield from spread(text, *self._cue, self.unit)

    def finish(self, now: float) -> Iterator[Input]:
        yield from self.feed("\n\n", now)

    def _error(self, reason: str) -> UserError:
        return UserError(f"{self.name}, line {self._line}: {reason}. Mend that cue.")


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


PARSERS: dict[str, type[PlainText | RecogniserJSON | Subtitles]] = {
    "text": PlainText,
    "jsonl": RecogniserJSON,
    "subtitles": Subtitles,
}


def input_format(name: str, opening: str) -> str:
    """By the file's name, or by how its text starts."""
    endings, opening = set(Path(name.lower()).suffixes), opening.lstrip()
    if endings & {".srt", ".vtt"} or re.match(rf"WEBVTT|(\d+\s*\n|\[){_STAMP} *-->", opening):
        return "subtitles"
    braced = re.match(r"\{|\[\s*\{", opening)
    return "jsonl" if braced or endings & {".json", ".jsonl", ".ndjson"} else "text"
