"""Accepting a speaker's messages: each is checked, numbered and put in the inbox, and no more."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.live.inputs import Input, check_input
from simultrans.web.inbox import Inbox, Item
from simultrans.web.room import Room

if TYPE_CHECKING:
    from simultrans.speech.audio import Resampler

_GRACE_SECONDS = 30  # For which a sentence stays open while its named sender is cut off.
_ENDING = "This room is ending, and takes no more. Open a new one."


class Intake:
    def __init__(self, room: Room, inbox: Inbox, unit: Unit, silence: float, hears: bool) -> None:
        self._room = room
        self._inbox = inbox
        self._speakers = inbox.speakers
        self._unit = unit
        self._silence = silence
        self._hears = hears
        self._resampler: Resampler | None = None
        self._connection: asyncio.Event | None = None  # Set when another replaces it.
        # By the monotonic clock: when to tell the time, and when to stop waiting for the sender.
        self._silent_at: float | None = time.monotonic() + silence
        self._gone_at: float | None = time.monotonic()
        if inbox.speakers.current:
            self._gone_at += _GRACE_SECONDS

    def connect(self, sender: str) -> asyncio.Event:
        """The last connection may be dead, and must not lock the speaker out."""
        if self._connection:
            self._connection.set()
        if not sender or sender != self._speakers.current:
            self._interrupt()
        self._speakers.turn_to(sender)
        if not sender:
            self._speakers.numbers[""] = self._inbox.saved[""] = 0
        self._connection = asyncio.Event()
        self._gone_at = None
        return self._connection

    def disconnect(self, connection: asyncio.Event, on_purpose: bool) -> None:
        if connection is self._connection:
            waits = bool(self._speakers.current) and not on_purpose
            self._connection = None
            self._gone_at = time.monotonic() + (_GRACE_SECONDS if waits else 0)
            self.tick()

    def tick(self) -> None:
        now = time.monotonic()
        if self._gone_at is not None and self._gone_at <= now:
            self._gone_at = None
            self._interrupt()
        if self._silent_at is not None and self._silent_at < now:
            self._silent_at = None
            if self._silence and not self._speakers.stop and self._speakers.began is None:
                self._add(Item("text", self._room.now()))
                self._inbox.save()

    def accept(self, number: int, obey: Callable[[], None]) -> None:
        """Carry out the current sender's message, unless it has come before."""
        if number > self._speakers.numbers[self._speakers.current]:
            self._speakers.numbers[self._speakers.current] = number
            try:
                obey()
            finally:
                self._inbox.save()

    def text(self, text: str, end: bool, final: bool | None) -> None:
        if self._speakers.current in self._speakers.rates:
            raise UserError("Audio is being sent. Pause it before you send text.")
        check_input(Input(text), self._unit)
        self._speak(Item("text", self._room.now(), text, end, final))
        self._silent_at = time.monotonic() + self._silence

    def audio(self, rate: int) -> None:
        if not self._hears:
            raise UserError("This server takes no audio. Start it with --asr openai/whisper-base.")
        self.stop("pause")
        self._speakers.rates[self._speakers.current] = rate
        self._speak(Item("text", self._room.now()))

    @property
    def rate(self) -> int | None:
        return self._speakers.rates.get(self._speakers.current) if self._hears else None

    def samples(self, samples: bytes) -> None:
        if self.rate is None:
            raise UserError('Send {"type": "audio", "rate": 16000} before any samples.')
        if len(samples) % 2:
            raise UserError("Audio must be whole 16-bit samples, and this has an odd byte.")
        if not samples:
            return
        from simultrans.speech.audio import Resampler

        speakers = self._speakers
        self._resampler = self._resampler or Resampler()
        kept = (self._resampler.pcm(samples, self.rate) * 32767).round().astype("<i2")
        if speakers.began is None:
            speakers.began = self._room.now()
            speakers.position = 0
        self._speak(
            Item("samples", speakers.began, position=speakers.position, samples=kept.tobytes())
        )
        speakers.position += len(kept)

    def turn(self, kind: Literal["language", "talk"], text: str) -> None:
        """What came before it is finished first. Audio may simply go on."""
        if self._speakers.stop == "end":
            raise UserError(_ENDING)
        self._add(Item("pause"))
        self._add(Item(kind, text=text))
        self._speakers.began = self._resampler = self._silent_at = None

    def stop(self, kind: str) -> None:
        """A pause, or the end of the talk."""
        self._speakers.rates.pop(self._speakers.current, None)
        self._stop(kind)

    def _interrupt(self) -> None:
        """A sender with a name may come back, and go on with its audio."""
        self._speakers.rates.pop("", None)
        if not self._speakers.stop:
            self._stop("pause")
            self._inbox.save()

    def _stop(self, kind: str) -> None:
        if self._speakers.stop not in (kind, "end"):
            self._add(Item("end" if kind == "end" else "pause"))
            self._speakers.stop = kind
            self._speakers.began = None
            self._resampler = None

    def _speak(self, item: Item) -> None:
        if self._speakers.stop == "end":
            raise UserError(_ENDING)
        self._speakers.stop = ""
        self._room.set_state("live")
        self._add(item)

    def _add(self, item: Item) -> None:
        self._inbox.add(item._replace(received=time.monotonic()))
