"""The formats of a stream's input, and how to tell them apart."""

import re
from pathlib import Path

from simultrans.live.formats.recognisers import RecogniserJSON
from simultrans.live.formats.subtitles import ASS_HEADER, TIMING, Subtitles
from simultrans.live.formats.text import PlainText

# Each is given text by `feed` as it comes, gives up what it holds at a `pause`, and has a `finish`.
PARSERS: dict[str, type[PlainText | RecogniserJSON | Subtitles]] = {
    "text": PlainText,
    "jsonl": RecogniserJSON,
    "subtitles": Subtitles,
}


def input_format(name: str, opening: str) -> str:
    """By the file's name, or by how its text starts."""
    endings = set(Path(name.lower()).suffixes)
    opening = opening.lstrip()
    cued = TIMING.match(re.sub(r"^\d+\s*[\r\n]\s*", "", opening))
    if (
        endings & {".srt", ".vtt", ".ass", ".ssa"}
        or cued
        or opening.startswith(("WEBVTT", ASS_HEADER))
    ):
        return "subtitles"
    braced = re.match(r"\{|\[\s*\{", opening)
    return "jsonl" if braced or endings & {".json", ".jsonl", ".ndjson"} else "text"
