"""One speaker's stream: timed input in, timed words out. It owns silences, revisions and sentence
ends, and never reads a clock."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from simultrans.data import units
from simultrans.live.clock import Clock
from simultrans.live.revisions import Utterance, covered
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.prepare import Chunk, Preparation, Reader
from simultrans.live.text.restore import Restorer
from simultrans.policies.machine import Action, Machine, Pacing, stretch_of
from simultrans.printing import printable


class Word(str):
    """A committed word. It is a string, with a few attributes more."""

    line: int  # Its sentence's number in the stream, from 0.
    read: int  # The source words that had arrived, since that sentence began.
    time: float = 0.0  # The stream's time.
    joins: bool = False  # It is a mark that belongs to the word before, with no space between.
    source: tuple[str, ...] = ()  # The words of its sentence that had arrived.


class Input(NamedTuple):
    text: str
    time: float | None = None  # When it ended, in seconds into the stream.
    end: bool = False  # The sentence is over.
    final: bool | None = None  # False for a guess at the whole utterance, True for its last form.
    start: float | None = None  # When it began.


# A step of a stream's work yields its machine whenever that can advance.
Work = Iterator[Machine]


class Stream:
    """It holds the current sentence and utterance, and nothing older."""

    def __init__(
        self,
        reading: Preparation,
        pacing: Pacing,
        silence: float,
        deliver: Callable[[Mapping["Stream", Input]], dict["Stream", list[Word]]],
    ) -> None:
        self.reading, self._pacing, self._silence, self.deliver = reading, pacing, silence, deliver
        self.wanted_lag: float | None = None
        self.reset()

    def push(
        self,
        text: str,
        end: bool = False,
        *,
        final: bool | None = None,
        time: float | None = None,
        start: float | None = None,
    ) -> list[Word]:
        """Take whole words, and return the words newly committed. A newline, or `end`, ends the
        sentence; told so with its last word, the policy acts exactly as it did when evaluated.

        With `final=False` the text is a recogniser's guess at the whole utterance so far, and with
        `final=True` its last word on it. An empty text only tells the `time`.
        """
        return self.deliver({self: Input(text, time, end, final, start)})[self]

    def flush(self) -> list[Word]:
        """End the sentence, and return the rest of its translation."""
        return self.push("", end=True)

    def reset(self) -> None:
        """Forget everything, the untranslated words too."""
        self.line = 0  # The sentences finished so far.
        self._reader, self._clock = Reader(self.reading), Clock(self._silence)
        self._utterance = Utterance()
        self._machine: Machine | None = None
        self._restorer, self._restored = Restorer(self.reading), 0
        self._closed: list[str] = []  # The source words of this line's finished pieces.
        self._open: list[str] = []  # And those after them.
        self._given = 0
        self._blank = True  # No word has come since the last newline.
        self._out: list[Word] = []

    def use_glossary(self, glossary: Glossary | None) -> None:
        """From the next word on."""
        self.reading = self._reader.reading = replace(self.reading, glossary=glossary)

    @property
    def source(self) -> tuple[str, ...]:
        """The words of the current sentence so far."""
        return tuple(printable(units.spell(word)) for word in (*self._closed, *self._open))

    @property
    def heard(self) -> int:
        return len(self._closed) + len(self._open)

    @property
    def lag(self) -> int:
        """Words heard less words committed, in the current sentence."""
        return self.heard - self._given

    @property
    def time(self) -> float:
        return self._clock.now

    def take(self, arrival: Input, out: list[Word]) -> Work:
        """For the translator that made this stream. Committed words are added to `out`."""
        self._out, clock = out, self._clock
        text, time, end, final, start = arrival
        guess = self._utterance.guess
        if time is not None or start is not None:
            began, ended = (
                (start if start is not None else time) or 0.0,
                time if time is not None else start,
            )
            if (silent_from := clock.silence_before(began)) is not None:
                clock.now = silent_from
                yield from self._end()
            clock.advance(ended or 0.0)
        words = units.split(text, self.reading.info.source_unit)
        if words and (final is None or words != guess):  # A guess that stands still is a silence.
            clock.speak()
        if final is False:
            yield from self._guess(words, False) if words else ()
        elif final or (words and guess and not self._utterance.paused):
            yield from self._guess(words or guess, True, end)
        else:
            yield from self._text(text, end)
        if end:
            yield from self._end()

    def _text(self, text: str, end: bool) -> Work:
        """Words go in singly, so that how the text was cut into pushes changes nothing."""
        lines, unit = text.split("\n"), self.reading.info.source_unit
        for number, line in enumerate(lines, 1):
            newline = number < len(lines)
            words = units.split_rest(line, unit) if self.heard else units.split(line, unit)
            yield from self._hear(words, newline or end)
            if newline:
                yield from self._end()
                self.line += self._blank  # A blank line keeps its place.
                self._blank = True

    def _hear(self, words: list[str], last: bool) -> Work:
        for position, word in enumerate(words, 1):
            self._blank = False
            self._open.append(word)
            yield from self._translate(self._reader.push(word, last and position == len(words)))

    def _guess(self, words: list[str], final: bool, end: bool = False) -> Work:
        if not self._utterance.is_continued_by(words):
            yield from self._end()
            self._utterance = Utterance()
        utterance = self._utterance
        count = len(words) if final else utterance.agreed(words)
        # The translator holds no state, so words of the open piece can simply be replaced.
        revisable = min(len(self._open), len(utterance.passed))
        first = covered(utterance.passed[: len(utterance.passed) - revisable], words)[0]
        count, known = (
            max(count, first),
            max(first, min(count, covered(utterance.passed, words)[0])),
        )
        revised = self._open[: len(self._open) - revisable] + words[first:known]
        if revised != self._open:
            self._open = revised
            closed = self._reader.revise(revised.copy())
            if self._machine:
                self._machine.revise((closed[0] if closed else self._reader.piece).words)
            yield from self._translate(closed)
        utterance.guess, utterance.passed, utterance.paused = words, words[:count], False
        if final:
            self._utterance = Utterance()
        yield from self._hear(words[known:count], end)

    def _end(self) -> Work:
        """Nothing has come to revise the last guess, so it stands."""
        utterance = self._utterance
        rest, utterance.passed = utterance.guess[len(utterance.passed) :], utterance.guess
        utterance.paused = True
        yield from self._hear(rest, True)
        yield from self._translate(self._reader.flush())
        if self.heard:
            self._next_line()

    def _translate(self, closed: list[Chunk]) -> Work:
        for piece in closed:
            yield from self._advance(piece)
            count = len(self._open) - (self._reader.heard - piece.end)
            self._closed, self._open = self._closed + self._open[:count], self._open[count:]
            self._machine, self._restorer, self._restored = None, Restorer(self.reading), 0
            endless = len(self._closed) >= units.MAX_SENTENCE_UNITS
            if piece.ends_sentence and (self.reading.segment or endless):
                self._next_line()
        yield from self._advance(self._reader.piece)

    def _advance(self, piece: Chunk) -> Work:
        done, machine = piece.closed_at is not None, self._machine
        if piece.words:
            if machine is None:
                stretch = stretch_of(self.reading.info)
                machine = self._machine = Machine(
                    piece.words[:1], self._pacing, self.line, True, stretch, True
                )
            machine.wanted_lag = self.wanted_lag
            machine.extend(piece.words, done)
            while not piece.marked and machine.deciding:  # A supplied mark is no news to act on.
                machine.act(Action.WAIT)
            if done or machine.deciding:
                yield machine
        words = machine.words[self._restored :] if machine else []
        self._restored += len(words)
        if not (words or done):
            return
        source = self.source[: self.heard - (self._reader.heard - piece.end) * done]
        for text, _, joins in self._restorer.take(
            piece, words, [self._reader.heard] * len(words), done
        ):
            word = Word(units.spell(text))
            word.line, word.read, word.time = self.line, self.heard, self._clock.now
            word.joins, word.source = joins, source
            self._out.append(word)
            self._given += 1

    def _next_line(self) -> None:
        self.line, self._closed, self._given = self.line + 1, [], 0


class Delivery:
    """An arrival on its way through a stream. It is done when it has no `machine` to advance."""

    def __init__(self, stream: Stream, arrival: Input) -> None:
        self.words: list[Word] = []
        self._work = stream.take(arrival, self.words)
        self.resume()

    def resume(self) -> None:
        self.machine = next(self._work, None)
