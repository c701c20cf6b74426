"""Terms, of one word or several, and what each must become."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

from simultrans.data import units
from simultrans.data.languages import language_code, language_name
from simultrans.data.readers import UnknownColumns, read_rows
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.live.text.placeholders import Span
from simultrans.live.text.words import edges
from simultrans.printing import printable

Terms = str | os.PathLike[str] | Mapping[str, str]

_DASHES = "-‐‑‒–—―−"
_APOSTROPHES = "'’‘ʼ`´′"
# Between the parts of a word. The "t" of "won't" is none.
_JOINT = re.compile(rf"[{_DASHES}/]+|[{_APOSTROPHES}](?!t\b)")
_PLURAL_IN_S = frozenset({"en", "es", "fr", "pt"})
_SHORTEST_WITH_PLURAL = 4  # "news" is no plural of "new".


class Match(NamedTuple):
    length: int  # In source units. 0 if no term starts here.
    span: Span | None = None  # Its `original` is the term's translation.


@dataclass(slots=True)
class _Node:
    """Of a trie over the terms' words."""

    following: dict[str, "_Node"] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # Of terms that end here.


class Glossary:
    def __init__(self, rows: Iterable[tuple[str, str, str]], language: str, unit: Unit) -> None:
        """Each row is where it stands, a term and its translation."""
        self._unit = unit
        self._root = _Node()
        self._plurals = unit == "word" and language_code(language) in _PLURAL_IN_S
        self._neighbours: dict[str, set[str]] = {}
        by_key: dict[tuple[str, ...], dict[str, str]] = {}
        for where, term, translation in rows:
            term, translation = (units.clean(printable(text)) for text in (term, translation))
            if not term or not translation:  # A table of many languages has gaps.
                continue
            words = units.split(term, unit)
            key = tuple(part for word in words for part in self._parts(word))
            if (earlier := by_key.setdefault(key, {}).setdefault(term, translation)) != translation:
                raise UserError(
                    f"{where}: '{term}' is both '{earlier}' and '{translation}'. Keep one of them."
                )
            for word, following in pairwise([*words, ""]):
                self._neighbours.setdefault(word.casefold(), set()).add(self._parts(following)[0])
        self.pairs = [pair for spellings in by_key.values() for pair in spellings.items()]
        for key, spellings in by_key.items():
            node = self._root
            for part in key:
                node = node.following.setdefault(part, _Node())
            node.spellings = spellings

    @classmethod
    def of(
        cls, terms: Terms, languages: Sequence[str], unit: Unit, encoding: str = "utf-8"
    ) -> Self:
        """From a mapping, or from a table whose header names the languages."""
        if isinstance(terms, Mapping):
            return cls((("The glossary", *pair) for pair in terms.items()), languages[0], unit)
        path = Path(terms)
        if not (glossary := cls.read(path, languages, unit, encoding)).pairs:
            raise UserError(f"{path} holds no term in both {' and '.join(languages)}. Add some.")
        return glossary

    @classmethod
    def read(
        cls, path: Path, languages: Sequence[str], unit: Unit, encoding: str = "utf-8"
    ) -> Self:
        table = read_rows([path], languages, encoding)
        rows = ((f"{path}, line {line}", a, b) for line, (a, b) in table)
        return cls(rows, languages[0], unit)

    def followers(self, word: str) -> set[str]:
        """What follows this word, marks and all, within a term. "" stands for a term's end."""
        return self._neighbours.get(word.casefold(), set())

    def keeps_together(self, word: str, following: str) -> bool:
        first = self._parts(following)[0]
        return any(form in self.followers(word) for form in (first, *self._singulars(first)))

    def _parts(self, word: str) -> list[str]:
        """A dash, a slash and an apostrophe count as a space."""
        if self._unit == "char":
            return [units.spell(word).strip().casefold()]
        parts = (edges(part)[1] for part in _JOINT.split(word.casefold()))
        return [re.sub(f"[{_APOSTROPHES}]", "'", part) for part in parts if part] or [word]

    def _singulars(self, part: str) -> Iterator[str]:
        for ending, stem in (("s", ""), ("es", ""), ("ies", "y")) if self._plurals else ():
            if part.endswith(ending):
                yield part.removesuffix(ending) + stem

    def match(self, words: Sequence[str], last: bool, any_case: bool) -> Match | None:
        """The longest term that starts in the first word. None if more words could lengthen it."""
        for skipped in range(len(self._parts(words[0]))):
            parts = (
                (length, part)
                for length, word in enumerate(words, 1)
                for part in self._parts(word)[skipped if length == 1 else 0 :]
            )
            node = self._root
            found = list[tuple[int, _Node, bool]]()
            for length, part in parts:
                singulars = filter(None, map(node.following.get, self._singulars(part)))
                found += [(length, singular, True) for singular in singulars]
                if part not in node.following:
                    break
                node = node.following[part]
                found.append((length, node, False))
            else:
                if node.following and not last and not words[-1].endswith(tuple(",;:")):
                    return None
            for length, node, plural in reversed(found):
                for term, translation in node.spellings.items():
                    if span := self._fit(words[:length], term, translation, plural, any_case):
                        return Match(length, span)
        return Match(0)

    def _fit(
        self, words: Sequence[str], term: str, translation: str, plural: bool, any_case: bool
    ) -> Span | None:
        """If these words do spell the term."""
        text = units.join(words, self._unit)
        pattern = "".join(map(_pattern, term))
        if plural:
            # A name, such as Apple, has none. An acronym has: GPUs.
            last = re.split(f"[{_DASHES} ]", term)[-1]
            if not (last.isupper() or (last.islower() and len(last) >= _SHORTEST_WITH_PLURAL)):
                return None
            ending = "e?s" if last.endswith(("s", "x", "z", "ch", "sh", "o")) else "s"
            pattern = f"{pattern[:-1]}(?:ys|ies)" if last[-1] == "y" else pattern + ending
        # "Apple" is not "apple" and "IT" is not "it", unless the text has no case to tell them by.
        loose = (any_case and not (plural and term.isupper())) or term.islower()
        edge = r"(?<![^\W_]){}(?![^\W_])" if self._unit == "word" and term[0].isalnum() else "{}"
        if not (found := re.search(edge.format(pattern), text, re.IGNORECASE if loose else 0)):
            return None
        kept = plural and translation == term  # What is not translated keeps its plural.
        return Span(text[: found.start()], found[0] if kept else translation, text[found.end() :])


