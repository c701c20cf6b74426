"""The source transcript: timed input in, sentences out. It alone judges silences, revisions and
sentence ends, once for all languages, and never reads a clock."""

from collections.abc import Sequence
from typing import Any

from simultrans.data import units
from simultrans.live.clock import Clock
from simultrans.live.inputs import Input
from simultrans.live.revisions import Relation, Utterance, shared_start
from simultrans.live.segmentation.sentences import Boundary, Segmentation, Sentence, is_bare
from simultrans.policies.stability import Stability
from simultrans.printing import printable

_SECONDS_PER_WORD = 0.5  # Of slow speech. The time that new words took to say was no silence.

Timed = Sequence[tuple[str, float]]


class Source:
    """It holds the current line and utterance, and nothing older."""

    def __init__(self, segmentation: Segmentation, silence: float) -> None:
        self.segmentation = segmentation
        self._silence = silence
        self.clock = Clock()
        self._utterance = Utterance()
        self.line = 0  # The lines finished so far.
        self.count = 0  # The words of the sentences finished so far.
        self._earlier: tuple[str, ...] = ()  # Those on this line.
        self._words: list[str] = []
        self._times: list[float] = []
        self.settled = 0  # Of the current sentence's words, so many can no longer change.
        self._checked = 0  # And no sentence ends within so many.
        self._after_bare = True
        self._open = False  # The current sentence has been given out.
        self._blank = True  # No word has come since the last newline.
        self._out: list[Sentence] = []
        self._stability: Stability | None = None  # Of the input being taken.

    @property
    def words(self) -> tuple[str, ...]:
        """Of the current line."""
        return (*self._earlier, *self._words)

    def take(self, given: Input, together: bool = False) -> list[Sentence]:
        """Each sentence that the input ends, and then the open one if it has changed. Plain words
        go in singly unless `together`, so that how a text was cut into inputs changes nothing."""
        self._out = []
        self._stability = given.stability
        utterance = self._utterance
        words = self._split(given.text)
        guessed = given.final is not None or self._is_final(words, given)
        known = shared_start(utterance.guess, words) if guessed else 0
        self._pass_time(given, len(words) - known, guessed)
        if guessed and (words or (given.final and utterance.guess)):
            self._guess(words or utterance.guess, given)
        elif given.draft is not None:
            draft = self._split(f" {given.draft}" if words else given.draft)
            timed = self._timed([*words, *draft], given.start)
            self._update(timed[: len(words)], timed[len(words) :], given.end)
        elif not guessed:
            self._text(given, together)
        if given.end:
            self._end()
        return self._out

    def _is_final(self, words: list[str], given: Input) -> bool:
        """Vosk follows its guesses with plain words, which may come after a silence."""
        utterance = self._utterance
        if not (words and utterance.guess):
            return False
        alike = len(words) == len(utterance.guess) > 1
        return not utterance.paused or (
            alike and utterance.relation(words, True, given.start) is Relation.REVISES
        )

    def _split(self, text: str) -> list[str]:
        split = units.split_rest if self.words else units.split
        return list(map(printable, split(text, self.segmentation.unit)))

    def _pass_time(self, given: Input, new: int, guessed: bool) -> None:
        ended = given.time if given.time is not None else given.start
        if ended is not None:
            began = ended - new * _SECONDS_PER_WORD if guessed else ended
            if given.start is not None and (new or not guessed):
                began = given.start
            if (silent_from := self.clock.silence_before(began, self._silence)) is not None:
                self.clock.now = silent_from
                self._end()
            self.clock.advance(ended)
        if new or (given.final and given.text.strip()):  # A guess that stands still is a silence.
            self.clock.spoken = self.clock.now

    def _timed(self, words: Sequence[str], start: float | None) -> Timed:
        now = self.clock.now
        first = now if start is None else min(start, now)
        return [(word, first + (now - first) * i / len(words)) for i, word in enumerate(words)]

    def _text(self, given: Input, together: bool) -> None:
        lines = given.text.split("\n")
        for number, line in enumerate(lines, 1):
            newline = number < len(lines)
            timed = self._timed(self._split(line), given.start)
            parts = [timed] if together and timed else [[word] for word in timed]
            for position, part in enumerate(parts, 1):
                last = (newline or given.end) and position == len(parts)
                self._update(part, (), last, together)
            if newline:
                self._end()
                self.line += self._blank  # A blank line keeps its place.
                self._blank = True

    def _guess(self, words: list[str], given: Input) -> None:
        final = given.final is not False
        relation = self._utterance.relation(words, final, given.start)
        if relation is Relation.UNCLEAR:
            self._utterance.shrank = True
            return
        if relation is Relation.FOLLOWS:
            self._end()
            self._utterance = Utterance()
        utterance = self._utterance
        utterance.revise(words, final, self.clock.now)
        timed = list(zip(words, utterance.times, strict=True))
        if given.start is not None:
            timed = list(self._timed(words, given.start))
        passed = timed[utterance.settled : utterance.passed]
        if final:
            self._utterance = Utterance()
            self._update(passed, (), given.end)
        else:
            self._update((), passed, False, may_end=True)
            utterance.settled = utterance.passed - (len(self._words) - self.settled)

    def _end(self) -> None:
        """Nothing has come to revise the last guess or draft, so it stands."""
        utterance = self._utterance
        rest = list(zip(utterance.guess, utterance.times, strict=True))[utterance.settled :]
        utterance.passed = utterance.settled = len(utterance.guess)
        utterance.paused = True
        drafted = list(zip(self._words, self._times, strict=True))[self.settled :]
        self._update(rest or drafted, (), True)
        if self._open:  # Its words have all been taken back.
            self._close(Boundary(0, True))
            self._next_line()
        elif self._earlier:
            self._next_line()

    def _update(
        self,
        settled: Timed,
        unsettled: Timed,
        last: bool,
        together: bool = True,
        may_end: bool = False,
    ) -> None:
        """Put these words after the settled ones. Only if it `may_end` does a sentence end among
        the unsettled ones, which settles them."""
        old = self._words
        kept = self.settled
        find = self.segmentation.boundary
        self._words = old[:kept] + [word for word, _ in (*settled, *unsettled)]
        self._times = self._times[:kept] + [time for _, time in (*settled, *unsettled)]
        self.settled += len(settled)
        self._blank &= not self._words
        changed = self._words != old or bool(settled or self._stability)
        if self._words[: self._checked + 1] != old[: self._checked + 1]:
            self._checked = min(self._checked, max(kept - 1, 0) if old[kept:] else kept)
        while True:
            judged = self._words if may_end else self._words[: self.settled]
            boundary = find(judged, self._checked, self._after_bare, last and judged == self._words)
            if not boundary.ends:
                break
            self._close(boundary, together)
        self._checked = ready = boundary.size
        if len(judged) < len(self._words):  # What may be the next sentence is kept back.
            ready = find(self._words, ready, self._after_bare, False).size
        if changed and (self._words or self._open):
            stability = self._stability and self._stability.before(len(self._words) - ready)
            sentence = self._sentence(len(self._words), ready, together)
            self._out.append(sentence._replace(stability=stability))
            self._open = True

    def _sentence(self, count: int, ready: int, together: bool) -> Sentence:
        words = tuple(self._words[:count])
        return Sentence(
            self.line,
            words,
            tuple(self._times[:count]),
            min(self.settled, count),
            ready,
            len(self._earlier) + len(self._words),
            bare=self._after_bare and is_bare(words),
            together=together,
            earlier=self._earlier,
            first=self.count,
            time=self.clock.now,
        )

    def _close(self, boundary: Boundary, together: bool = True) -> None:
        count = boundary.size
        self.settled = max(self.settled, boundary.size)
        sentence = self._sentence(count, count, together)
        self._out.append(sentence._replace(ended=True, marked=boundary.marked))
        self._words = self._words[count:]
        self._times = self._times[count:]
        self.settled = self.settled - count
        self._checked = 0
        self._open = False
        self.count = self.count + count
        self._earlier = self._earlier + sentence.words
        self._after_bare = not boundary.marked
        if count and (self.segmentation.segment or len(self._earlier) >= units.MAX_SENTENCE_UNITS):
            self._next_line()

    def _next_line(self) -> None:
        self.line = self.line + 1
        self._earlier = ()

    def state(self) -> dict[str, Any]:
        """What `restore` needs besides the settled words, as JSON."""
        state: dict[str, Any] = {"after_bare": self._after_bare, "clock": vars(self.clock).copy()}
        return state | (
            {"utterance": vars(self._utterance).copy()} if self._utterance.guess else {}
        )

    def restore(self, line: int, count: int, settled: Timed, state: dict[str, Any]) -> Sentence:
        """Go on from a line's settled words, after `count` others. Returns its sentence."""
        self.line = line
        self.count = count
        self._after_bare = state.get("after_bare", True)
        self.clock = Clock(**state.get("clock", {}))
        self._utterance = utterance = Utterance(**state.get("utterance", {}))
        guessed = list(zip(utterance.guess, utterance.times, strict=True))
        timed = [*settled, *guessed[utterance.settled : utterance.passed]]
        self._words = [word for word, _ in timed]
        self._times = [time for _, time in timed]
        self.settled = len(settled)
        self._open = bool(timed)
        return self._sentence(len(timed), len(timed), True)
