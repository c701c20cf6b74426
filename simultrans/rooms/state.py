"""A room's state. Only `apply` changes it, from an event and nothing else, so a restart is a
replay."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from simultrans.rooms import events
from simultrans.rooms.events import Event
from simultrans.rooms.talk import Talk

BYTES_PER_SECOND = 32_000  # Audio is kept as 16-bit samples at 16 kHz.


@dataclass
class Senders:
    """What must be remembered to take the next message. A sender with no name is ""."""

    last_id: int = 0
    current: str = ""
    numbers: dict[str, int] = field(default_factory=dict)  # Of each one's last message.
    rates: dict[str, int] = field(default_factory=dict)  # Of their audio. At 0 it is ignored.
    began: float | None = None  # The current stretch of audio,
    position: int = 0  # and its samples so far.
    stop: str = "pause"  # What was last asked for, if nothing has been said since.


class Load(NamedTuple):
    """A running total over the inbox's items."""

    words: int = 0
    bytes: int = 0  # Of audio.

    def plus(self, item: events.Item) -> "Load":
        words = 0 if item.kind == "samples" else max(len(item.text.split()), 1)
        return Load(self.words + words, self.bytes + len(item.samples))


class RoomState:
    def __init__(self, id: str, opened: events.Opened) -> None:
        self.ids = [id]  # The last is in its links, and the first names its files.
        self.opened = opened
        self.name = opened.name
        self.closed: float | None = None
        self.salt = ""  # Of the speaker's key.
        self.lag: float | None = None
        self.terms = events.TermsChanged({}, replaces=False)  # The sum of its changes.
        self.outputs: dict[str, events.Output] = {}
        self.senders = Senders()
        self.inbox: deque[events.Item] = deque()
        self.load = Load()  # Of all items so far,
        self.load_done = Load()  # of those that have left the inbox,
        self.loads: dict[int, Load] = {}  # and up to each that is in it, by id.
        self.checkpoint = events.Checkpoint(0, {"ahead": None})
        self.talks: dict[int, Talk] = {}

    @property
    def id(self) -> str:
        return self.ids[-1]

    @property
    def current(self) -> Talk:
        return next(reversed(self.talks.values()))


def apply(state: RoomState, event: Event) -> None:
    match event:
        case events.TalkBegan():
            state.talks[event.talk] = Talk(event, state.opened)
        case events.TalkDeleted():
            del state.talks[event.talk]
        case events.TalkEvent():
            state.talks[event.talk].apply(event)
        case events.Item():
            state.inbox.append(event)
            state.loads[event.id] = state.load = state.load.plus(event)
        case events.SendersChanged():
            state.senders = Senders(**event.fields)
        case events.Checkpoint():
            state.checkpoint = event
            while state.inbox and state.inbox[0].id <= event.done:
                state.load_done = state.loads.pop(state.inbox.popleft().id)
        case events.Output():
            state.outputs[event.service] = event
        case events.TermsChanged():
            state.terms = changed_terms(state.terms, event)
        case events.Renamed():
            state.name = event.name
        case events.LagSet():
            state.lag = event.words
        case events.KeyRenewed():
            state.salt = event.salt
        case events.LinkRenewed():
            state.ids.append(event.id)
        case events.Closed():
            state.closed = event.time


def changed_terms(old: events.TermsChanged, new: events.TermsChanged) -> events.TermsChanged:
    if new.replaces:
        return new
    tags = old.terms | new.terms
    terms = {tag: old.terms.get(tag, {}) | new.terms.get(tag, {}) for tag in tags}
    return replace(old, terms=terms)


def admit(state: RoomState, event: Event) -> list[Event]:
    """What is recorded of an event. Work that was under way when a line was struck, or a talk
    deleted, must not bring its words back."""
    if isinstance(event, events.Checkpoint) and state.current.struck:
        return [_without_words(event)]
    if not isinstance(event, events.TalkEvent) or isinstance(event, events.TalkBegan):
        return [event]
    if (talk := state.talks.get(event.talk)) is None:
        return []
    if isinstance(event, events.Reached) and event.at_line in talk.struck:
        return [replace(event, written=[])]
    if not isinstance(event, events.LineEvent):
        return [event]
    if event.line in talk.struck and not isinstance(event, events.Unstruck):
        blanked = event.blanked()
        return [blanked] if blanked else []
    admitted: list[Event] = [event]
    if talk.exported and not isinstance(event, events.Cleaned):
        admitted.append(events.Exported(talk.number, False))
    if isinstance(event, events.Struck):
        at_it = [each for each in talk.reached.values() if each.at_line == event.line]
        admitted += [replace(each, written=[]) for each in at_it]
        if talk is state.current:
            admitted.append(_without_words(state.checkpoint))
    return admitted


def _without_words(checkpoint: events.Checkpoint) -> events.Checkpoint:
    """A checkpoint repeats the last settled words. Without them, a restart hears less context."""
    fields: dict[str, Any] = dict(checkpoint.fields)
    if "from" in (speech := fields.get("speech", {})):
        unsettled = int(speech["from"] * BYTES_PER_SECOND / 2)
        fields["speech"] = {"start": max(speech["start"], unsettled)}
    if utterance := fields.get("source", {}).get("utterance"):
        settled = utterance["settled"]
        guess = [""] * settled + list(utterance["guess"][settled:])
        fields["source"] = fields["source"] | {"utterance": utterance | {"guess": guess}}
    return replace(checkpoint, fields=fields)
