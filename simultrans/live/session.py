"""Translating live streams, in this process and with no Ray. docs/live.md describes it."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from simultrans.data import units
from simultrans.data.clauses import CHARACTERS_PER_WORD, is_cut
from simultrans.data.languages import language_code, parse_pair
from simultrans.data.text import read_lines
from simultrans.errors import UserError
from simultrans.live.segmenter import Segmenter, bare, learn_segmenter
from simultrans.live.sentence_ends import sentence_ender
from simultrans.nmt.interface import with_int8
from simultrans.nmt.loading import load_translator
from simultrans.nmt.translator import LocalTranslator
from simultrans.policies.dial import policy_for_lag, spec_for_lag
from simultrans.policies.driver import advance
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.machine import Action, Machine, stretch_of
from simultrans.policies.rules import Batch, Guarded, Oracle
from simultrans.policies.specs import load_policy

MAX_LAG = 16
MAX_WORDS = 30
_PUNCTUATED = 4  # Text that marks its own sentences may run this many times as long.


class Word(str):
    """A committed word. It is a string, with two attributes more."""

    line: int  # Its sentence's number in the stream, from 0.
    read: (
        int  # The source words that had arrived, since that sentence began, when it was committed.
    )


class LiveTranslator:
    """A model and a policy, shared by any number of streams."""

    def __init__(
        self,
        model: str | os.PathLike[str] | LocalTranslator,
        policy: str | os.PathLike[str] = "wait-k:3",
        pair: str | None = None,
        *,
        lag: float | None = None,
        max_lag: int | None = None,
        segment: bool = True,
        max_words: int | None = None,
        sentences: str | os.PathLike[str] | None = None,
        prompt: str | None = None,
        precision: str = "auto",
        int8: bool | None = None,
        cache_mb: float = 192,
        seed: int = 0,
    ) -> None:
        for name, value in (("max_lag", max_lag), ("max_words", max_words)):
            if value is not None and value < 1:
                raise UserError(f"{name} is {value}. It must be at least 1.")
        spec = os.fspath(policy)
        if lag is not None:
            spec = spec_for_lag(spec, lag) or os.fspath(policy_for_lag(spec, lag).folder)
        chosen = load_policy(spec, seed)
        if isinstance(chosen, Oracle):
            raise UserError("The oracle looks ahead, so it cannot translate a live stream.")
        self._translator = (
            model
            if isinstance(model, LocalTranslator)
            else load_translator(
                model,
                pair,
                cache_mb,
                prompt=prompt,
                precision=with_int8(precision, int8),
                simultaneous=chosen.simultaneous,
            )
        )
        self.precision = self._translator.model.precision
        info = self._translator.info
        self.pair, self.source_unit, self.target_unit = (
            info.pair,
            info.source_unit,
            info.target_unit,
        )
        self._segmenter = None
        if isinstance(chosen, LearnedPolicy):
            chosen.check_translator(info, spec)
            self._segmenter = chosen.folder and Segmenter.load(chosen.folder)
        if sentences is not None:
            self._segmenter = learn_segmenter(tuple(read_lines(Path(sentences))), info.source_unit)
            if self._segmenter is None:
                raise UserError(f"{sentences} holds too few sentences. Put one on each line.")
        scale = CHARACTERS_PER_WORD if info.source_unit == "char" else 1
        # Waiting for the whole sentence is what `batch` is asked for.
        guard = units.MAX_SENTENCE_UNITS if isinstance(chosen, Batch) else MAX_LAG * scale
        self._policy = Guarded(chosen, max_lag or guard)
        self._segment, self._max_words = segment, max_words or MAX_WORDS * scale
        self._ends = sentence_ender(language_code(parse_pair(info.pair)[0]))
        self._lock = threading.Lock()

    def stream(self) -> "Stream":
        return Stream(self)

    def push_many(
        self, texts: Mapping["Stream", str], end: bool = False
    ) -> dict["Stream", list[Word]]:
        """`push` to several streams at once, so that they share each pass of the model."""
        if any(stream._live is not self for stream in texts):
            raise UserError("A stream belongs to the translator whose stream() made it.")
        split = {stream: self._lines(text, bool(stream.heard)) for stream, text in texts.items()}
        committed: dict[Stream, list[Word]] = {stream: [] for stream in texts}
        with self._lock:
            tasks = [s._take(lines, end, committed[s]) for s, lines in split.items()]
            while moving := [(task, machine) for task in tasks if (machine := next(task, None))]:
                advance(self._translator, self._policy, [machine for _, machine in moving])
                tasks = [task for task, _ in moving]
        return committed

    def join(self, words: Iterable[str]) -> str:
        """Words as text: with spaces, unless the target language has none."""
        return units.join(words, self.target_unit)

    def _lines(self, text: str, continues: bool) -> list[list[str]]:
        """Refuses bad text before any stream has changed."""
        lines = [units.split(line, self.source_unit) for line in text.split("\n")]
        if continues:
            lines[0] = units.split_rest(text.partition("\n")[0], self.source_unit)
        for number, word in enumerate((word for words in lines for word in words), 1):
            if len(word) > units.MAX_WORD_CHARACTERS:
                raise UserError(
                    f"Word {number} of the text has {len(word):,} characters, and the limit is "
                    f"{units.MAX_WORD_CHARACTERS}. Shorten or remove it."
                )
        return lines


class Stream:
    """One speaker's words. It holds the current sentence and nothing older."""

    def __init__(self, live: LiveTranslator) -> None:
        self._live = live
        self.reset()

    def push(self, text: str, end: bool = False) -> list[Word]:
        """Take whole words, and return the words newly committed. A newline, or `end`, ends the
        sentence; told so with its last word, the policy acts exactly as it did when evaluated."""
        return self._live.push_many({self: text}, end)[self]

    def flush(self) -> list[Word]:
        """End the sentence, and return the rest of its translation."""
        return self.push("", end=True)

    def reset(self) -> None:
        """Forget everything, the untranslated words too."""
        self.line = 0  # The sentences finished so far.
        self._machine: Machine | None = None
        self._heard: list[str] = []
        self._given = self._given_before = 0  # In this sentence, and in its earlier pieces.
        self._piece_start = 0
        self._blank = True  # No word has come since the last newline.
        self._unmarked = True  # This sentence shows no sign of capitals or punctuation.

    @property
    def heard(self) -> int:
        """The words of the current sentence so far."""
        return len(self._heard)

    @property
    def lag(self) -> int:
        """Words heard less words committed, in the current sentence."""
        return len(self._heard) - self._given

    def _take(self, lines: list[list[str]], end: bool, out: list[Word]) -> Iterator[Machine]:
        """Yield the machine whenever it can advance. Words go in singly, so that how the text was
        cut into pushes changes nothing."""
        for number, words in enumerate(lines, 1):
            newline = number < len(lines)
            for position, word in enumerate(words, 1):
                yield from self._hear(word, position == len(words) and (newline or end), out)
            if self._heard and (newline or end):
                yield from self._finish(out)
            if newline:
                self.line += self._blank  # A blank line keeps its place.
                self._blank = True

    def _hear(self, word: str, last: bool, out: list[Word]) -> Iterator[Machine]:
        live, self._blank = self._live, False
        segmenter = live._segmenter if live._segment and self._unmarked else None
        if segmenter and self._heard and bare(word) and segmenter.ends_before(word, self._heard):
            yield from self._finish(out, late=1)
        if self._machine is None:
            self._unmarked &= not any(map(str.isupper, word))
            restores = segmenter and self._unmarked and segmenter.capitalised
            first = word[0].upper() + word[1:] if restores else word
            pacing, stretch = live._policy.pacing or "read-write", stretch_of(live._translator.info)
            self._machine = Machine(
                [word if self._heard else first], pacing, self.line, True, stretch
            )
        else:
            self._machine.extend(word)
        self._heard.append(word)
        limit = units.MAX_SENTENCE_UNITS
        if live._segment:
            limit = min(limit, live._max_words * (1 if self._unmarked else _PUNCTUATED))
        if last or len(self._heard) >= limit or (live._segment and live._ends(word)):
            yield from self._finish(out)
            return
        length = len(self._heard) - self._piece_start
        if cut := is_cut(word, length, live.source_unit, live._policy.simultaneous):
            self._machine.close()
        yield self._machine
        self._give(out, 0)
        if cut:
            self._machine, self._given_before = None, self._given
            self._piece_start = len(self._heard)

    def _finish(self, out: list[Word], late: int = 0) -> Iterator[Machine]:
        """`late` counts the words of the next sentence that it took to see this one end."""
        live, machine = self._live, self._machine
        segmenter, marked = live._segmenter, live._ends(self._heard[-1])
        # The translator learnt from sentences that end in a mark, so one is supplied.
        mark = segmenter.mark if segmenter and live._segment and self._unmarked else ""
        if machine is None:  # The sentence was cut after its last word.
            pass
        elif marked:
            machine.close()
        elif mark and segmenter and segmenter.mark_is_word:
            machine.extend(mark)
            machine.close()
        else:
            machine.close(mark)
        if machine is not None:
            while machine.deciding:  # The supplied mark is no news to wait for.
                machine.act(Action.WAIT)
            yield machine
            self._give(out, late)
        self._given_before = self._piece_start = 0
        self._machine, self._heard, self._given = None, [], 0
        self.line, self._unmarked = self.line + 1, not marked

    def _give(self, out: list[Word], late: int) -> None:
        assert self._machine is not None
        for text in self._machine.words[self._given - self._given_before :]:
            word = Word(units.spell(text))
            word.line, word.read = self.line, len(self._heard) + late
            out.append(word)
        self._given = self._given_before + len(self._machine.words)
