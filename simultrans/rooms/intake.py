"""Accepting a speaker's messages: each is checked, numbered and put in the inbox, and no more."""

import asyncio
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from simultrans.data.languages import closest_language
from simultrans.errors import UserError
from simultrans.live.inputs import Input, check_input
from simultrans.rooms.events import Event, Item, LagSet, SendersChanged
from simultrans.rooms.models import Models
from simultrans.rooms.room import Room
from simultrans.rooms.state import RoomState

if TYPE_CHECKING:
    from simultrans.speech.audio import Resampler

_GRACE_SECONDS = 30  # For which a sentence stays open while its named sender is cut off.
_KEPT_SENDERS = 16
_ENDING = "This room is ending, and takes no more. Open a new one."


class Intake:
    """The methods that carry out a message may be called only from within `do` or `accept`."""

    def __init__(self, room: Room, models: Models) -> None:
        self._room = room
        self._models = models
        self._senders = room.state.senders  # A copy, while a command works on it.
        self._new: list[Event] = []
        self._resampler: Resampler | None = None
        self.connection: asyncio.Event | None = None  # Set when another replaces it.
        # By the monotonic clock: when to tell the time, and when to stop waiting for the sender.
        self._silent_at: float | None = time.monotonic() + models.silence
        self._gone_at: float | None = time.monotonic()
        if self._senders.current:
            self._gone_at += _GRACE_SECONDS

    def do(self, action: Callable[[], None]) -> asyncio.Future[None]:
        def command(state: RoomState) -> list[Event]:
            self._senders = deepcopy(state.senders)
            self._new = []
            action()
            if self._senders != state.senders:
                self._new.append(SendersChanged(vars(self._senders)))
            return self._new

        return self._room.do(command)

    async def accept(self, number: int, obey: Callable[[], None]) -> None:
        """Carry out the current sender's message, unless it has come before. One that is refused
        is counted too."""
        refusals = []

        def once() -> None:
            senders = self._senders
            if number > senders.numbers[senders.current]:
                senders.numbers[senders.current] = number
                try:
                    obey()
                except UserError as error:
                    refusals.append(error)

        await self.do(once)
        if refusals:
            raise refusals[0]

    def is_taken(self, sender: str) -> bool:
        """Whether someone else is connected."""
        return self.connection is not None and self._room.state.senders.current != sender

    async def connect(self, sender: str) -> asyncio.Event:
        """The last connection may be dead, and must not lock the speaker out."""
        if self.connection:
            self.connection.set()
        self.connection = connection = asyncio.Event()
        self._gone_at = None

        def turn_to() -> None:
            senders = self._senders
            if not sender or sender != senders.current:
                self._interrupt()
            senders.current = sender
            last = senders.numbers.pop(sender, 0)
            senders.numbers[sender] = last if sender else 0
            self._room.saved.pop("", None)
            for old in list(senders.numbers)[:-_KEPT_SENDERS]:
                del senders.numbers[old]
                senders.rates.pop(old, None)

        await self.do(turn_to)
        return connection

    def disconnect(self, connection: asyncio.Event, on_purpose: bool) -> None:
        if connection is self.connection:
            self.connection = None
            self._gone_at = time.monotonic()
            if self._room.state.senders.current and not on_purpose:
                self._gone_at += _GRACE_SECONDS

    async def tick(self) -> None:
        now = time.monotonic()
        if self._gone_at is not None and self._gone_at <= now:
            self._gone_at = None
            await self.do(self._interrupt)
        if self._silent_at is not None and self._silent_at < now:
            self._silent_at = None
            await self.do(self._tell_time)

    def _tell_time(self) -> None:
        speaking = not self._senders.stop and self._senders.began is None
        if self._models.silence and speaking and self._room.state.current.started:
            self._add(Item("text", self._now()))

    def _now(self) -> float:
        return max(time.time() - self._room.state.opened.clock, 0)

    def text(self, text: str, end: bool, final: bool | None) -> None:
        if self._senders.rates.get(self._senders.current):
            raise UserError("Audio is being sent. Pause it before you send text.")
        check_input(Input(text), self._models.unit(self._models.sources[0]))
        self._speak(Item("text", self._now(), text, end, final))
        self._silent_at = time.monotonic() + self._models.silence

    def audio(self, rate: int, resume: bool) -> None:
        """If it is to `resume`, the talk's clock has stood still since the last audio."""
        if not self._models.hears:
            raise UserError("This server takes no audio. Start it with --asr openai/whisper-base.")
        self.stop("pause")
        self._speak(Item("resume" if resume else "text", self._now()))
        self._silent_at = None
        self._senders.rates[self._senders.current] = rate

    def samples(self, samples: bytes) -> None:
        senders = self._senders
        rate = senders.rates.get(senders.current) if self._models.hears else None
        if rate is None:
            raise UserError('Send {"type": "audio", "rate": 16000} before any samples.')
        if len(samples) % 2:
            raise UserError("Audio must be whole 16-bit samples, and this has an odd byte.")
        if not (samples and rate):
            return
        from simultrans.speech.audio import Resampler

        self._resampler = self._resampler or Resampler()
        kept = (self._resampler.pcm(samples, rate) * 32767).round().astype("<i2")
        if senders.began is None:
            senders.began = self._now()
            senders.position = 0
        self._speak(
            Item("samples", senders.began, position=senders.position, samples=kept.tobytes())
        )
        senders.position += len(kept)

    def lag(self, words: float) -> None:
        if self._models.lag is None:
            raise UserError("This server's policy takes no lag. Start it with --policy auto.")
        self._new.append(LagSet(words))

    def language(self, label: str | None) -> None:
        sources = self._models.sources
        found = closest_language(label, sources) if label else ""
        if found is None:
            raise UserError(f"This room's speakers may speak only: {', '.join(sources)}.")
        self.turn("language", found)

    def turn(self, kind: Literal["language", "talk", "end_talk"], text: str = "") -> None:
        """What came before it is finished first. Audio may simply go on, unless the talk ends."""
        senders = self._senders
        if senders.stop == "end":
            raise UserError(_ENDING)
        self._add(Item("pause"))
        self._add(Item(kind, text=text))
        senders.began = self._resampler = self._silent_at = None
        if kind == "end_talk":
            senders.stop = "pause"
            senders.rates = dict.fromkeys(senders.rates, 0)

    def stop(self, kind: str) -> None:
        """A pause, or the end of the room."""
        self._senders.rates.pop(self._senders.current, None)
        self._stop(kind)

    def _interrupt(self) -> None:
        """A sender with a name may come back, and go on with its audio."""
        self._senders.rates.pop("", None)
        self._stop("pause")

    def _stop(self, kind: str) -> None:
        if self._senders.stop not in (kind, "end"):
            self._add(Item("end" if kind == "end" else "pause"))
            self._senders.stop = kind
            self._senders.began = None
            self._resampler = None

    def _speak(self, item: Item) -> None:
        if self._senders.stop == "end":
            raise UserError(_ENDING)
        self._senders.stop = ""
        self._add(item)

    def _add(self, item: Item) -> None:
        self._senders.last_id += 1
        self._new.append(replace(item, id=self._senders.last_id, received=time.monotonic()))
