"""Subtitles as input: SRT, WebVTT, ASS, and the timed lines that whisper.cpp prints.

pysubs2 reads ASS. It needs a whole file, and the others may be piped in as they are spoken.
"""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pysubs2

from simultrans.data import units
from simultrans.data.text import MAX_LINE_CHARACTERS
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.live.formats import captions
from simultrans.live.formats.recognisers import without_sounds
from simultrans.live.formats.stamps import RESET_SECONDS, STAMP, stamp_seconds
from simultrans.live.inputs import Input, spread

ASS_HEADER = "[Script Info]"
_ARROW = r"(?:[-–—−]+ ?(?:>|&gt;)|→)"  # Editors turn two hyphens into a dash.
TIMING = re.compile(rf"(\[?)({STAMP})\s*{_ARROW}\s*({STAMP})(?![\d:])\]?")
_BROKEN_TIMING = re.compile(rf"-?\d+ ?[:.,]\S.*{_ARROW}|.*{_ARROW}\s*\d+:\d")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")
_VTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_ADJOINING_SECONDS = 0.05
_SURELY_ROLLED = 3  # A speaker may well repeat fewer words than this.


class _Block(NamedTuple):
    start: float
    end: float
    lines: list[str]


class Subtitles:
    """A sentence may span cues. A cue's text runs up to the next cue, blank lines and all."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name = name
        self.unit = unit
        self._held = ""
        self._line = 0
        self._ass: list[str] | None = None
        self._vtt = self._in_comment = self._rolling = False
        self._cue: _Block | None = None
        self._after_blank = self._opens_block = True  # Of the last line, and the last with text.
        self._unread = 0  # The first line with text before any cue.
        self._last = _Block(0, 0, [])
        self.kept: list[_Block] | None = None  # If it is a list, it gets each cue as it was timed.

    def feed(self, text: str, now: float) -> Iterator[Input]:
        yield from self.read(text)
        if self._after_blank and not self._held and not self._ends_in_label():
            yield from self.pause()  # Live, the next cue may be long in coming.

    def read(self, text: str) -> Iterator[Input]:
        *lines, self._held = re.split(r"\r*\n|\r(?=\r*[^\r\n])", self._held + text)
        for line in lines:
            self._line += 1
            yield from self._take(units.clean(line))
        if (
            len(self._held) + sum(map(len, self._cue.lines if self._cue else ()))
            > MAX_LINE_CHARACTERS
        ):
            raise self._error(f"a cue longer than the limit of {MAX_LINE_CHARACTERS:,} characters")

    def _take(self, line: str) -> Iterator[Input]:
        if self._ass is not None or (line == ASS_HEADER and self._cue is None):
            self._ass = self._ass or []
            self._ass.append(line)
        elif timing := TIMING.match(line):
            yield from self._open(timing)
        elif (
            line and self._after_blank and _VTT_BLOCK.match(line) and (self._vtt or line[0] == "W")
        ):
            self._vtt = self._in_comment = True
        elif line and not self._in_comment:
            if _BROKEN_TIMING.match(line):
                raise self._error("not a time of the form 00:01:02,500 --> 00:01:04,000")
            self._opens_block = self._after_blank
            if self._cue:
                self._cue.lines.append(line)
            self._unread = self._unread or self._line
        self._after_blank = not line
        self._in_comment = self._in_comment and bool(line)

    def _ends_in_label(self) -> bool:
        """Whether the cue's last line would be the number or the name of a cue that came next."""
        if not (self._cue and self._cue.lines):
            return False
        number = self._cue.lines[-1].isdigit()
        if self._after_blank:
            return number and self._opens_block and not self._vtt
        return number or (self._opens_block and self._vtt)

    def _open(self, timing: re.Match[str]) -> Iterator[Input]:
        start, end = (stamp_seconds(timing[group]) or 0.0 for group in (2, 3))
        if self._cue and self._ends_in_label():
            self._cue.lines.pop()
        self._in_comment = False
        yield from self._add(_Block(start, end, []))
        if timing[1] and self._cue:  # whisper.cpp has the text on the same line.
            self._cue.lines.append(without_sounds(timing.string[timing.end() :]))
            yield from self.pause()

    def _add(self, cue: _Block) -> Iterator[Input]:
        """Cues that are shown together are one."""
        if self._cue and self._cue.start == cue.start and self._cue.lines != cue.lines:
            cue = _Block(cue.start, max(cue.end, self._cue.end), self._cue.lines + cue.lines)
        else:
            yield from self.pause()
        self._cue = cue

    def pause(self) -> Iterator[Input]:
        if not (cue := self._cue) or not cue.lines:
            return
        self._cue = cue._replace(lines=[])
        last = self._last
        text = html.unescape(_MARKUP.sub("", "\n".join(cue.lines)))
        text = re.sub(r"\\[Nn]", "\n", text).replace("\\h", " ")
        cue = cue._replace(lines=list(filter(None, map(units.clean, text.split("\n")))))
        new = self._unrolled(cue)
        if new and self.kept is not None:
            self.kept.append(cue if new == " ".join(cue.lines) else cue._replace(lines=[new]))
        if last.end - RESET_SECONDS < cue.start < last.end:
            cue = cue._replace(start=last.end, end=max(cue.end, last.end))
        self._last = cue
        if new:
            yield from spread(new, cue.start, max(cue.end, cue.start), self.unit)

    def _unrolled(self, cue: _Block) -> str:
        """Its text, less the lines that have only rolled up from the last cue."""
        text = " ".join(cue.lines)
        last = self._last
        if cue.start > last.end + _ADJOINING_SECONDS:
            return text
        for first in range(len(last.lines)):
            shown = " ".join(last.lines[first:])
            if f"{text} ".startswith(f"{shown} "):
                grows = text != shown and len(units.split(shown, self.unit)) >= _SURELY_ROLLED
                self._rolling |= grows or cue.end - cue.start < _ADJOINING_SECONDS
                return text[len(shown) :].strip() if self._rolling else text
        return text

    def finish(self, now: float) -> Iterator[Input]:
        yield from self.feed("\n\n", now)
        for cue in self._ass_cues():
            yield from self._add(cue)
        yield from self.pause()
        if self._cue is None and self._unread:
            self._line = self._unread
            raise self._error("text, but no time of the form 00:01:02,500 --> 00:01:04,000")

    def _ass_cues(self) -> list[_Block]:
        if not self._ass:
            return []
        try:
            events = pysubs2.SSAFile.from_string("\n".join(self._ass), "ass").get_text_events()
        except (pysubs2.Pysubs2Error, LookupError, TypeError, ValueError) as error:
            raise UserError(f"{self.name} is not valid ASS ({error!s:.100}). Mend it.") from None
        return [_Block(e.start / 1000, e.end / 1000, [e.plaintext]) for e in sorted(events)]

    def _error(self, reason: str) -> UserError:
        return UserError(f"{self.name}, line {self._line}: {reason}. Mend that cue.")


def read_cues(name: str, pieces: Iterable[str], unit: Unit) -> list[captions.Cue]:
    parser = Subtitles(name, unit)
    cues = parser.kept = list[_Block]()
    for piece in pieces:
        list(parser.read(piece))
    list(parser.finish(0))
    return [captions.Cue(number, *cue, "") for number, cue in enumerate(cues, 1)]
