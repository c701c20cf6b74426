"""Plain text, as it comes, in whole words."""

import re
from collections.abc import Iterator

from simultrans.data.units import Unit, most_characters
from simultrans.errors import UserError
from simultrans.live.inputs import Input

# A unit that is known to be whole. A last character may yet get a combining mark, and a last
# carriage return its line feed.
_WHOLE = {
    "word": r"(?<!\S)\S++(?=\s)(?!\r\Z)",
    "char": r" ?\S[\u0300-\u036f\u3099\u309a]*+(?!\r?\Z)",
}


class PlainText:
    """A word is whole once whitespace follows it."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name = name
        self.unit = unit
        self._held = ""
        self._line = 1
        self._words = 0

    def feed(self, text: str, now: float) -> Iterator[Input]:
        text = re.sub(r"\r(?=[^\n])", "\n", self._held + text)
        start = 0
        for match in re.finditer(rf"({_WHOLE[self.unit]})(?:[^\S\n]*(\n))?|(\n)", text):
            start = match.end()
            if match[1]:
                self._words += 1
                self._check(match[1])
            yield Input(match[0])
            if match[0].endswith("\n"):
                self._line = self._line + 1
                self._words = 0
        self._held = re.sub(r"^[^\S\r]+", " ", text[start:])
        self._check(self._held.strip(), 1)

    def pause(self) -> Iterator[Input]:
        held = self._held
        self._held = ""
        self._words += bool(held.strip())
        yield Input(held, end=True)

    def finish(self, now: float) -> Iterator[Input]:
        return self.pause()

    def _check(self, word: str, ahead: int = 0) -> None:
        if len(word) > (most := most_characters(word)):
            raise UserError(
                f"{self.name}, line {self._line}, word {self._words + ahead}: longer than the "
                f"limit of {most:,} characters. Shorten or remove it."
            )
