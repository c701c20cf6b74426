"""Where a source sentence ends: by its punctuation, by a segmenter, or by its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

from simultrans.data import units
from simultrans.data.units import CHARACTERS_PER_WORD, Unit
from simultrans.live.segmentation.punctuation import SentenceEnds
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.normalise import is_hesitation, is_number_word
from simultrans.live.text.words import bare
from simultrans.policies.stability import Stability

MAX_WORDS = 30
_PUNCTUATED = 4  # Text that marks its own sentences may run this many times as long.


class Segmenter(Protocol):
    """Finds the ends of sentences in bare text, which has no capitals and no punctuation."""

    # How its sentences were written, which is how the translator expects them.
    @property
    def capitalised(self) -> bool: ...
    @property
    def mark(self) -> str: ...
    @property
    def mark_is_word(self) -> bool: ...

    def ends_before(self, word: str, sentence: Sequence[str]) -> bool:
        """Whether `word` starts a new sentence after the words of `sentence`."""


class Sentence(NamedTuple):
    """A source sentence, as it stands after an input."""

    line: int
    words: tuple[str, ...]
    times: tuple[float, ...]  # When each was spoken.
    settled: int  # So many of them can no longer change.
    ready: int  # So many may be translated. A doubtful full stop waits for the next word.
    heard: int  # The words that have arrived since its line began.
    ended: bool = False
    marked: bool = False  # It ended in a mark of its own.
    bare: bool = False
    together: bool = True  # Its new words came at once, and are to be read at once.
    earlier: tuple[str, ...] = ()  # The words of other sentences on its line.
    first: int = 0  # The words of the stream that came before it.
    time: float = 0.0  # The stream's.
    received: float = 0.0  # When a server accepted that input, by its own clock.
    stability: Stability | None = None  # Of the words that are ready, if they came with a draft.
    language: str = ""  # In a room, where speakers may have several.


class Boundary(NamedTuple):
    size: int  # The words of the sentence; or, if it does not end, those that surely go on.
    ends: bool
    marked: bool = False


def is_bare(words: Sequence[str]) -> bool:
    """Whether a sentence shows no sign of being written with capitals or punctuation."""
    text = "".join(words)
    opens_with_capital = bool(words) and words[0] != words[0].lower()
    return "," not in text and not (opens_with_capital and text != text.upper())


@dataclass(frozen=True)
class Segmentation:
    language: str
    unit: Unit
    segment: bool = False  # Whether sentences are lines of their own, and are sought in bare text.
    segmenter: Segmenter | None = None
    max_words: int | None = None
    glossaries: tuple[Glossary, ...] = ()  # No sentence ends inside one of their terms.

    def boundary(self, words: Sequence[str], start: int, after_bare: bool, last: bool) -> Boundary:
        """The first end after `start` words. It looks at most one word ahead. `after_bare` says
        that the sentence before had no mark, and `last` that no more words belong to this one."""
        for at in range(start, len(words)):
            following = words[at + 1] if at + 1 < len(words) else None
            unwritten = self.segment and after_bare and is_bare(words[: at + 1])
            if unwritten and at and self._starts_sentence(words, at):
                return Boundary(at, True)
            ends = self._ends_after(words[: at + 1], following)
            if ends is None and not last:
                return Boundary(at, False)
            if ends is not False:
                return Boundary(at + 1, True, True)
            if at + 1 >= self._limit(unwritten):
                return Boundary(at + 1, True)
        return Boundary(len(words), last and bool(words))

    def _starts_sentence(self, words: Sequence[str], at: int) -> bool:
        if self.segmenter is None or self._in_term(words[at - 1], words[at]):
            return False
        if all(is_number_word(bare(word), self.language) for word in words[at - 1 : at + 1]):
            return False
        fluent = [
            bool(bare(word)) and not is_hesitation(word, previous, self.language, True)
            for previous, word in pairwise(["", *words[: at + 1]])
        ]
        before = [word for word, kept in zip(words[:at], fluent, strict=False) if kept]
        return fluent[at] and bool(before) and self.segmenter.ends_before(words[at], before)

    def _in_term(self, word: str, following: str) -> bool:
        return any(glossary.keeps_together(word, following) for glossary in self.glossaries)

    def _ends_after(self, words: Sequence[str], following: str | None) -> bool | None:
        """None if that depends on a word that has not come."""
        # French sets a space inside its quotation marks, so each is a word: « Oui. »
        word = "".join(words[-2:]) if words[-1] == "»" else words[-1]
        marks = SentenceEnds(self.language)
        ends = None if self.unit == "char" and word == "." else marks.after(word)  # As in 3.5.
        if ends and any(glossary.followers(word) for glossary in self.glossaries):
            ends = None  # As in Yahoo! Finance.
        if ends is not False and words.count("«") > "".join(words).count("»"):
            if following is None:
                return None
            if following.startswith("»"):
                return False
        if ends is not None or following is None:
            return ends
        if self._in_term(word, following):
            return False
        if self.unit == "char":
            return word != "." or units.spell(following)[:1] == " "
        shouted = (word + following).isupper() and len(following) > 1
        return marks.between(word.capitalize() if shouted else word, following)

    def _limit(self, unwritten: bool) -> int:
        if not self.segment:
            return units.MAX_SENTENCE_UNITS
        most = self.max_words or MAX_WORDS * (CHARACTERS_PER_WORD if self.unit == "char" else 1)
        return min(units.MAX_SENTENCE_UNITS, most * (1 if unwritten else _PUNCTUATED))
