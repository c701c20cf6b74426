"""What speech recognisers write, as timed arrivals. To add one, give it a branch in `_records`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from simultrans.data import units
from simultrans.data.units import MAX_WORD_CHARACTERS, Unit
from simultrans.errors import UserError
from simultrans.live.stream import Input

MAX_DOCUMENT_CHARACTERS = 64 << 20
MAX_SECONDS = 1e10  # Leaves room for times counted from 1970.

_NON_SPEECH = re.compile(r"\[(?:[A-Z_ ]+|_[A-Z]+_\d*)\]")  # As in [BLANK_AUDIO].
# A value is whole only once a line that is not indented has closed it.
_CLOSING_LINE = re.compile(r"^(?:\S.*)?[}\]],?[ \t\r]*$", re.MULTILINE)
_FINAL_KEYS = ("final", "is_final", "isFinal")


def spread(text: str, start: float | None, end: float | None, unit: Unit) -> Iterator[Input]:
    """A timed segment's words, each with an even share of its time."""
    words = units.split(text, unit)
    if start is None or end is None or end <= start or len(words) < 2:
        yield Input(text.replace("\n", " "), end, start=start)
        return
    share = (end - start) / len(words)
    for i, word in enumerate(words):
        yield Input(units.spell(word), start + (i + 1) * share, start=start + i * share)


class RecogniserJSON:
    """JSON values one after another, each on a line or indented over many."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name, self.unit = name, unit
        self._held, self._searched, self._line = "", 0, 1
        # Whisper starts each word with a space, so a text without one goes on the word before.
        self._spaced = False
        self._piece: Input | None = None

    def feed(self, text: str, now: float) -> Iterator[Input]:
        self._held += text
        whole = self._held.rfind("\n") + 1
        closes = _CLOSING_LINE.search(self._held, self._searched, whole)
        self._searched = whole
        if closes or len(self._held) < 1 << 12:
            yield from self._values(whole, False)
        if len(self._held) > MAX_DOCUMENT_CHARACTERS:
            raise self._error(f"longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters")

    def pause(self) -> Iterator[Input]:
        """No further piece is coming for the last word."""
        if piece := self._piece:
            self._piece = None
            yield piece

    def finish(self, now: float) -> Iterator[Input]:
        yield from self._values(len(self._held), True)
        yield from self.pause()

    def _values(self, whole: int, last: bool) -> Iterator[Input]:
        text, done = self._held[:whole], 0
        while found := re.compile(r"\S").search(text, done):
            self._line += text.count("\n", done, found.start())
            done = found.start()
            try:
                value, end = json.JSONDecoder().raw_decode(text, done)
            except json.JSONDecodeError as error:
                if last or text[error.pos :].strip():
                    raise self._error(f"not JSON ({error.msg})") from None
                break
            except (RecursionError, ValueError):
                raise self._error("not valid JSON text") from None
            arrivals = [a for item in _listed(value) for a in self._records(item)]
            yield from (whole_word for arrival in arrivals for whole_word in self._glued(arrival))
            self._line += text.count("\n", done, end)
            done = end
        self._held, self._searched = self._held[done:], max(self._searched - done, 0)

    def _records(self, fields: Any, depth: int = 0) -> Iterator[Input]:
        if not isinstance(fields, dict) or depth > 2:
            raise self._error('no "text"')
        fields = {key: value for key, value in fields.items() if value is not None}
        final = next((fields[key] for key in _FINAL_KEYS if key in fields), None)
        if not isinstance(final, bool | None):
            raise self._error('"final" is neither true nor false')
        if fields.get("type") in (
            "Metadata",
            "SpeechStarted",
            "UtteranceEnd",
        ):  # Deepgram's notices.
            return
        for key in ("segments", "transcription", "chunks", "words"):  # Whisper and its ports.
            parts = fields.get(key)
            if isinstance(parts, list) and final is None and (parts or "text" not in fields):
                yield from (arrival for part in parts for arrival in self._records(part, depth + 1))
                return
        start, end = self._times(fields)
        inner = fields["channel"] if isinstance(fields.get("channel"), dict) else fields
        best = next(iter(_listed(inner.get("alternatives", []))), inner)
        texts = (
            best.get(key)
            for key in ("text", "word", "partial", "transcript")
            if isinstance(best, dict)
        )
        text = self._text(next((text for text in texts if text is not None), None))
        if "partial" in fields:  # Vosk
            final = False
        if isinstance(timed := best.get("result", best.get("partial_result")), list) and timed:
            final = "partial" not in fields
            start, end = self._times(timed[0])[0], self._times(timed[-1])[1]
        if final is None:
            yield Input(text, end, start=start)
        else:
            over = (
                final
                and fields.get("speech_final") is not False
                and not text.rstrip().endswith(",")
            )
            yield Input(text, end, bool(over), final, start)

    def _text(self, text: Any) -> str:
        if not isinstance(text, str):
            raise self._error('no "text"')
        if re.search("[\ud800-\udfff]", text):
            raise self._error("not valid JSON text")
        if (
            longest := max(map(len, units.split(text, self.unit)), default=0)
        ) > MAX_WORD_CHARACTERS:
            raise self._error(f"a word of {longest:,} characters, past {MAX_WORD_CHARACTERS}")
        return _NON_SPEECH.sub("", text)

    def _times(self, fields: Any) -> tuple[float | None, float | None]:
        if not isinstance(fields, dict):
            raise self._error("a word that is no object")
        named, scale = {key: fields.get(key) for key in ("start", "end", "time", "duration")}, 1.0
        if isinstance(offsets := fields.get("offsets"), dict):  # whisper.cpp, in milliseconds
            named, scale = {"start": offsets.get("from"), "end": offsets.get("to")}, 1e-3
        elif isinstance(pair := fields.get("timestamp"), list):  # transformers' pipeline
            named = dict(zip(("start", "end"), pair, strict=False))
        for key, value in named.items():
            if value is not None and not (
                type(value) in (int, float) and 0 <= value <= MAX_SECONDS
            ):
                raise self._error(f'"{key}" is not a number of seconds')
        seconds = {key: value * scale for key, value in named.items() if value is not None}
        start, end = seconds.get("start"), seconds.get("end", seconds.get("time"))
        if end is None and start is not None:
            end = start + seconds.get("duration", 0)
        return start, end

    def _glued(self, arrival: Input) -> Iterator[Input]:
        text, piece = arrival.text, self._piece
        if arrival.final is not None or self.unit == "char":
            yield from self.pause()
            yield from (
                [arrival]
                if arrival.final is not None
                else spread(text, arrival.start, arrival.time, self.unit)
            )
            return
        self._spaced |= text.startswith(" ")
        if piece and text[:1].strip():
            self._piece, text = None, self._text(piece.text + text)
            arrival = arrival._replace(text=text, start=piece.start)
        elif piece and not text:
            return
        yield from self.pause()
        if self._spaced and len(text.split()) == 1:
            self._piece = arrival
        else:
            yield from spread(text, arrival.start, arrival.time, self.unit)

    def _error(self, reason: str) -> UserError:
        return UserError(
            f"{self.name}, line {self._line}: {reason}. Give the JSON of Whisper, whisper.cpp, "
            'Vosk or Deepgram, or one object a line, as in {"text": "good morning", "end": 0.9}.'
        )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
