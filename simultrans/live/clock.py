"""A stream's time, from its input's stamps alone."""


class Clock:
    def __init__(self, silence: float) -> None:
        self.silence = silence
        self.now = 0.0
        self._spoken: float | None = None  # When the last new word ended.
        self._went_back = False

    def silence_before(self, time: float) -> float | None:
        """When a silence ended the sentence, if one has by `time`. Each is told once."""
        if self._spoken is None or not 0 < self.silence <= time - self._spoken:
            return None
        ended, self._spoken = self._spoken + self.silence, None
        return ended

    def advance(self, time: float) -> None:
        """One stamp that goes backwards is a slip. A second shows that the clock was reset, or
        that the slip was the late one before them."""
        back = time < self.now
        if not back or self._went_back:
            self.now, back = time, False
        self._went_back = back

    def speak(self) -> None:
        self._spoken = self.now
