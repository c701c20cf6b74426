"""The target side of a stream: the translator's words become those that people see."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from simultrans.data import units
from simultrans.live.text import lexicon
from simultrans.live.text.lexicon import MISSING
from simultrans.live.text.placeholders import CODE, Placeholder, fold
from simultrans.live.text.prepare import Chunk, Preparation
from simultrans.live.text.words import edges
from simultrans.printing import printable

_LATE_MARK = re.compile(r"[,;:]|[.!?…)\]]+$")
_SPACED_IN_FRENCH = (";", ":", "!", "?")
_FINAL_MARKS = re.compile(r"[.!?。！？]+$")
_QUOTE = re.compile(r"[\"“”„«»‘‚]|^'")
_SAME_NAME = 0.8

log = logging.getLogger("simultrans")


class Written(NamedTuple):
    text: str  # One unit of the target.
    read: int  # The source words that had arrived.
    joins: bool = False  # It is a mark that came after its word was out, and takes no space.


class Restorer:
    """For one chunk."""

    def __init__(self, preparation: Preparation, warns: bool = True) -> None:
        self._warns = warns
        self._alphabet = preparation.alphabet
        self._unit = preparation.info.target_unit
        self._language = preparation.info.languages[1]
        self._restored: Counter[str] = Counter()
        self._taken = 0
        self._previous = ""
        self._quotes = False
        self._run = ""  # In a target without spaces: letters that may be part of a placeholder.

    def take(
        self, chunk: Chunk, words: Sequence[str], reads: Sequence[int], done: bool
    ) -> list[Written]:
        """`words` are the translator's new ones, committed when so many words had arrived."""
        found: list[tuple[str, int]] = []
        for word, read in zip(words, reads, strict=True):
            known = [placeholder for placeholder in chunk.placeholders if placeholder.heard <= read]
            due = [s for s in known if not s.text and s.position <= self._taken]
            if not _LATE_MARK.match(word):
                found += [(text, read) for text in self._missing(due)]
            self._taken += 1
            heard = (w for w, at in zip(chunk.words, chunk.heard, strict=True) if at <= read)
            self._quotes = MISSING in word and any(map(_QUOTE.search, heard))
            if self._unit == "char" and any(placeholder.text for placeholder in known):
                word = self._gather(units.spell(word))
            text = self._restore(units.spell(word), known)
            # A placeholder hid the sentence's capital. "iPhone" needs none.
            opens = (
                self._taken == 1 and not chunk.start and CODE.match(word) and len(chunk.words) > 1
            )
            if (
                opens
                and self._unit == "word"
                and text.partition(" ")[0].islower()
                and not units.ADDRESS.match(text)
            ):
                text = text[0].upper() + text[1:]
            found.append((text, read))
        if done:
            assert chunk.closed_at is not None
            if self._run:
                found.append((self._restore(self._run, chunk.placeholders), chunk.closed_at))
            found = self._completed(found, chunk)
        return [written for text, read in found for written in self._units(text, read)]

    def _gather(self, char: str) -> str:
        if (char.isascii() and char.isalnum()) or (
            not self._run and char.strip().isascii() and char.strip().isalnum()
        ):
            self._run += char
            return ""
        run = self._run
        self._run = ""
        return run + char

    def _missing(self, placeholders: Sequence[Placeholder]) -> list[str]:
        """The originals that are not out yet. They count as out from now on."""
        missing = Counter(placeholder.original for placeholder in placeholders) - self._restored
        self._restored += missing
        return list(missing.elements())

    def _completed(self, found: list[tuple[str, int]], chunk: Chunk) -> list[tuple[str, int]]:
        read = chunk.closed_at or 0
        symbols = self._missing([s for s in chunk.placeholders if not s.text])
        lost = self._missing([s for s in chunk.placeholders if s.required])
        for name in self._missing([s for s in chunk.placeholders if not s.required]):
            log.warning("The model cannot read '%s', and its translation does not hold it.", name)
        last = found[-1][0] if found and found[-1][1] == read else ""
        if lost and (mark := _FINAL_MARKS.search(last)):  # They go before the full stop.
            found[-1] = (last[: mark.start()], read)
            lost[-1] = lost[-1] + mark[0]
        return found + [(text, read) for text in (*lost, *symbols)]

    def _restore(self, word: str, known: Sequence[Placeholder]) -> str:
        coded = {
            placeholder.text: placeholder.original
            for placeholder in known
            if CODE.fullmatch(placeholder.text)
        }
        if coded and CODE.search(word):
            return CODE.sub(lambda found: self._out(coded.get(f"ZX{found[1]}"), found[0]), word)
        if names := [
            placeholder
            for placeholder in known
            if placeholder.text and placeholder.text not in coded
        ]:
            word = self._with_name(word, names)
        return self._mended(word) if MISSING in word else word

    def _out(self, original: str | None, otherwise: str = "") -> str:
        if original is None:
            return otherwise
        self._restored[original] += 1
        return original

    def _with_name(self, word: str, names: Sequence[Placeholder]) -> str:
        before, core, after = edges(word.replace(MISSING, "x"))
        core = word[len(before) : len(word) - len(after)]
        for part in filter(None, (core, *re.split(r"[-’']", core))):
            folded = fold(part.replace(MISSING, ""))
            for name in sorted(names, key=lambda name: self._restored[name.original]):
                wanted = fold(name.text)
                if folded == wanted:
                    return word.replace(part, self._out(name.original), 1)
                if (
                    name.required
                    or len(wanted) < 4
                    or not (part[0].isupper() or part[0] == MISSING)
                ):
                    continue
                if folded == wanted + "s":
                    return word.replace(part, self._out(name.original) + "s", 1)
                if SequenceMatcher(None, folded, wanted).ratio() >= _SAME_NAME:
                    return word.replace(part, self._out(name.original), 1)
        return word

    def _mended(self, word: str) -> str:
        """With each letter that the model could not write, if the language's words tell which.
        Failing that, a gap at a word's edge is a quotation mark, if the source has any."""
        lower = lexicon.accented_letters(self._language)

        def letter(gap: re.Match[str]) -> str:
            before = re.split(r"\W", word[: gap.start()])[-1]
            after = re.split(r"\W", word[gap.end() :])[0]
            letters = lower if before else lower.replace("ß", "").upper() + lower
            lacking = "".join(filter(self._alphabet.lacks, letters))
            # A model may also give up on a letter that it has, as t5-small does on "ß".
            found = (
                lexicon.missing_letter(before, after, x, self._language) for x in (lacking, letters)
            )
            is_quote = self._quotes and not (before and after)
            return next(filter(None, found), '"' if is_quote else MISSING)

        return re.sub(MISSING, letter, word)

    def _units(self, text: str, read: int) -> list[Written]:
        written = []
        for unit in units.split_rest(printable(text), self._unit):
            late = self._unit == "word" and bool(self._previous and _LATE_MARK.match(unit))
            if late and self._previous.endswith(unit):
                continue
            if MISSING in unit and self._warns:
                place = f"{self._previous} {unit}".strip()
                log.warning("The model cannot write a character of '%s'.", place)
            spaced = self._language == "fr" and unit in _SPACED_IN_FRENCH
            written.append(Written(unit, read, late and not spaced))
            self._previous = unit
        return written
