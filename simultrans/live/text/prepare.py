"""A source sentence becomes chunks for one translator: normalised, with placeholders, and cut
into clauses if it is long.

A word is held back only while the next one could change it: within a term or a spoken number, or
at the start of a sentence in capitals. So a file is prepared just as the same words are live.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simultrans.data import units
from simultrans.live.revisions import covered
from simultrans.live.segmentation.clauses import is_cut
from simultrans.live.segmentation.sentences import Segmenter, Sentence
from simultrans.live.text import normalise, placeholders
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.placeholders import CODE, Placeholder, Span
from simultrans.live.text.words import edges
from simultrans.nmt.chat import Background
from simultrans.nmt.codec import SENTENCE_MARKS, Alphabet
from simultrans.nmt.model import ModelInfo


@dataclass(frozen=True)
class Preparation:
    """What a translator needs done to its source."""

    info: ModelInfo
    alphabet: Alphabet
    head_start: float = 0.0  # The policy's.
    glossary: Glossary | None = None
    verbatim: bool = False
    style: Segmenter | None = None  # Says how a bare sentence starts and ends in writing.
    about: str = ""  # The talk's context.

    def background(
        self, chunk: "Chunk", history: Sequence[tuple[str, str]] = ()
    ) -> Background | None:
        found = Background(self.about, tuple(history), tuple(chunk.terms.items()))
        return found if self.info.takes_background and any(found) else None


@dataclass
class Chunk:
    """What the translator takes as one sentence."""

    start: int = 0  # The words of the sentence that came before it.
    words: list[str] = field(default_factory=list)
    heard: list[int] = field(default_factory=list)  # The words that had arrived, at each of these.
    placeholders: list[Placeholder] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)  # For a model that is told them instead.
    closed_at: int | None = None  # And when its end was known.
    marked: bool = True  # Or it is bare, and was given its mark here.


class Preparer:
    def __init__(self, preparation: Preparation) -> None:
        self.preparation = preparation
        self._unit = preparation.info.source_unit
        self._language = preparation.info.languages[0]
        self.heard = 0
        self.start_at(0)

    def start_at(self, start: int, words: Sequence[str] = ()) -> None:
        """Open a chunk after so many of a sentence's `words`."""
        self.chunk = Chunk(start)
        self._taken = tuple(words[:start])

    def take(self, sentence: Sentence) -> list[Chunk]:
        """Given the sentence as it now stands, returns the chunks that have closed."""
        words = sentence.words[: sentence.ready]
        closed = []
        self.heard = max(self.heard if self._taken else 0, sentence.heard)
        if words[: len(self._taken)] != self._taken:  # It has been revised.
            self.start_at(covered(self._taken[: self.chunk.start], words)[0], words)
        while (at := len(self._taken)) < len(words) and (count := self._next(sentence, at)):
            self._taken = words[: at + count]
            last = sentence.ended and at + count == len(words)
            head_start = self.preparation.head_start
            size = len(self.chunk.words)
            if not last and is_cut(self._taken[-1], size, self._unit, head_start):
                closed.append(self._close(at + count, words))
        if sentence.ended:
            if sentence.bare and not sentence.marked:
                self._supply_mark()
            closed.append(self._close(0, ()))
        return closed

    def _close(self, start: int, words: Sequence[str]) -> Chunk:
        chunk = self.chunk
        chunk.closed_at = self.heard
        self.start_at(start, words)
        return chunk

    def _next(self, sentence: Sentence, at: int) -> int:
        """Add the word at this place. Returns how many words that took: 0 if more must come."""
        settings = self.preparation
        words = sentence.words[: sentence.ready]
        rewrites = not settings.verbatim
        shouted = False
        if rewrites and self._unit == "word" and "".join(words[: at + 1]).isupper():
            run = next((i for i, w in enumerate(words) if w != w.upper()), len(words))
            whole = sentence.ended and run == len(words)
            found = normalise.is_shouted(words[:run], self._language, whole)
            if found is None and run == len(words):
                return 0
            shouted = bool(found)
        count = 1
        word = words[at]
        span = None
        if settings.glossary:
            match = settings.glossary.match(words[at:], sentence.ended, shouted or sentence.bare)
            if match is None:
                return 0
            count = match.length or 1
            span = match.span
            if span and settings.info.takes_background:
                text = units.join(words[at : at + count], self._unit)
                self.chunk.terms[text[len(span.before) : len(text) - len(span.after)]] = (
                    span.original
                )
                for word in words[at : at + count]:
                    self._add(word, None)
                return count
        span = span or placeholders.find_address(word) or placeholders.find_bracketed(word)
        if not span and rewrites:
            if normalise.is_hesitation(word, words[at - 1] if at else "", self._language, shouted):
                self._keep_final_mark(word)
                return 1
            caseless = sentence.bare and (shouted or "".join(words[: at + 1]).islower())
            if caseless and settings.alphabet.knows_digits:
                number = normalise.spoken_number(
                    words[at:], words[:at], self._language, sentence.ended
                )
                if number is None:
                    return 0
                count, word = number if number[0] else (1, word)
            if self._unit == "word" and (shouted or (caseless and settings.style)):
                word = normalise.usual_case(word, self._language, settings.alphabet.count_tokens)
            if not (self.chunk.words or self.chunk.start):
                word = self._as_first_word(word, sentence, shouted or at > 0)
        self._add(word, span)
        return count

    def _as_first_word(self, word: str, sentence: Sentence, lost_capital: bool) -> str:
        alphabet = self.preparation.alphabet
        style = self.preparation.style
        had_capital = lost_capital and sentence.words[0][:1].isupper()
        usual = alphabet.expects_capitals or (sentence.bare and style and style.capitalised)
        if self._unit == "word" and (usual or had_capital):
            return normalise.as_first_word(word, self._language, alphabet.lacks)
        return word

    def _keep_final_mark(self, hesitation: str) -> None:
        if self.chunk.words and (mark := edges(hesitation)[2]) in SENTENCE_MARKS:
            self._append(mark)

    def _add(self, word: str, span: Span | None) -> None:
        chunk = self.chunk
        lacks = self.preparation.alphabet.lacks
        if not span and self._unit == "word" and any(map(lacks, word)):
            span = placeholders.find_unspellable(word, lacks)
        done = ""
        while span:
            coded = sum(bool(CODE.fullmatch(each.text)) for each in chunk.placeholders)
            self._placeholder(code := placeholders.code(1 + coded), span.original, required=True)
            done += span.before + code
            word = done + span.after
            span = self._term_in(span.after)
        spelt = units.spell(word)
        if any(map(lacks, spelt)):
            text, original, symbols = placeholders.readable(spelt, lacks)
            if symbols:
                self._placeholder("", symbols.strip(), required=True)
            if original and self._unit == "word":
                self._placeholder(edges(text)[1], original, any(map(str.isdigit, text)))
            word = "".join(units.split_rest(text, self._unit)) if self._unit == "char" else text
        if not word.strip():
            return
        if chunk.words or any(map(str.isalnum, word)):
            self._append(word)
        else:  # Given a dash or a note alone, the translator would make up prose.
            self._placeholder("", units.spell(word).strip(), required=True)

    def _term_in(self, rest: str) -> Span | None:
        """A word may hold several, as "client/server" does."""
        glossary = self.preparation.glossary
        found = glossary.match([rest], True, False) if glossary and rest else None
        return found.span if found else None

    def _append(self, word: str) -> None:
        self.chunk.words.append(word)
        self.chunk.heard.append(self.heard)

    def _placeholder(self, text: str, original: str, required: bool) -> None:
        position = len(self.chunk.words)
        self.chunk.placeholders.append(Placeholder(text, original, position, self.heard, required))

    def _supply_mark(self) -> None:
        """The translator learnt from sentences that end in one."""
        chunk = self.chunk
        style = self.preparation.style
        if self.preparation.verbatim or not (style and style.mark and chunk.words):
            return
        chunk.marked = False
        if style.mark_is_word:
            self._append(style.mark)
        elif chunk.words[-1][-1].isalnum():
            chunk.words[-1] += style.mark
