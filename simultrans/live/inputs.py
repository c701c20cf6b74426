"""What a stream is given: words, a recogniser's guess, or the time alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.policies.stability import Stability


class Input(NamedTuple):
    text: str
    time: float | None = None  # When it ended, in seconds into the stream.
    end: bool = False  # The sentence is over.
    final: bool | None = None  # False for a guess at the whole utterance, True for its last form.
    start: float | None = None  # When it began.
    # Words after `text` that may yet change. They replace the last draft and end no sentence, so
    # a recogniser that is behind can skip a draft and still give the same source transcript.
    draft: str | None = None
    language: str | None = None  # As recognised, if the speaker has several.
    stability: Stability | None = None  # With a draft.
    cost: float = 0.0  # The seconds that recognising it took, where they were measured.


def check_input(given: Input, unit: Unit) -> None:
    for time in (given.time, given.start):
        if time is not None and not (math.isfinite(time) and time >= 0):
            raise UserError(f"The time {time} is not a number of seconds into the stream.")
    try:
        given.text.encode()
    except UnicodeEncodeError:
        raise UserError(
            "The text holds half of a character, a lone surrogate. Remove it."
        ) from None
    for number, word in enumerate(units.split(given.text, unit), 1):
        if len(word) > (most := units.most_characters(word)):
            raise UserError(
                f"Word {number} of the text has {len(word):,} characters, and the limit is "
                f"{most:,}. Shorten or remove it."
            )


def spread(text: str, start: float | None, end: float | None, unit: Unit) -> Iterator[Input]:
    """A timed segment's words, each with an even share of its time."""
    words = units.split(text, unit)
    if start is None or end is None or end <= start or len(words) < 2:
        yield Input(text.replace("\n", " "), end, start=start)
        return
    share = (end - start) / len(words)
    for i, word in enumerate(words):
        yield Input(units.spell(word), start + (i + 1) * share, start=start + i * share)
