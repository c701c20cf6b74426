"""Terms, of one word or several, and what each must become."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from simultrans.data import units
from simultrans.data.readers import read_rows
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.live.text.normalise import edges
from simultrans.printing import printable

Terms = str | os.PathLike[str] | Mapping[str, str]

_POSSESSIVE = re.compile(r"['’]s$")


class Match(NamedTuple):
    length: int  # In source units. 0 if no term starts here.
    translation: str = ""
    before: str = ""  # The marks around the term, and a possessive.
    after: str = ""


class Glossary:
    def __init__(self, rows: Iterable[tuple[str, str, str]], unit: Unit) -> None:
        """Each row is where it stands, a term and its translation."""
        self._unit = unit
        self._terms: dict[tuple[str, ...], dict[str, str]] = {}  # By key, then by spelling.
        self._starts: set[tuple[str, ...]] = set()
        for where, term, translation in rows:
            term, translation = (units.clean(printable(text)) for text in (term, translation))
            if not term or not translation:  # A table of many languages has gaps.
                continue
            key = self._key(units.split(term, unit))
            if (
                earlier := self._terms.setdefault(key, {}).setdefault(term, translation)
            ) != translation:
                raise UserError(
                    f"{where}: '{term}' is both '{earlier}' and '{translation}'. Keep one of them."
                )
            self._starts.update(key[:length] for length in range(1, len(key)))

    @classmethod
    def of(cls, terms: Terms, languages: Sequence[str], unit: Unit) -> Self:
        """From a mapping, or from a table whose header names the languages."""
        if isinstance(terms, Mapping):
            return cls((("The glossary", *pair) for pair in terms.items()), unit)
        path = Path(terms)
        rows = ((f"{path}, line {line}", a, b) for line, (a, b) in read_rows([path], languages))
        if not (glossary := cls(rows, unit))._terms:
            raise UserError(f"{path} holds no term in both {' and '.join(languages)}. Add some.")
        return glossary

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [pair for spellings in self._terms.values() for pair in spellings.items()]

    def _key(self, words: Sequence[str]) -> tuple[str, ...]:
        if self._unit == "char":
            return tuple(units.spell(char).strip().casefold() for char in words)
        return tuple(_POSSESSIVE.sub("", edges(word)[1]).casefold() or word for word in words)

    def match(self, words: Sequence[str], last: bool, any_case: bool) -> Match | None:
        """The longest term that `words` start with. None if more words could make a longer one."""
        key = self._key(words)
        if not last and key in self._starts and not words[-1].endswith(tuple(",;:!?")):
            return None
        for length in range(len(key), 0, -1):
            for term, translation in self._terms.get(key[:length], {}).items():
                if found := self._fit(words[:length], term, any_case):
                    return Match(length, translation, *found)
        return Match(0)

    def _fit(self, words: Sequence[str], term: str, any_case: bool) -> tuple[str, str] | None:
        """What stands before and after the term in these words, if they do spell it."""
        text = units.join(words, self._unit)
        # "Apple" is no apple and "IT" is not it, unless the text has no case to tell them by.
        loose = any_case or len(words) > 1 or term == term.lower()
        found = re.search(re.escape(term), text, re.IGNORECASE if loose else 0)
        return (text[: found.start()], text[found.end() :]) if found else None
