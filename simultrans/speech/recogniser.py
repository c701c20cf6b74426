"""What the transcriber asks of a speech recogniser."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class HeardWord(NamedTuple):
    text: str  # With the space before it, if it has one.
    time: float  # Seconds into the audio.
    probability: float = 1.0


class Question(NamedTuple):
    """Asks for the words of a window that follow those already known."""

    language: str
    until: float  # Seconds into the window. A word that runs past this is left out.
    known: str = ""  # The window's first words.
    earlier: str = ""  # What was said before the window.
    context: str = ""  # What the talk is about. It may change a word's spelling, and adds none.
    expected: str = ""  # What probably follows. It saves time, and changes no answer.


class Window(Protocol):
    """A few seconds of audio, encoded."""

    def languages(self) -> dict[str, float]:
        """The probability of each. Empty if the recogniser knows only one."""

    def transcribe(self, question: Question) -> Sequence[HeardWord]: ...


class Recogniser(Protocol):
    """It holds no state, so any number of speakers and threads may share it."""

    def language(self, label: str) -> str:
        """Its own code for a language. Raises UserError if it does not know it."""

    def encode(self, audio: np.ndarray, earlier: Any = None, again: float = 0) -> Window:
        """Mono samples at 16 kHz. Given an `earlier` window of their start, it may reuse all of
        that but the last `again` seconds."""
