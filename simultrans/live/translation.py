"""One language of a stream: source sentences in, committed words out."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from simultrans.data import units
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.source import Source
from simultrans.live.text.prepare import Chunk, Preparation, Preparer
from simultrans.live.text.restore import Restorer
from simultrans.nmt.interface import END, Request
from simultrans.policies.machine import Action, Machine, Pacing, stretch_of

# The sentences that a chat model is reminded of.
_LEAST_HISTORY = 2
_MOST_HISTORY = 5
_DRAFT_WORDS = 10


class Word(str):
    """A committed word. It is a string, with a few attributes more."""

    line: int  # Its sentence's number in the stream, from 0.
    read: int  # The source words that had arrived, since that sentence began.
    time: float = 0.0  # The stream's time.
    joins: bool = False  # It is a mark that belongs to the word before, with no space between.
    source: tuple[str, ...] = ()  # The words of its sentence that had arrived.
    settled: int = 0  # So many of those can no longer change.
    spoken: float = 0.0  # When the source word in the same place was said.
    received: float = 0.0  # As in `Sentence`.


class Position(NamedTuple):
    """How far a translation has come. Another process can go on from it."""

    line: int  # Those before it are whole.
    start: int = 0  # The source words, from that line's first, before the chunk being translated.
    written: Sequence[tuple[str, Sequence[int]]] = ()  # That chunk's candidates, with their tokens.


class Translation:
    """Put sentences in its `queue`. Then, for as long as `next_machine` returns one, take that
    machine a step on. Last, `take_words`."""

    def __init__(self, preparation: Preparation, pacing: Pacing, listens: bool = False) -> None:
        """A policy that `listens` is asked again at each guess, though its words be the same."""
        self.preparer = Preparer(preparation)
        self._pacing = pacing
        self._listens = listens
        self.queue: deque[Sentence] = deque()
        self._out: list[Word] = []
        self.wanted_lag: float | None = None
        self.sentence: Sentence | None = None  # The last one taken from the queue.
        self._given = 0  # Words committed on its line.
        self._joined: Sentence | None = None  # That one, after any that is carried into it.
        self._carried: Sentence | None = None
        self._chunks: deque[Chunk] = deque()  # To be translated. Only the last may be open.
        self._resumed: Position | None = None
        self._failed = False
        self._history: list[tuple[str, str]] = []  # For a chat model.
        self._first_line = 0  # That of the chunk being translated.
        self._drop_machine()

    def _drop_machine(self) -> None:
        self._machine: Machine | None = None
        self._restorer = Restorer(self.preparer.preparation)
        self._restored = 0

    def _remember(self) -> None:
        """The oldest sentences go several at a time, as that spoils a cache of the prompt."""
        info = self.preparer.preparation.info
        machine = self._machine
        if info.takes_background and machine and machine.words:
            source = units.join(machine.source, info.source_unit)
            self._history.append((source, units.join(machine.words, info.target_unit)))
            if len(self._history) > _MOST_HISTORY:
                del self._history[:-_LEAST_HISTORY]

    @property
    def progress(self) -> Position:
        if self._resumed:
            return self._resumed
        chunk = self._chunks[0] if self._chunks else self.preparer.chunk
        written = self._machine.candidates if self._machine else ()
        return Position(self._first_line, chunk.start, [(c.text, c.tokens) for c in written])

    def lag(self, source: Source) -> int:
        """Words heard less words committed, on the source's current line."""
        current = self.sentence is not None and self.sentence.line == source.line
        return len(source.words) - (self._given if current else 0)

    def resume(self, progress: Position) -> None:
        """The queue must then get the sentences from that line on."""
        self._first_line = progress.line
        self._resumed = progress if progress.start or progress.written else None

    def next_machine(self) -> Machine | None:
        """Go on until the translator is needed. None if the source is."""
        while True:
            if self._chunks:
                self._collect(self._chunks[0])
                if self._machine and self._machine.has_work:
                    return self._machine
                if self._chunks.popleft().closed_at is not None:
                    self._remember()
                    self._drop_machine()
                    self._resumed = None
                    if not self._chunks and self.sentence and self.sentence.ended:
                        self._first_line = self.sentence.line + 1
            elif self.queue:
                self._take()
            else:
                return None
            if self._chunks:
                self._read(self._chunks[0])

    def take_words(self) -> list[Word]:
        """Those committed since it was last asked."""
        words = self._out
        self._out = []
        return words

    def draft_request(self) -> Request | None:
        if not (self._machine and self._machine.source) or self._machine.ended:
            return None
        request = self._machine.hindsight(_DRAFT_WORDS)
        return request._replace(source=(*self._machine.source, END))

    def draft(self, words: Sequence[str]) -> str:
        """As text to put after the words committed. It changes nothing."""
        preparation = self.preparer.preparation
        reads = [self.preparer.heard] * len(words)
        found = Restorer(preparation, warns=False).take(self.preparer.chunk, words, reads, False)
        gap = units.gap(preparation.info.target_unit)
        return "".join(gap + units.spell(word.text) for word in found).rstrip(".。")

    def give_up(self) -> None:
        """After a failure. The rest of this sentence is given as it was said, once it ends."""
        self._chunks.clear()
        self._drop_machine()
        self.preparer.start_at(0)
        self._failed = True
        self._resumed = None
        if self.sentence and self.sentence.ended:
            self.queue.appendleft(self.sentence)

    def _take(self) -> None:
        sentence = self.queue.popleft()
        before = self.sentence
        while self.queue and not sentence.ended and self.queue[0].together:
            sentence = self.queue.popleft()._replace(received=sentence.received)
        if before is None or before.line != sentence.line:
            self._given = 0
        self.sentence = joined = sentence
        if carried := self._carried:
            joined = sentence._replace(
                words=carried.words + sentence.words,
                times=carried.times + sentence.times,
                ready=len(carried.words) + sentence.ready,
            )
        if sentence.ended and self._ran_past(joined):
            self._carried = joined
            return
        self._joined = joined
        self._carried = None if sentence.ended else carried
        if self._failed:
            if sentence.ended:
                self._write([(word, False) for word in joined.words if word], 0)
                self._failed = False
                self._first_line = sentence.line + 1
            return
        if self._resumed and not self.preparer.chunk.start:
            self.preparer.start_at(min(self._resumed.start, len(joined.words)), joined.words)
        self._chunks += self.preparer.take(joined)
        if not sentence.ended:
            self._chunks.append(self.preparer.chunk)

    def _ran_past(self, sentence: Sentence) -> bool:
        """Whether a revision has ended the sentence at words that are already translated. The
        next one is then translated as its continuation, or its first words would come twice."""
        earlier = self._joined
        machine = self._machine
        if not (machine and earlier and self.sentence and earlier.ready > len(sentence.words)):
            return False
        goes_on = self.sentence.heard > len(self.sentence.earlier) + len(self.sentence.words)
        stretch = stretch_of(self.preparer.preparation.info)
        return goes_on and len(machine.words) > stretch * (
            len(sentence.words) - self.preparer.chunk.start
        )

    def _read(self, chunk: Chunk) -> None:
        """Give the machine the chunk's words."""
        assert self.sentence is not None
        if not chunk.words:
            return
        if (machine := self._machine) is None:
            stretch = stretch_of(self.preparer.preparation.info)
            line = self.sentence.line
            machine = self._machine = Machine(
                chunk.words[:1], self._pacing, line, True, stretch, True
            )
        # Under the thesis's pacing each word written reads one, so a jump would never be made up.
        at_once = self.sentence.together and self._pacing != "thesis"
        known = chunk.words if at_once else chunk.words[: len(machine.source)]
        if self._listens and self.sentence.stability and chunk.closed_at is None:
            machine.hear(chunk.words, self.sentence.stability)
        elif tuple(known) != machine.source:
            machine.revise(known)
        if resumed := self._resumed:
            machine.recall(resumed.written)
            self._restored = len(machine.words)
            self._resumed = None
            self._restorer.take(chunk, machine.words, [self.preparer.heard] * self._restored, False)
        machine.wanted_lag = self.wanted_lag
        machine.background = self.preparer.preparation.background(chunk, self._history)
        machine.extend(chunk.words, chunk.closed_at is not None)
        while not chunk.marked and machine.deciding:  # A supplied mark is no news to act on.
            machine.act(Action.WAIT)

    def _collect(self, chunk: Chunk) -> None:
        machine = self._machine
        words = machine.words[self._restored :] if machine else []
        done = chunk.closed_at is not None and not (machine and machine.has_work)
        if words or done:
            place = self._restored
            self._restored = self._restored + len(words)
            reads = [chunk.closed_at or self.preparer.heard] * len(words)
            found = self._restorer.take(chunk, words, reads, done)
            stretch = stretch_of(self.preparer.preparation.info)
            self._write([(w.text, w.joins) for w in found], chunk.start * stretch + place)

    def _write(self, found: Sequence[tuple[str, bool]], place: int) -> None:
        """`place` counts the words of the sentence's translation before these."""
        sentence = self.sentence
        joined = self._joined
        assert sentence is not None and joined is not None
        source = tuple(map(units.spell, (*sentence.earlier, *sentence.words)))
        times = joined.times or (sentence.time,)
        stretch = stretch_of(self.preparer.preparation.info)
        for number, (text, joins) in enumerate(found, place):
            word = Word(units.spell(text))
            word.line = sentence.line
            word.read = sentence.heard
            word.time = sentence.time
            word.joins = joins
            word.source = source
            word.received = sentence.received
            word.settled = len(sentence.earlier) + sentence.settled
            word.spoken = times[min(number // stretch, len(times) - 1)]
            self._out.append(word)
        self._given += len(found)
