"""The incremental translator interface.

A request says everything that its answer depends on, so a translator holds caches but no sessions:
it can be restarted, or shared by any number of envs, and no unread word can reach it.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol, get_args

from simultrans.errors import UserError
from simultrans.nmt.chat import Background
from simultrans.nmt.codec import END as END
from simultrans.nmt.codec import SENTENCE_MARKS, Alphabet
from simultrans.nmt.model import CLOSED, ModelInfo

SERVER_TIMEOUT = 120.0  # Seconds that a translator in another process may take to answer.

RunPrecision = Literal["auto", "float32", "int8", "bfloat16", "float16"]
PRECISIONS = get_args(RunPrecision)


class Unavailable(UserError):
    """The translator is away. The same request can be made again."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Detail(IntEnum):
    WORDS = 0
    SCALARS = 1
    ALIGNMENT = 2  # And the scalars.
    VECTORS = 3  # And the scalars.


class Readout(IntEnum):
    """What a decoder step is to yield."""

    TOKENS = 0  # The likeliest.
    DESCRIPTION = 1  # Also probabilities and attention.
    STATES = 2  # And the model's states.
    TOP_TOKENS = 3  # Also the next likeliest tokens.


class Request(NamedTuple):
    """Asks for the next words. Before the source has ended there is always at least one."""

    source: tuple[str, ...]
    target: tuple[int, ...] = ()  # The tokens written so far.
    reads: tuple[int, ...] = ()  # For each of them, the length of `source` when it was written.
    limit: int = 1
    floor: float = 0.0  # Stop at a word, other than the first, less probable than this.
    detail: Detail = Detail.WORDS
    said: tuple[str, ...] | None = None  # The units written. Given them, loops are avoided.
    draft: tuple[int, ...] = ()  # Tokens that may follow. Their steps come from the same pass.
    proposal: tuple[int, ...] = ()  # Given a word's tokens, it asks for their `support` instead.
    pause: int = 0  # If not 0, stop after so many words wherever another request could go on.
    unsure_end: bool = False  # The source's last mark may yet be taken back, so none is written.
    background: Background | None = None
    ending: str = ""  # Of an open source, if not the translator's own.

    @property
    def readout(self) -> Readout:
        if self.proposal:
            return Readout.TOP_TOKENS
        if self.detail == Detail.VECTORS:
            return Readout.STATES
        return Readout.DESCRIPTION if self.detail or self.floor else Readout.TOKENS


def ending_for(request: Request, own: str) -> str:
    """A source that has ended, or whose last mark says that it may have, is closed."""
    last = request.source[-1]
    return CLOSED if last == END or last[-1] in SENTENCE_MARKS else request.ending or own


class Candidate(NamedTuple):
    """A word. In a language without spaces, the characters that one token completes."""

    text: str  # Its units of delay, with a space between each two.
    tokens: tuple[int, ...]
    probability: float  # 1 unless the request had a `detail` or a `floor`.
    loops: bool = False  # It cannot be written: it repeats what was said, or there is no word.


class Scalars(NamedTuple):
    """What the translator thinks of its candidate, the first word of an answer."""

    word_probability: float
    probability: float  # This and the following describe the word's first token.
    margin: float
    entropy: float
    end_probability: float
    last_word_attention: float
    previous_word_attention: float
    other_attention: float  # On the prompt and the source's end token.
    attention_distance: float  # From the last token read.
    next_probability: float  # This and the following describe the token after the word.
    next_end_probability: float
    next_last_word_attention: float


class Answer(NamedTuple):
    words: list[Candidate]
    scalars: Scalars | None = None
    # float16: encoder context, decoder context, last word's embedding, candidate's embedding.
    vectors: bytes = b""
    # For each decoder layer, how many words before the last one read it attends to most.
    alignment: tuple[int, ...] = ()
    # Of a proposal: the product, over its tokens and its end, of p(that) / p(the likeliest).
    support: float = 0.0
    more: bool = False  # It stopped only because it was asked to pause.

    @property
    def units(self) -> list[str]:
        return " ".join([word.text for word in self.words]).split()


class Translator(Protocol):
    info: ModelInfo

    @property
    def alphabet(self) -> Alphabet: ...

    def answer(self, requests: Sequence[Request]) -> list[Answer]: ...


class PlacedTranslator(Translator, Protocol):
    """One that can say how it runs."""

    @property
    def precision(self) -> str: ...
    @property
    def pretrained(self) -> bool: ...
