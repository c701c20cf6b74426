"""The one WAIT/COMMIT state machine, driven alike by training, evaluation and translation."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from simultrans.data.units import CHARACTERS_PER_WORD
from simultrans.nmt.chat import Background
from simultrans.nmt.interface import END, Answer, Candidate, Detail, Request
from simultrans.nmt.model import ModelInfo
from simultrans.policies.stability import Stability

Pacing = Literal["read-write", "thesis"]

# A phrase is the candidate and the likely words after it.
PHRASE_WORDS = 4
PHRASE_FLOOR = 0.5


class Action(IntEnum):
    WAIT = 0
    COMMIT = 1
    COMMIT_PHRASE = 2
    # These two change how a recogniser's guess is read, until the next guess comes.
    DOUBT = 3  # Without its last word.
    END = 4  # With the mark that would end the sentence.


class Guess(NamedTuple):
    """A recogniser's words for the sentence so far."""

    words: tuple[str, ...]
    stability: Stability
    earlier: tuple[str, ...] = ()  # The guess before.
    reading: Action | None = None

    @property
    def source(self) -> tuple[str, ...]:
        if self.reading == Action.END:
            return (*self.words[:-1], self.words[-1] + self.stability.mark)
        return self.words[:-1] if self.reading == Action.DOUBT else self.words

    @property
    def readings(self) -> list[Action]:
        """Those that may still be chosen."""
        if self.reading:
            return []
        readings = []
        if self.stability.may_doubt and len(self.words) > 1:
            readings.append(Action.DOUBT)
        if self.stability.may_end and self.words[-1][-1].isalnum():
            readings.append(Action.END)
        return readings


class Refusal(NamedTuple):
    """A candidate that a WAIT turned down."""

    read: int
    candidate: str
    probability: float
    scores: Sequence[float]  # A learned policy's, for WAIT and for COMMIT.


def length_cap(words_read: int, stretch: int = 1) -> int:
    """The most candidates that may be written. It grows with what is read, to give nothing away."""
    return 2 * stretch * words_read + 10


def stretch_of(info: ModelInfo) -> int:
    """A word read takes more characters to write than it would take words."""
    return CHARACTERS_PER_WORD if (info.source_unit, info.target_unit) == ("word", "char") else 1


