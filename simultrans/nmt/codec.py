"""Text to tokens and back. A codec knows the prompt and the language tags, and no weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.nmt.chat import Background, ChatPrompt

END = ""  # Follows the last word of a source that has ended.
PROMPT = "\0"  # Starts a first "word" that says how the rest are given. Users' words never hold it.
SENTENCE_MARKS = frozenset(".!?。！？")
CLAUSE_MARKS = frozenset(",;:")


class SourceTokens(NamedTuple):
    ids: tuple[int, ...]  # With the prompt.
    ends: tuple[int, ...]  # How many of them come before the words, and up to the end of each.
    turns: tuple[int, ...] = ()  # Places in a chat's prompt that later sentences' prompts share.


class Alphabet:
    """What a model can read. It holds no weights, and can be sent to a server's clients."""

    knows_digits = False  # Whether it has seen more numbers in digits than spelt out.
    expects_capitals = False  # Whether a sentence that starts in lower case is strange to it.

    def lacks(self, char: str) -> bool:
        return False

    def count_tokens(self, word: str) -> int:
        """The fewer, the better the model knows this spelling."""
        return 1


class Codec(ABC):
    alphabet = Alphabet()
    source_unit: Unit
    target_unit: Unit
    start: tuple[int, ...]  # What the decoder is given before the translation.
    end: int
    unwritable: Sequence[int]
    # The model's own rules for greedy decoding. Each maps token ids and scores to new scores.
    processors: Sequence[Callable[[Any, Any], Any]] = ()
    chat: ChatPrompt | None = None

    def __init__(self, pieces: Sequence[str], ends: Sequence[int], one_line: bool = False) -> None:
        """`pieces` are what each target token spells. With `one_line`, a newline is an end too."""
        self.pieces = pieces
        self.end = ends[0]
        self.opens = [self._opens(piece) for piece in pieces]
        self.blank = frozenset(token for token, piece in enumerate(pieces) if piece.isspace())
        breaks = [token for token, piece in enumerate(pieces) if one_line and "\n" in piece]
        self.end_tokens = frozenset(ends)
        # These end the translation. The last ones add to it as they do, like ".\n".
        self.stops = self.end_tokens | frozenset(breaks)
        self.last_pieces = frozenset(t for t in breaks if pieces[t].partition("\n")[0].strip())
        self.source = lru_cache(1 << 14)(self._encode_source)
        self.spell = lru_cache(1 << 15)(self._spell)

    @abstractmethod
    def _encode_source(self, words: tuple[str, ...]) -> SourceTokens:
        """`words` are those read so far, followed by END if that is all."""

    @abstractmethod
    def _spell(self, tokens: tuple[int, ...]) -> str:
        """The units that the tokens spell, with a space between each two."""

    @abstractmethod
    def labels(self, translation: str) -> list[int]:
        """The tokens that the model would write for it, with the end token."""

    def prompted(
        self,
        words: tuple[str, ...],
        background: Background | None,
        ending: str,
        tokens: tuple[int, ...] = (),
    ) -> tuple[str, ...]:
        """As `source` takes them, for this ending. A learnt one has `tokens`."""
        return words

    def sentence(self, text: str) -> tuple[int, ...]:
        """The tokens of a whole source sentence."""
        return self.source((*units.split(text, self.source_unit), END)).ids

    def _opens(self, piece: str) -> bool:
        return piece[:1].isspace()

    def is_boundary(self, word: tuple[int, ...], following: int) -> bool:
        """Whether `word` is whole, given the token that follows it."""
        return self.opens[following]

    def has_text(self, tokens: Sequence[int]) -> bool:
        return not self.blank.issuperset(tokens) if self.blank else bool(tokens)

    def decode(self, tokens: Sequence[int]) -> str:
        words: list[tuple[int, ...]] = []
        for token in tokens:
            if not words or (self.is_boundary(words[-1], token) and self.spell(words[-1])):
                words.append(())
            words[-1] += (token,)
        return units.join(" ".join(map(self.spell, words)).split(), self.target_unit)
