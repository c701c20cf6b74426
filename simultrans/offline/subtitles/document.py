"""A subtitle file, whole. It is written as it was read, but for the text that has been changed.

pysubs2 reads and writes all formats but SRT and WebVTT. Of those it drops a cue's settings, takes
notes and names for text, and cuts a number from the end of the last cue.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import ParseError

import pysubs2

from simultrans.data.text import MAX_LINE_CHARACTERS, read_pieces
from simultrans.errors import UserError
from simultrans.live.formats.captions import Cue, CueFormat
from simultrans.live.formats.stamps import stamp_seconds
from simultrans.live.formats.subtitles import ASS_HEADER, BAD_TIME, BROKEN_TIMING, LINE_END, TIMING
from simultrans.offline.subtitles import markup

WRITTEN = (".srt", ".vtt", ".ass", ".ssa", ".ttml")
_REMARK = re.compile(r"(NOTE|STYLE|REGION)\b")
_READ = "SRT, WebVTT, ASS, SSA, TTML, SAMI, MicroDVD, MPL2 and TMP"


@dataclass
class Document:
    kind: str  # As pysubs2 names the formats.
    file: pysubs2.SSAFile  # Its events' text is in the markup of that format.
    # Of WebVTT: what stands before each cue's times and after the last cue, and after its times.
    blocks: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)

    @property
    def markup(self) -> markup.Markup:
        return markup.markup_of(self.kind)

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8") -> Self:
        lines = LINE_END.split("".join(read_pieces(path, encoding)).rstrip("\r"))
        text = "\n".join(lines)
        if not text.strip():
            raise UserError(f"{path} is empty. Give a subtitle file.")
        if text.lstrip().startswith("WEBVTT"):
            return cls._of_lines("vtt", lines, path)
        if not re.match(r"\s*(\[Script Info\]|<)", text) and any(map(_timing, lines)):
            return cls._of_lines("srt", lines, path)
        try:
            with warnings.catch_warnings(action="ignore"):
                has_no_styles = text.lstrip().startswith(ASS_HEADER) and "Styles]" not in text
                kind = "ass" if has_no_styles else pysubs2.formats.autodetect_format(text[:10_000])
                if kind != "srt":  # To pysubs2, any line with two times is that.
                    return cls(kind, pysubs2.SSAFile.from_string(text, kind))
        except pysubs2.FormatAutodetectionError:
            pass
        except (pysubs2.Pysubs2Error, LookupError, ParseError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not valid {kind} ({error!s:.100}). Mend it.") from None
        raise UserError(f"{path} is in none of the formats that are read: {_READ}. Convert it.")

    @classmethod
    def _of_lines(cls, kind: str, lines: list[str], path: Path) -> Self:
        timings = {}
        in_remark = False
        for number, (before, line) in enumerate(pairwise(["", *lines])):
            in_remark = bool(line) and (in_remark if before else bool(_REMARK.match(line)))
            if kind == "vtt" and in_remark and "-->" not in line:
                continue
            if found := _timing(line):
                timings[number] = found
            elif BROKEN_TIMING.match(line):
                raise UserError(f"{path}, line {number + 1}: {BAD_TIME}. Mend that cue.")
        document = cls(kind, pysubs2.SSAFile(), ["\n".join(lines[: min(timings, default=None)])])
        for number, following in pairwise([*timings, len(lines)]):
            body = lines[number + 1 : following]
            if kind == "vtt":
                if body[:1] == body[2:3] == [""] and body[1] and not _REMARK.match(body[1]):
                    body = body[1:]  # An editor has put a blank line after every line.
                # A line of spaces before a cue's name is blank too.
                if len(body) > 2 and body[-2].isspace() and body[-1].strip():
                    body[-2] = ""
                count = [*body, ""].index("")
                document.blocks.append("\n".join(body[count:]))
                body = body[:count]
            else:
                body = list(filter(str.strip, body))
                if following < len(lines) and body and body[-1].strip("\ufeff ").isdigit():
                    body.pop()
            if sum(map(len, body)) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{path}, line {number + 1}: a cue longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters. Mend that cue."
                )
            timing = timings[number]
            start, end = (round(1000 * (stamp_seconds(timing[i]) or 0)) for i in (2, 3))
            text = "\n".join(body)
            document.file.append(pysubs2.SSAEvent(start, end, text, name=markup.voice_of(text)))
            document.settings.append(timing.string[timing.end() :])
        return document

    @classmethod
    def of_cues(cls, cues: Sequence[Cue]) -> Self:
        file = pysubs2.SSAFile()
        for cue in cues:
            text = markup.ASS.line_break.join(map(markup.ASS.escape, cue.lines))
            file.append(pysubs2.SSAEvent(round(1000 * cue.start), round(1000 * cue.end), text))
        return cls("ass", file)

    def text(self, suffix: str) -> str:
        """The file, in the format that has this one of the `WRITTEN` endings."""
        kind = suffix.lower()[1:]
        if kind == self.kind and kind in markup.MARKUPS:
            return self._timed_text()
        file = self._as_ass() if self.kind in markup.MARKUPS else self.file
        if kind not in markup.MARKUPS:
            return file.to_string(kind)
        plain = Document(kind, pysubs2.SSAFile())
        shown = set()
        for event in sorted(file.get_text_events(), key=lambda event: event.start):
            # A sign may be drawn in several layers, which these formats would show as many lines.
            key = event.start, event.end, markup.ASS.plain(event.text)
            if key[2] and key not in shown:
                shown.add(key)
                text, settings = markup.from_ass(event, file, kind)
                plain.file.append(pysubs2.SSAEvent(event.start, event.end, text))
                plain.settings.append(settings)
        plain.blocks = ["WEBVTT", *[""] * len(plain.file)]
        return plain._timed_text()

    def _as_ass(self) -> pysubs2.SSAFile:
        file = pysubs2.SSAFile()
        for event, settings in zip(self.file, self.settings, strict=True):
            text = markup.as_ass(event.text, self.kind, settings)
            name = event.name.replace(",", " ")  # A comma would end its field.
            file.append(pysubs2.SSAEvent(event.start, event.end, text, name=name))
        return file

    def _timed_text(self) -> str:
        is_vtt = self.kind == "vtt"
        parts = []
        for number, (event, settings) in enumerate(zip(self.file, self.settings, strict=True)):
            block = self.blocks[number] if is_vtt else str(number + 1)
            # A name stands right above its cue's times, and anything else apart from them.
            is_named = not is_vtt or bool(re.search(r"\n\n.+\Z", f"\n{block}"))
            parts.append(
                block.strip("\n") + ("\n" if is_named else "\n\n") if block.strip() else ""
            )
            times = (
                CueFormat.stamp(max(t, 0) / 1000, "." if is_vtt else ",")
                for t in (event.start, event.end)
            )
            parts.append(
                "\n".join(filter(None, [" --> ".join(times) + settings, event.text])) + "\n\n"
            )
        if is_vtt and self.blocks[-1].strip():
            parts.append(self.blocks[-1].strip("\n") + "\n")
        return "".join(parts)


def _timing(line: str) -> re.Match[str] | None:
    found = TIMING.match(line.strip())
    return found if found and not found[1] else None
