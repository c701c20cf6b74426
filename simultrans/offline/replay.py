"""Stored input, played through a session as fast as it will go."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from simultrans.live.inputs import Input
from simultrans.live.session import LiveTranslator
from simultrans.live.translation import Word
from simultrans.policies.machine import Machine


class Commit(NamedTuple):
    word: Word
    heard: float  # Seconds of the talk that had been given.
    elapsed: float  # And when it was out, had the talk come in real time.


def with_silences(inputs: Iterable[Input], silence: float) -> Iterator[tuple[Input, float]]:
    """Each input with the time so far, and then the end. A silence is noticed while it lasts, and
    not when the next word comes."""
    now = 0.0
    for given in inputs:
        if given.draft is None and 0 < silence < (given.start or given.time or 0) - now:
            now += silence + 1e-6
            yield Input("", now), now
        now = max(now, given.time or 0.0)
        yield given, now
    yield Input("", end=True), now


class Replay:
    """One stream. Take the machine that `next_machine` returns a step on, until there is none."""

    def __init__(self, live: LiveTranslator, inputs: Iterable[Input], about: str = "") -> None:
        self._stream = live.stream(about)
        self._inputs = with_silences(inputs, live.silence)
        self.translation = self._stream.translation
        self.now = 0.0
        self.commits: list[Commit] = []  # Computing takes no time here.

    def next_machine(self) -> Machine | None:
        while not (machine := self.translation.next_machine()):
            self.commits += (Commit(w, self.now, self.now) for w in self.translation.take_words())
            if (timed := next(self._inputs, None)) is None:
                return None
            given, self.now = timed
            self._stream.hear(given)
        return machine


def replay_together(
    sessions: Sequence[LiveTranslator],
    talks: Sequence[Sequence[Input]],
    show: Callable[[float], None] = lambda seconds: None,
    contexts: Sequence[str] = (),
) -> list[list[list[Commit]]]:
    """Each session's words for each talk. The talks share batches, and the sessions keep abreast,
    so that a translator which they share finds their common steps in its cache."""
    each = list(zip(talks, contexts or [""] * len(talks), strict=True))
    replays = {live: [Replay(live, *talk) for talk in each] for live in sessions}
    unfinished = dict(replays)
    while unfinished:
        live = min(unfinished, key=lambda each: sum(replay.now for replay in replays[each]))
        show(sum(replay.now for replay in replays[live]))
        if moving := [replay for replay in unfinished.pop(live) if replay.next_machine()]:
            live.step([replay.translation for replay in moving])
            unfinished[live] = moving
    return [[replay.commits for replay in replays[live]] for live in sessions]
