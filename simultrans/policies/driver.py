"""Running a policy over many sentences at once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from simultrans.data.clauses import is_cut
from simultrans.data.units import Unit
from simultrans.nmt.interface import Translator
from simultrans.policies.machine import Action, Machine, Pacing, stretch_of
from simultrans.policies.rules import Policy

BATCH = 256


class Translation(NamedTuple):
    line: int
    words: list[str]
    delays: list[int]  # For each word, the source words of its line that had been read.


def drive(
    translator: Translator,
    policy: Policy,
    sources: Iterable[Sequence[str]],
    pacing: Pacing = "read-write",
    batch: int = BATCH,
) -> Iterator[Translation]:
    """Yield each source's translation, in order. A long one is translated piece by piece."""
    info, lines = translator.info, enumerate(sources)
    pacing, stretch = policy.pacing or pacing, stretch_of(info)
    while group := list(islice(lines, batch)):
        cut = {
            line: {
                start: Machine(piece, pacing, line, stretch=stretch)
                for start, piece in _pieces(words, info.source_unit, policy.simultaneous)
            }
            for line, words in group
        }
        machines = [machine for pieces in cut.values() for machine in pieces.values()]
        policy.begin(translator, machines)
        advance(translator, policy, machines)
        for line, pieces in cut.items():
            words = [word for machine in pieces.values() for word in machine.words]
            delays = [start + delay for start, m in pieces.items() for delay in m.delays]
            yield Translation(line, words, delays)


def _pieces(
    words: Sequence[str], unit: Unit, simultaneous: bool
) -> Iterator[tuple[int, Sequence[str]]]:
    start = 0
    for end, word in enumerate(words, 1):
        if end == len(words) or is_cut(word, end - start, unit, simultaneous):
            yield start, words[start:end]
            start = end


def advance(translator: Translator, policy: Policy, machines: Sequence[Machine]) -> None:
    """Step until each machine is done, or awaits a word that has not arrived."""
    moving = [machine for machine in machines if not machine.done]
    while True:
        for machine in moving:
            while machine.deciding and policy.waits_unseen(machine):
                machine.act(Action.WAIT)
        if not (moving := [machine for machine in moving if machine.deciding]):
            break
        answers = translator.answer([policy.request(machine) for machine in moving])
        for machine, answer in zip(moving, answers, strict=True):
            machine.receive(answer)
        for machine, action in zip(moving, policy.decide(moving), strict=True):
            machine.act(action)
    # Endings take many decoder steps, so they are put off until they can share them.
    ending = [machine for machine in machines if machine.ended and not machine.done]
    answers = translator.answer([machine.request() for machine in ending])
    for machine, answer in zip(ending, answers, strict=True):
        machine.receive(answer)
