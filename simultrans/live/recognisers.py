"""Turning bytes, as they arrive, into timed pieces of text: plain words, or a recogniser's JSON."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from simultrans.data import units
from simultrans.data.text import MAX_LINE_CHARACTERS
from simultrans.data.units import MAX_WORD_CHARACTERS, Unit
from simultrans.errors import UserError

# A unit that is known to be whole. A last character may yet get a combining mark, and a last
# carriage return its line feed.
_WHOLE = {
    "word": r"(?<!\S)\S++(?=\s)(?!\r\Z)",
    "char": r"\S[\u0300-\u036f\u3099\u309a]*+(?!\r?\Z)",
}


class Arrival(NamedTuple):
    text: str
    time: float  # Seconds into the stream.
    end: bool = False  # The sentence is over.


class PlainText:
    """A word is whole once whitespace follows it."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name, self.unit = name, unit
        self._held, self._line, self._words = "", 1, 0

    def feed(self, text: str, now: float) -> Iterator[Arrival]:
        text, start = self._held + text, 0
        for match in re.finditer(rf"({_WHOLE[self.unit]})(?:[^\S\n]*(\n))?|(\n)", text):
            start = match.end()
            if match[1]:
                self._words += 1
                self._check(match[1])
            yield Arrival(match[0], now)
            if match[0].endswith("\n"):
                self._line, self._words = self._line + 1, 0
        self._held = text[start:].lstrip()
        self._check(self._held, 1)

    def pause(self, now: float) -> Iterator[Arrival]:
        held, self._held = self._held, ""
        self._words += bool(held)
        yield Arrival(held, now, end=True)

    finish = pause

    def _check(self, word: str, ahead: int = 0) -> None:
        if len(word) > MAX_WORD_CHARACTERS:
            raise UserError(
                f"{self.name}, line {self._line}, word {self._words + ahead}: longer than the "
                f"limit of {MAX_WORD_CHARACTERS} characters. Shorten or remove it."
            )


class JSONLines:
    """Objects with `text`, and optionally `start`, `end` (or `time`) and `final`.

    With `"final": false` the text is a guess at the whole utterance so far. A word is taken once
    two guesses in a row agree on it, and the final text supplies the rest. None is taken back.
    """

    def __init__(self, name: str, unit: Unit, silence: float) -> None:
        self.name, self.unit, self.silence = name, unit, silence
        self._held, self._line = "", 0
        self._guess: list[str] = []
        self._taken = 0
        self._last: float | None = None  # The last time stamp.

    def feed(self, text: str, now: float) -> Iterator[Arrival]:
        *lines, self._held = (self._held + text).split("\n")
        for line in lines:
            yield from self._record(line, now)
        if len(self._held) > MAX_LINE_CHARACTERS:
            self._line += 1
            raise self._error(f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters")

    def pause(self, now: float) -> Iterator[Arrival]:
        """Nothing has come to revise the last guess, so it stands."""
        yield self._take(self._guess, self._last if self._last is not None else now, end=True)

    def finish(self, now: float) -> Iterator[Arrival]:
        yield from self.feed("\n", now)
        yield from self.pause(now)

    def _record(self, line: str, now: float) -> Iterator[Arrival]:
        self._line += 1
        if not line.strip():
            return
        fields = self._parse(line)
        start, end = fields.get("start"), fields.get("end", fields.get("time"))
        began = end if start is None else start
        if began is not None and self._last is not None and 0 < self.silence <= began - self._last:
            yield self._take(self._guess, self._last + self.silence, end=True)
        if began is not None:
            self._last = max(self._last or 0.0, began if end is None else end)
        words = units.split(fields["text"], self.unit)
        if (longest := max(map(len, words), default=0)) > MAX_WORD_CHARACTERS:
            raise self._error(f"a word of {longest:,} characters, past {MAX_WORD_CHARACTERS}")
        time = now if self._last is None else self._last
        if fields.get("final") is False:
            pairs = list(zip(words, self._guess, strict=False))[self._taken :]
            agreed = next((i for i, (new, old) in enumerate(pairs) if new != old), len(pairs))
            self._guess = words
            yield self._take(words[: self._taken + agreed], time)
        else:
            yield self._take(words, time)
            self._guess, self._taken = [], 0

    def _take(self, words: list[str], time: float, end: bool = False) -> Arrival:
        new, self._taken = words[self._taken :], max(self._taken, len(words))
        return Arrival(units.join(new, self.unit), time, end)

    def _parse(self, line: str) -> dict[str, Any]:
        try:
            fields = json.loads(line)
            if isinstance(fields, dict):
                fields = {key: value for key, value in fields.items() if value is not None}
                fields["text"] = fields.get("text", fields.get("word"))
                str(fields["text"]).encode()
        except json.JSONDecodeError as error:
            raise self._error(f"not JSON ({error.msg} at column {error.colno})") from None
        except (UnicodeEncodeError, RecursionError, ValueError):
            raise self._error("not valid JSON text") from None
        if not isinstance(fields, dict) or not isinstance(fields["text"], str):
            raise self._error('no "text"')
        for key in ("start", "end", "time"):
            value = fields.get(key, 0)
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise self._error(f'"{key}" is not a number of seconds')
        if not isinstance(fields.get("final", True), bool):
            raise self._error('"final" is neither true nor false')
        return fields

    def _error(self, reason: str) -> UserError:
        return UserError(
            f"{self.name}, line {self._line}: {reason}. "
            'Write one object a line, as in {"text": "good morning", "start": 0.2, "end": 0.9}.'
        )
