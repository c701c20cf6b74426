"""What a recogniser says of a sentence's last words, besides their text."""

from typing import NamedTuple

from simultrans.nmt.codec import SENTENCE_MARKS

_SURE = 0.8  # A word this probable is never left out.


class Stability(NamedTuple):
    confidences: tuple[float, ...] = ()  # Of the words that are not yet confirmed.
    quiet: float = 0.0  # Seconds since the voice stopped.
    mark: str = ""  # The punctuation that it put after the last word, and is not sure of.

    @property
    def may_doubt(self) -> bool:
        return bool(self.confidences) and self.confidences[-1] < _SURE

    @property
    def may_end(self) -> bool:
        return self.quiet > 0 and self.mark in SENTENCE_MARKS

    def before(self, words: int) -> "Stability":
        """Of all but the last so many words."""
        return Stability(self.confidences[:-words]) if words else self
