"""The source side of a stream: words as they arrive become pieces for the translator.

A word is held back only while the next one could change what it is: within a term or a spoken
number, or at a full stop that may not end its sentence. Nothing here looks further ahead, so a
file is read exactly as the same words would be live.
"""

from dataclasses import dataclass, field

from simultrans.data import units
from simultrans.data.units import CHARACTERS_PER_WORD
from simultrans.live.segmentation.clauses import is_cut
from simultrans.live.segmentation.linear import Segmenter, bare
from simultrans.live.segmentation.punctuation import SentenceEnds
from simultrans.live.segmentation.recurrent import RecurrentSegmenter
from simultrans.live.text import normalise, placeholders
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.placeholders import Placeholder
from simultrans.nmt.codec import Alphabet
from simultrans.nmt.model import ModelInfo
from simultrans.printing import printable

MAX_WORDS = 30
_PUNCTUATED = 4  # Text that marks its own sentences may run this many times as long.


@dataclass(frozen=True)
class Preparation:
    """How the streams of one translator are read."""

    info: ModelInfo
    alphabet: Alphabet
    simultaneous: bool = True
    glossary: Glossary | None = None
    segment: bool = False  # Whether sentences are lines of their own, and are sought in bare text.
    segmenter: Segmenter | RecurrentSegmenter | None = None
    max_words: int | None = None


@dataclass
class Chunk:
    """What the translator takes as one sentence."""

    words: list[str] = field(default_factory=list)
    heard: list[int] = field(default_factory=list)  # The words that had arrived, at each of these.
    placeholders: list[Placeholder] = field(default_factory=list)
    closed_at: int | None = None  # And when its end was known.
    end: int = 0  # The arrived words up to its last.
    ends_sentence: bool = False
    marked: bool = True  # Or it is bare, and was given its mark here.


