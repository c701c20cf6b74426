"""A stream's time, from its input's stamps alone."""

from dataclasses import dataclass


@dataclass
class Clock:
    now: float = 0.0
    spoken: float | None = None  # When the last new word ended.
    went_back: bool = False

    def silence_before(self, time: float, silence: float) -> float | None:
        """When a silence ended the sentence, if one has by `time`. Each is told once."""
        if self.spoken is None or not 0 < silence <= time - self.spoken:
            return None
        ended = self.spoken + silence
        self.spoken = None
        return ended

    def advance(self, time: float) -> None:
        """One stamp that goes backwards is a slip. A second shows that the clock was reset, or
        that the slip was the late one before them."""
        back = time < self.now
        if not back or self.went_back:
            self.now = time
            back = False
        self.went_back = back
