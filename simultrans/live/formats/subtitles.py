"""Subtitles as input: SRT, WebVTT, ASS, and the timed lines that whisper.cpp prints.

pysubs2 reads ASS. It needs a whole file, and the others may be piped in as they are spoken.
"""

import html
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import pysubs2

from simultrans.data import units
from simultrans.data.text import MAX_LINE_CHARACTERS
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.live.formats.recognisers import without_sounds
from simultrans.live.formats.stamps import RESET_SECONDS, STAMP, stamp_seconds
from simultrans.live.inputs import Input, spread

ASS_HEADER = "[Script Info]"
_ARROW = r"(?:[-–—−]+ ?(?:>|&gt;)|→)"  # Editors turn two hyphens into a dash.
TIMING = re.compile(rf"(\[?)({STAMP})\s*{_ARROW}\s*({STAMP})(?![\d:])\]?")
BROKEN_TIMING = re.compile(rf"-?\d+ ?[:.,]\S.*{_ARROW}|.*{_ARROW}\s*\d+:\d")
BAD_TIME = "not a time of the form 00:01:02,500 --> 00:01:04,000"
LINE_END = re.compile(r"\r*\n|\r(?=\r*[^\r\n])")
# Other words in brackets are text, as in "Press <Enter>".
_MARKUP = re.compile(
    r"(?i)<rt>[^<]*|</? ?(?:[bcisuv]|font|lang|ruby|rt)(?:[. \t][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}"
)
_VTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_ADJOINING_SECONDS = 0.05
_LEAST_ROLLS = 2
_RECENT_CUES = 64  # Of a stream, so many tell whether it rolls.


class _Block(NamedTuple):
    start: float
    end: float
    lines: list[str]


Shown = tuple[float, float, list[str]]  # A cue's start, end and lines.


def rolled_lines(last: Shown, cue: Shown) -> int:
    """How many of a cue's first lines were the last ones of the cue just before it."""
    if cue[0] > last[1] + _ADJOINING_SECONDS:
        return 0
    counts = range(min(len(last[2]), len(cue[2])), 0, -1)
    return next((count for count in counts if last[2][-count:] == cue[2][:count]), 0)


def _carried(last: Shown, cue: Shown) -> str:
    """The start of a cue's text that it has from the last one, by rolling up or by growing."""
    text = " ".join(cue[2])
    before = " ".join(last[2])
    grows = cue[0] <= last[1] + _ADJOINING_SECONDS and before and text.startswith(f"{before} ")
    return before if grows else " ".join(cue[2][: rolled_lines(last, cue)])


def _rolls(last: Shown, cue: Shown) -> bool:
    """A cue that only repeats the last was said again, unless it is too brief to be seen."""
    carried = _carried(last, cue)
    return bool(carried) and (carried != " ".join(cue[2]) or cue[1] - cue[0] < _ADJOINING_SECONDS)


def is_rolling(cues: Sequence[Shown]) -> bool:
    """Whether these are captions that show each line again as the next comes."""
    rolls = sum(_rolls(last, cue) for last, cue in pairwise(cues))
    return rolls >= _LEAST_ROLLS and 2 * rolls >= len(cues) - 1


class Subtitles:
    """A sentence may span cues. A cue's text runs up to the next cue, blank lines and all."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name = name
        self.unit = unit
        self._held = ""
        self._line = 0
        self._ass: list[str] | None = None
        self._vtt = self._in_comment = False
        self._cue: _Block | None = None
        self._after_blank = self._opens_block = True  # Of the last line, and the last with text.
        self._unread = 0  # The first line with text before any cue.
        self._last = _Block(0, 0, [])
        self._recent: deque[_Block] = deque(maxlen=_RECENT_CUES)
        self._whole: list[_Block] = []  # The cues that are yet to be given out.

    def feed(self, text: str, now: float) -> Iterator[Input]:
        try:
            self._read(text)
            if self._after_blank and not self._held and not self._ends_in_label():
                self._close()  # Live, the next cue may be long in coming.
        except UserError:
            yield from self._inputs()
            raise
        yield from self._inputs()

    def _read(self, text: str) -> None:
        *lines, self._held = LINE_END.split(self._held + text)
        for line in lines:
            self._line += 1
            self._take(units.clean(line))
        if (
            len(self._held) + sum(map(len, self._cue.lines if self._cue else ()))
            > MAX_LINE_CHARACTERS
        ):
            raise self._error(f"a cue longer than the limit of {MAX_LINE_CHARACTERS:,} characters")

    def _take(self, line: str) -> None:
        if self._ass is not None or (line == ASS_HEADER and self._cue is None):
            self._ass = self._ass or []
            self._ass.append(line)
        elif timing := TIMING.match(line):
            self._open(timing)
        elif (
            line and self._after_blank and _VTT_BLOCK.match(line) and (self._vtt or line[0] == "W")
        ):
            self._vtt = self._in_comment = True
        elif line and not self._in_comment:
            if BROKEN_TIMING.match(line):
                raise self._error(BAD_TIME)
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

    def _open(self, timing: re.Match[str]) -> None:
        start, end = (stamp_seconds(timing[group]) or 0.0 for group in (2, 3))
        if self._cue and self._ends_in_label():
            self._cue.lines.pop()
        self._in_comment = False
        self._add(_Block(start, end, []))
        if timing[1] and self._cue:  # whisper.cpp has the text on the same line.
            self._cue.lines.append(without_sounds(timing.string[timing.end() :]))
            self._close()

    def _add(self, cue: _Block) -> None:
        """Cues that are shown together are one."""
        if self._cue and self._cue.start == cue.start and self._cue.lines != cue.lines:
            cue = _Block(cue.start, max(cue.end, self._cue.end), self._cue.lines + cue.lines)
        else:
            self._close()
        self._cue = cue

    def _close(self) -> None:
        if not (cue := self._cue) or not cue.lines:
            return
        self._cue = cue._replace(lines=[])
        text = html.unescape(_MARKUP.sub("", "\n".join(cue.lines)))
        text = re.sub(r"\\[Nn]", "\n", text).replace("\\h", " ")
        lines = list(filter(None, map(units.clean, text.split("\n"))))
        self._whole.append(cue._replace(lines=lines))

    def pause(self) -> Iterator[Input]:
        self._close()
        yield from self._inputs()

    def _inputs(self) -> Iterator[Input]:
        cues = self._whole
        self._whole = []
        self._recent.extend(cues)
        rolling = bool(cues) and is_rolling(list(self._recent))
        for cue in cues:
            last = self._last
            is_unseen = cue.end - cue.start < _ADJOINING_SECONDS
            carried = _carried(last, cue) if rolling or is_unseen else ""
            if last.end - RESET_SECONDS < cue.start < last.end:
                cue = cue._replace(start=last.end, end=max(cue.end, last.end))
            self._last = cue
            if new := " ".join(cue.lines).removeprefix(carried).strip():
                yield from spread(new, cue.start, max(cue.end, cue.start), self.unit)

    def finish(self, now: float) -> Iterator[Input]:
        yield from self.feed("\n\n", now)
        for cue in self._ass_cues():
            self._add(cue)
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