class Reader:
    def __init__(self, reading: Preparation) -> None:
        self.reading, self._language = reading, reading.info.languages[0]
        self._ends, self._unit = SentenceEnds(self._language), reading.info.source_unit
        self.piece = Chunk()
        self.heard = 0  # Words that have arrived.
        self.open: list[str] = []  # Those of the current piece, as they came.
        self._held: list[str] = []
        self._sentence_start = 0
        self._bare = self._bare_before = True  # No sign yet of capitals or punctuation.
        self._shouting = self._capitalise = False
        self._uncut = 0  # No piece ends before this many words have arrived.

    def push(self, word: str, last: bool = False) -> list[Chunk]:
        """Returns the pieces that this word closes. `last` says that it ends the sentence."""
        self.heard += 1
        self.open.append(word)
        self._held.append(printable(word))
        return self.flush() if last else self._release(False)

    def flush(self) -> list[Chunk]:
        """End the sentence."""
        closed = self._release(True)
        if self.heard > self._sentence_start:
            closed.append(self._close(True, False))
        return closed

    def revise(self, words: list[str]) -> list[Chunk]:
        """Take `words` in place of the current piece's. It can then end only after the last."""
        self.heard -= len(self.open)
        self.piece, self.open, self._held = Chunk(), [], []
        if self.heard == self._sentence_start:
            self._bare = self._bare_before
        self._uncut = self.heard + len(words)
        return [piece for word in words for piece in self.push(word)]

    @property
    def _taken(self) -> int:
        return self.heard - len(self._held)

    def _release(self, last: bool) -> list[Chunk]:
        closed = []
        while self._held and self._settle_case(last):
            if self._starts_sentence():
                closed.append(self._close(True, False))
            if (unit := self._next_unit(last)) is None:
                break
            count, word, term = unit
            ends = self._ends_after(count, word, last)
            if ends is None:
                break
            del self._held[:count]
            self._add(word, term)
            if ends and self._taken >= self._uncut:
                closed.append(self._close(True, True))
            elif not (last and not self._held) and self._taken >= self._uncut:
                closed += self._cut_if_long(word)
        return closed

    def _settle_case(self, last: bool) -> bool:
        """Whether it is known if the next word is shouted. One word in capitals is an acronym."""
        word, opening = self._held[0], self._taken == self._sentence_start
        if opening and self._unit == "word" and not self._shouting and word.isupper():
            # "I" and "A" are no sign, and too common to wait on.
            if len(self._held) == 1 < len(word) and not (last or self._ends.after(word)):
                return False
            self._shouting = len(self._held) > 1 and self._held[1].isupper()
        elif self._unit == "word" and word.isupper() and len(self.open) > 2:
            self._shouting |= "".join(self.open).isupper()
        self._shouting &= not any(map(str.islower, word))
        if "," in word or (opening and not self._shouting and any(map(str.isupper, word))):
            self._bare = False
        return True

    def _starts_sentence(self) -> bool:
        """In bare text, by the segmenter."""
        segmenter, word = self.reading.segmenter, self._held[0]
        if not (segmenter and self._bare and self.piece.words and self._taken >= self._uncut):
            return False
        hesitates = normalise.is_hesitation(word, self._language, True)
        return bool(bare(word)) and not hesitates and segmenter.ends_before(word, self.piece.words)

    def _next_unit(self, last: bool) -> tuple[int, str, tuple[str, str, str] | None] | None:
        """How many held words belong together, their text, and for a term: what precedes it, its
        translation and what follows it. None if the next word must be awaited."""
        held, glossary = self._held, self.reading.glossary
        if glossary:
            if (found := glossary.match(held, last, self._caseless)) is None:
                return None
            if found.length:
                word = found.before + placeholders.code(0) + found.after
                return found.length, word, (found.before, found.translation, found.after)
        if self.reading.alphabet.knows_digits:
            if (number := normalise.spoken_number(held, self._language, last)) is None:
                return None
            if number[0]:
                return *number, None
        return 1, held[0], placeholders.split_address(held[0])

    @property
    def _caseless(self) -> bool:
        return self._shouting or self._bare

    def _ends_after(self, count: int, word: str, last: bool) -> bool | None:
        ends = self._ends.after(word)
        if self._unit == "char" and word == ".":  # As in 3.5, where no space follows.
            ends = None
        if ends is not None:
            return ends
        if len(self._held) == count:
            return True if last else None
        following = self._held[count]
        if self._unit == "char":
            return units.spell(following)[0] == " "
        return self._ends.between(word.capitalize() if self._shouting else word, following)

    def _add(self, word: str, term: tuple[str, str, str] | None) -> None:
        piece, alphabet = self.piece, self.reading.alphabet
        if term:
            text = placeholders.code(
                1 + sum(bool(placeholders.CODE.fullmatch(s.text)) for s in piece.placeholders)
            )
            self._placeholder(text, term[1], required=True)
            word = term[0] + text + term[2]
        elif normalise.is_hesitation(word, self._language, self._shouting):
            self._capitalise |= not piece.words and word[0].isupper()
            return
        elif self._shouting or (self._bare and self.reading.segmenter):
            word = (
                normalise.usual_case(word, alphabet.count_tokens, self._shouting)
                if self._unit == "word"
                else word
            )
        spelt = units.spell(word)
        if any(map(alphabet.lacks, spelt)):
            text, original, symbols = placeholders.readable(spelt, alphabet.lacks)
            if symbols:
                self._placeholder("", symbols.strip(), required=True)
            if original and self._unit == "word":
                self._placeholder(normalise.edges(text)[1], original, any(map(str.isdigit, text)))
            word = "".join(units.split_rest(text, self._unit)) if self._unit == "char" else text
        if not word.strip():
            return
        if not piece.words and not any(map(str.isalnum, word)):  # Alone, it would be made prose.
            self._placeholder("", units.spell(word).strip(), required=True)
            return
        segmenter = self.reading.segmenter if self._bare else None
        opening = not piece.words and self._sentence_start + len(self.open) >= self.heard
        if opening and (
            self._capitalise or self._shouting or (segmenter and segmenter.capitalised)
        ):
            word = word[0].upper() + word[1:]
        elif opening and alphabet.expects_capitals and self._unit == "word":
            word = normalise.as_first_word(word, self._language, alphabet.lacks)
        piece.words.append(word)
        piece.heard.append(self.heard)

    def _placeholder(self, text: str, original: str, required: bool) -> None:
        position = len(self.piece.words)
        self.piece.placeholders.append(Placeholder(text, original, position, self.heard, required))

    def _cut_if_long(self, word: str) -> list[Chunk]:
        reading, limit = self.reading, units.MAX_SENTENCE_UNITS
        if reading.segment:
            most = reading.max_words or MAX_WORDS * (
                CHARACTERS_PER_WORD if self._unit == "char" else 1
            )
            limit = min(limit, most * (1 if self._bare else _PUNCTUATED))
        if self._taken - self._sentence_start >= limit:
            return [self._close(True, False)]
        cut = is_cut(word, len(self.piece.words), self._unit, reading.simultaneous)
        return [self._close(False, False)] if cut else []

    def _close(self, ends_sentence: bool, marked: bool) -> Chunk:
        piece, segmenter = self.piece, self.reading.segmenter
        piece.closed_at, piece.end, piece.ends_sentence = self.heard, self._taken, ends_sentence
        # The translator learnt from sentences that end in a mark, so one is supplied.
        if (
            ends_sentence
            and not marked
            and self._bare
            and segmenter
            and segmenter.mark
            and piece.words
        ):
            piece.marked = False
            if segmenter.mark_is_word:
                piece.words.append(segmenter.mark)
                piece.heard.append(self.heard)
            elif piece.words[-1][-1].isalnum():
                piece.words[-1] += segmenter.mark
        self.piece, self.open = Chunk(), self.open[len(self.open) - len(self._held) :]
        self._capitalise = False
        if ends_sentence:
            self._sentence_start = self._taken
            self._bare = self._bare_before = not marked
        return piece