def _pattern(char: str) -> str:
    if char in f"{_DASHES} ":
        return f"[{_DASHES} ]"
    return f"[{_APOSTROPHES}]" if char in _APOSTROPHES else re.escape(char)


def read_glossaries(
    path: Path, source: str, targets: Sequence[str], unit: Unit, encoding: str = "utf-8"
) -> tuple[dict[str, Glossary], str]:
    """By target language, and a warning if the table lacks some of them."""
    if len(targets) > 1 and _names_no_target(path, source, encoding):
        raise UserError(
            f"{path} does not say which language its translations are in. Start it with a "
            f"header row, as in {source},{targets[0]}."
        )
    found = {}
    errors = []
    for tag in targets:
        try:
            found[tag] = Glossary.read(path, (source, tag), unit, encoding)
        except UnknownColumns as error:
            found[tag] = Glossary((), source, unit)
            errors.append(error)
    empty = [language_name(tag) for tag, glossary in found.items() if not glossary.pairs]
    if len(errors) == len(found):
        raise errors[0]
    if len(empty) == len(found):
        raise UserError(f"{path} holds no term in {' or '.join(empty)}. Add some.")
    lack = f"The glossary has no terms in {' or '.join(empty)}. Check its header and its cells."
    return found, lack if empty else ""


def _names_no_target(path: Path, source: str, encoding: str) -> bool:
    """Such a table would serve for any language, even for `zxx`, which stands for none."""
    try:
        return any(True for _ in read_rows([path], (source, "zxx"), encoding))
    except UnknownColumns:
        return False
