"""All that can happen in a room. Its state is what these events add up to, in order."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

Timed = list[tuple[str, float]]  # Words, each with the space before it and its time.
Terms = dict[str, dict[str, str]]  # By language: the first spoken language's terms, translated.


@dataclass(frozen=True)
class Event:
    @property
    def slot(self) -> str | None:
        """A later event with the same slot makes this one needless, so it is not kept."""
        return None


@dataclass(frozen=True)
class Setting(Event):
    @property
    def slot(self) -> str:
        return type(self).__name__


@dataclass(frozen=True)
class Opened(Event):
    name: str
    time: float
    clock: float  # The system's time at which the room's own is 0.
    sources: list[str]
    targets: list[str]
    gaps: dict[str, str]  # By language, what stands between two words.


@dataclass(frozen=True)
class Renamed(Setting):
    name: str


@dataclass(frozen=True)
class LagSet(Setting):
    words: float


@dataclass(frozen=True)
class KeyRenewed(Setting):
    salt: str


@dataclass(frozen=True)
class LinkRenewed(Event):
    id: str


@dataclass(frozen=True)
class Closed(Event):
    time: float


@dataclass(frozen=True)
class TermsChanged(Event):
    """None removes a term. If it `replaces` them, the terms from the server's files go too."""

    terms: dict[str, dict[str, str | None]]
    replaces: bool

    @property
    def slot(self) -> str | None:
        return "terms" if self.replaces else None


@dataclass(frozen=True)
class Output(Event):
    """Where captions are sent, and how far that has come. With no `url`, it has been stopped."""

    service: str
    url: str
    language: str
    talk: int
    after: int  # The words of that talk that have been dealt with.
    until: int = 0  # If it is further, where the phrase that is being sent ends.
    sequence: int = 0
    sent: int = 0
    skipped: int = 0

    @property
    def slot(self) -> str:
        return f"output {self.service}"


@dataclass(frozen=True)
class Item(Event):
    """Something that a speaker has sent, and that waits in the inbox for the source transcript."""

    kind: Literal["text", "samples", "pause", "resume", "end", "language", "talk", "end_talk"]
    time: float = 0.0  # In the room. For samples, that at which their stretch of audio began.
    text: str = ""
    end: bool = False
    final: bool | None = None
    position: int = 0  # The samples of the stretch before these.
    id: int = 0
    samples: bytes = b""
    received: float = 0.0  # By the monotonic clock. It is not stored.


@dataclass(frozen=True)
class SendersChanged(Setting):
    fields: dict[str, Any]  # Of `Senders`.


@dataclass(frozen=True)
class Checkpoint(Setting):
    """What the source transcript goes on from. It needs no item up to the id `done`."""

    done: int
    fields: dict[str, Any]


@dataclass(frozen=True)
class TalkEvent(Event):
    talk: int


@dataclass(frozen=True)
class TalkBegan(TalkEvent):
    time: float


@dataclass(frozen=True)
class TalkStarted(TalkEvent):
    """Its first sound or text has come."""

    time: float


@dataclass(frozen=True)
class Described(TalkEvent):
    title: str
    context: str | None

    @property
    def slot(self) -> str:
        return f"about {self.talk}"


@dataclass(frozen=True)
class TalkEnded(TalkEvent):
    words: int
    lines: int
    terms: Terms | None  # As they stood, for the clean version. None stands for the server's.


@dataclass(frozen=True)
class TalkDeleted(TalkEvent):
    pass


@dataclass(frozen=True)
class Exported(TalkEvent):
    """Whether the files of its transcripts are there, and say what the state does."""

    done: bool

    @property
    def slot(self) -> str:
        return f"exported {self.talk}"


@dataclass(frozen=True)
class Reached(TalkEvent):
    """How far a translation has come, as a `Position`, and the fingerprint of its model."""

    language: str
    at_line: int
    start: int = 0
    written: list[Any] = field(default_factory=list)
    model: str = ""

    @property
    def slot(self) -> str:
        return f"reached {self.talk} {self.language}"


@dataclass(frozen=True)
class LineEvent(TalkEvent):
    line: int

    def blanked(self) -> "LineEvent | None":
        """What is kept of it for a line that is struck."""
        return None


@dataclass(frozen=True)
class Said(LineEvent):
    """More words of a line, in the source transcript or in a translation."""

    language: str
    words: Timed
    source: str = ""  # For a translation, the line's source so far.
    spoken: str = ""  # For the source transcript, its language if the room has several.

    def blanked(self) -> "Said":
        """The words keep their places, by which listeners count."""
        return replace(self, words=[("", time) for _, time in self.words], source="")


@dataclass(frozen=True)
class LineEnded(LineEvent):
    bare: bool
    marked: bool

    def blanked(self) -> "LineEnded":
        return self


@dataclass(frozen=True)
class Corrected(LineEvent):
    text: str


@dataclass(frozen=True)
class Rewritten(LineEvent):
    """The whole line in one translation, in place of the words that were said."""

    language: str
    text: str


@dataclass(frozen=True)
class Cleaned(LineEvent):
    """The line in a clean version."""

    language: str
    text: str


@dataclass(frozen=True)
class Struck(LineEvent):
    def blanked(self) -> "Struck":
        return self


@dataclass(frozen=True)
class Unstruck(LineEvent):
    lines: dict[str, dict[str, Any]]  # By language, the fields of a `Line`.


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    found = {base.__name__: base}
    for kind in base.__subclasses__():
        found |= _kinds(kind)
    return found


KINDS = _kinds(Event)  # By the name under which each is stored.