class Machine:
    """One sentence. Ask the translator `request()`, pass its answer to `receive()`, then `act()`.

    WAIT needs no answer. Once the source has ended, `receive()` writes the rest and it is `done`.
    A `live` source has more to come: `extend()` it, or `revise()` it.
    A `guarded` one has the translator steer clear of loops.
    """

    def __init__(
        self,
        source: Sequence[str],
        pacing: Pacing = "read-write",
        index: int = 0,
        live: bool = False,
        stretch: int = 1,
        guarded: bool = False,
    ) -> None:
        self.pacing = pacing
        self.index = index
        self._stretch = stretch
        self._guarded = guarded
        self.background: Background | None = None
        self.wanted_lag: float | None = None  # Overrules the policy's own, if that takes a lag.
        self._whole = tuple(source) if live else (*source, END)
        self.read = min(1, len(source))
        self.words: list[str] = []  # In units of delay, of which a candidate may hold several.
        self.candidates: list[Candidate] = []  # Those written.
        self.written = 0
        self.lags: list[int] = []  # At which each was written.
        self.delays: list[int] = []
        self.actions: list[Action] = []
        self.done = not source
        self.answer: Answer | None = None  # For the current state, once received.
        self.passed_over: Candidate | None = None  # The candidate that the last WAIT turned down.
        self.scores: Sequence[float] = ()  # A learned policy's, for the current state.
        self.refusals: list[Refusal] = []
        self.guess: Guess | None = None  # What the source was read from, if it is being heard.
        self._target: tuple[int, ...] = ()
        self._reads: tuple[int, ...] = ()

    @property
    def ended(self) -> bool:
        """The end of the source is known with its last word."""
        return self.read < len(self._whole) and self._whole[self.read] == END

    @property
    def deciding(self) -> bool:
        """False once the source has ended, and while a word is awaited that has not arrived."""
        return self.read <= len(self._whole) and not self.ended

    @property
    def has_work(self) -> bool:
        return not self.done and self.read <= len(self._whole)

    @property
    def full(self) -> bool:
        """Whether nothing more may be written until more is read, as after a source has shrunk."""
        return self.written >= length_cap(self.read, self._stretch)

    def extend(self, words: Sequence[str], ended: bool) -> None:
        """`words` are all of a live source so far."""
        self._whole = (*words, END) if ended else tuple(words)
        if ended:
            self.read = min(self.read, len(words))

    def revise(self, words: Sequence[str]) -> None:
        """Take `words` as those read, in place of the earlier ones. What is written stays."""
        self._whole = tuple(words)
        self.read = max(len(words), 1)
        self.answer = None
        self._reads = tuple(min(read, self.read) for read in self._reads)
        self.guess = None

    def hear(self, words: Sequence[str], stability: Stability) -> None:
        """`revise` it to a recogniser's guess."""
        self._read_as(Guess(tuple(words), stability, self.guess.words if self.guess else ()))

    def _read_as(self, guess: Guess) -> None:
        self.revise(guess.source)
        self.guess = guess

    def recall(self, written: Sequence[tuple[str, Sequence[int]]]) -> None:
        """Take up the candidates that another machine wrote, each a text and its tokens."""
        self._write([Candidate(text, tuple(tokens), 1.0) for text, tokens in written])

    @property
    def source(self) -> tuple[str, ...]:
        """The words read so far."""
        return self._whole[: self.read]

    @property
    def lag(self) -> int:
        return self.read - self.written

    @property
    def candidate(self) -> Candidate:
        assert self.answer is not None, "The translator has not been asked about this state."
        return self.answer.words[0]

    def confirms(self, translation: list[str]) -> bool:
        """Whether a `translation` of the sentence has the candidate next."""
        units = self.candidate.text.split()
        done = len(self.words)
        return translation[done : done + len(units)] == units

    def request(self, detail: Detail = Detail.WORDS, limit: int = 1, floor: float = 0.0) -> Request:
        if self.ended:
            return self.hindsight()
        room = length_cap(self.read, self._stretch) - self.written
        return Request(
            self.source,
            self._target,
            self._reads,
            min(limit, room),
            floor,
            detail,
            self._said,
            unsure_end=self.guess is not None and self.guess.reading == Action.END,
            background=self.background,
        )

    @property
    def _said(self) -> tuple[str, ...] | None:
        return tuple(self.words) if self._guarded else None

    def hindsight(self, limit: int | None = None) -> Request:
        """Asks for the rest, given the whole source. Until that has ended, this is look-ahead:
        rewards and the oracle may use it, observations and policies may not."""
        room = length_cap(len(self._whole) - 1, self._stretch) - self.written
        return Request(
            self._whole,
            self._target,
            self._reads,
            min(room, limit or room),
            said=self._said,
            background=self.background,
        )

    def verdict(self) -> Request:
        """Asks how far the whole source supports the candidate. This too is look-ahead."""
        return Request(
            self._whole,
            self._target,
            self._reads,
            proposal=self.candidate.tokens,
            background=self.background,
        )

    def receive(self, answer: Answer) -> None:
        if self.ended:
            self._write(answer.words)
            self.done = not answer.more
        else:
            self.answer = answer

    def act(self, action: Action) -> None:
        if self.ended:  # Only a one-word source gets here: there is nothing left to decide.
            return
        if self.guess and action in self.guess.readings:
            self.actions.append(action)
            self.passed_over = self.candidate
            self._read_as(self.guess._replace(reading=action))
            return
        # Only more source can end a loop.
        if action >= Action.DOUBT or (action != Action.WAIT and self.candidate.loops):
            action = Action.WAIT
        self.actions.append(action)
        if action == Action.WAIT:
            self.passed_over = word = self.answer.words[0] if self.answer else None
            if word:
                self.refusals.append(Refusal(self.read, word.text, word.probability, self.scores))
        else:
            assert self.answer is not None
            self._write(self.answer.words[: None if action == Action.COMMIT_PHRASE else 1])
            self.passed_over = None
        # At the cap a COMMIT reads too: the translation cannot end before the source does.
        if action == Action.WAIT or self.pacing == "thesis" or self.full:
            self.read += 1
        self.answer = None

    def _write(self, words: Sequence[Candidate]) -> None:
        for word in words:
            units = word.text.split()
            self.words += units
            self.delays += [self.read] * len(units)
            self.lags.append(self.lag)
            self.candidates.append(word)
            self.written += 1
            self._target += word.tokens
            self._reads += (self.read + self.ended,) * len(word.tokens)
