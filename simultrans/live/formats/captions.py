"""Grouping committed words into caption cues, and writing those as WebVTT or SRT.

To add a format, subclass CueFormat and list it in FORMATS.
"""

import html
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from simultrans.live.formats.layout import CLOSING_MARKS, Layout, width
from simultrans.live.formats.stamps import RESET_SECONDS

_LONGEST_SECONDS = 4.0  # That a word waits for its cue.
_SHORTEST_SECONDS = 1.0
_LONGEST_SHOWN = 7.0
_COLUMNS_PER_SECOND = 21  # A quick reader's pace. It is above that of speech, so no backlog grows.
_FEWEST_WORDS = 2
_WORD_JOINER = "\u2060"


class Cue(NamedTuple):
    number: int
    start: float
    end: float
    lines: list[str]
    source: str  # Shown above the lines, if there is any.


class CueFormat(ABC):
    header = ""

    @abstractmethod
    def text(self, cue: Cue) -> str: ...

    @staticmethod
    def stamp(seconds: float, point: str) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        return (
            f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{point}{milliseconds:03d}"
        )

    def block(self, cue: Cue, point: str, escape: Callable[[str], str]) -> str:
        source = [f"<i>{escape(cue.source)}</i>"] if cue.source else []
        times = f"{self.stamp(cue.start, point)} --> {self.stamp(cue.end, point)}"
        return "\n".join([times, *source, *map(escape, cue.lines)]) + "\n\n"


class WebVTT(CueFormat):
    header = "WEBVTT\n\n"

    def text(self, cue: Cue) -> str:
        return self.block(cue, ".", lambda text: html.escape(text, quote=False))


class SRT(CueFormat):
    def text(self, cue: Cue) -> str:
        return f"{cue.number}\n" + self.block(cue, ",", self.escape)

    @staticmethod
    def escape(text: str) -> str:
        """SRT has no escapes, and FFmpeg shows `&lt;` as it stands. So an invisible character
        breaks up whatever a player would obey: a tag, an entity, an arrow, `{\\an8}` and `\\N`."""
        markup = r"<(?=[^ \d=]|.*>)|&(?=[#\w]+;)|--(?=>)|\{(?=\\|\w:)|\\(?=[Nnh])"
        return re.sub(markup, rf"\g<0>{_WORD_JOINER}", text)


FORMATS: dict[str, CueFormat] = {"vtt": WebVTT(), "srt": SRT()}


class Captions:
    """A cue starts when its first word is committed. It is written when it is full, when its
    sentence ends, or when it is due. Cues never overlap, unless the clock is reset."""

    def __init__(
        self, kind: str, gap: str, write: Callable[[str], None], language: str = ""
    ) -> None:
        """`gap` stands between words."""
        self._format = FORMATS[kind]
        self._write = write
        self.layout = Layout(language, gap)
        self._words: list[str] = []
        self._times: list[float] = []
        self._latest = self._free_from = 0.0
        self._count = 0
        self.source = ""  # For the next cue.
        write(self._format.header)

    def add(self, word: str, time: float, joins: bool = False) -> None:
        if time < self._latest - RESET_SECONDS:
            self.end_cue()
            self._latest = self._free_from = time
        time = max(time, self._latest)
        self.tick(time)
        if self._words and (joins or (not self.layout.gap and word in CLOSING_MARKS)):
            self._words[-1] += word
        else:
            self._words.append(word)
            self._times.append(time)
        self._latest = time
        if width(self.layout.join(self._words)) > self.layout.limits.line:
            self._regroup()
        while len(self._words) > 1 and self.layout.lines(self._words) is None:
            # Two words at least go on to the next cue, lest the sentence end on a stray one.
            ends = range(1, max(len(self._words) - _FEWEST_WORDS, 1) + 1)
            fitting = [end for end in ends if self.layout.lines(self._words[:end]) is not None] or [
                1
            ]
            self._emit(
                min(fitting, key=lambda end: self.layout.break_cost(self._words, end) - 4 * end),
                time,
            )

    def tick(self, time: float) -> None:
        """Write what has waited long enough. The last word or few stay, to start the next cue."""
        if not self._words or time - self._times[0] < _LONGEST_SECONDS:
            return
        self._regroup()
        if len(self._words) <= _FEWEST_WORDS:
            if time - self._times[0] >= _LONGEST_SHOWN:
                self.end_cue()
        else:
            words = self._words
            cuts = range(len(self._words) - 1, 1, -1)[:3]
            cut = min(cuts, key=lambda cut: max(self.layout.break_cost(words, cut), 0))
            self._emit(cut, self._times[0] + _LONGEST_SECONDS)

    def _regroup(self) -> None:
        """Text without spaces comes a character at a time, and is broken only between words."""
        if not self.layout.gap:
            times = [
                time for word, time in zip(self._words, self._times, strict=True) for _ in word
            ]
            self._words = self.layout.words("".join(self._words))
            self._times = [times[at] for at in accumulate(map(len, self._words[:-1]), initial=0)]

    def end_cue(self) -> None:
        if self._words:
            self._emit(len(self._words), min(self._latest, self._times[0] + _LONGEST_SHOWN))

    def _emit(self, count: int, until: float) -> None:
        words = self._words[:count]
        start = max(self._times[0], self._free_from)
        del self._words[:count], self._times[:count]
        lines = self.layout.lines(words) or [self.layout.join(words)]
        needed = max(_SHORTEST_SECONDS, sum(map(width, lines)) / _COLUMNS_PER_SECOND)
        self._free_from = max(min(until, self._times[0]) if self._times else until, start + needed)
        self._count += 1
        cue = Cue(self._count, start, self._free_from, lines, self.source.strip())
        self.source = ""
        self._write(self._format.text(cue))
