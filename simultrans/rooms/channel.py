"""One room's transcript in one language, whichever language each sentence was spoken in."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from simultrans.data import units
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.session import LiveTranslator
from simultrans.live.translation import Position, Translation, Word
from simultrans.nmt.interface import Unavailable


class AsSaid:
    """In a translation's place, for sentences that need none or have no translator."""

    def __init__(self) -> None:
        self.queue: deque[Sentence] = deque()
        self.sentence: Sentence | None = None
        self.progress = Position(0)

    def resume(self, progress: Position) -> None:
        self.progress = progress

    def take_words(self) -> list[Word]:
        """The settled ones."""
        words = []
        while self.queue:
            self.sentence = sentence = self.queue.popleft()
            given = self.progress.start if self.progress.line == sentence.line else 0
            for place in range(given, sentence.settled):
                words.append(word := Word(units.spell(sentence.words[place])))
                word.line = sentence.line
                word.spoken = sentence.times[place]
                word.source = sentence.words[: sentence.settled]
                word.received = sentence.received
            reached = Position(sentence.line, max(given, sentence.settled))
            self.progress = Position(sentence.line + 1) if sentence.ended else reached
        return [word for word in words if word]


class Stretch(NamedTuple):
    """Sentences in a row that were spoken in one language."""

    language: str
    live: LiveTranslator | None
    translation: Translation | AsSaid


class Report(NamedTuple):
    stretch: Stretch
    words: list[Word]
    position: Position
    sentence: Sentence | None  # The one that it is on.
    busy: bool
    failure: str
    away: Unavailable | None
    draft: str | None  # None if it was not asked for.


@dataclass(eq=False)
class Channel:
    """Only a round of the scheduler takes from its first stretch's queue."""

    new_stretch: Callable[[Sentence], Stretch]
    publish: Callable[[Report], None]
    broke: Callable[[BaseException], None]  # Told of a failure that it cannot go on from.
    wants_draft: Callable[[], bool]
    stretches: deque[Stretch] = field(default_factory=deque)
    since: float | None = None  # When the input that it is busy with was accepted.
    queued: int = 0  # The source words that it has been given,
    taken: int = 0  # and those that it has begun on.
    unpublished: int = 0  # Its reports that the room's writer has yet to take.
    in_background: bool = False  # Then it gives way to all live words.

    @property
    def busy(self) -> bool:
        return self.since is not None or self.unpublished > 0

    def add(self, sentences: Sequence[Sentence]) -> None:
        for language, group in groupby(sentences, key=lambda sentence: sentence.language):
            own = list(group)
            if not self.stretches or self.stretches[-1].language != language:
                self.stretches.append(self.new_stretch(own[0]))
            self.stretches[-1].translation.queue.extend(own)
        self.queued = sentences[-1].first + len(sentences[-1].words)
        self.since = sentences[0].received if self.since is None else self.since

    def goes_on(self, busy: bool) -> bool:
        """After a round."""
        translation = self.stretches[0].translation
        if sentence := translation.sentence:
            self.since = sentence.received
            self.taken = sentence.first + len(sentence.words)
        if busy or translation.queue:
            return True
        if more := len(self.stretches) > 1:
            self.stretches.popleft()
        return more

    @property
    def backlog(self) -> int:
        waiting = sum(len(stretch.translation.queue) for stretch in self.stretches)
        return max(self.queued - self.taken, waiting)
