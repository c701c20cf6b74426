"""Running a policy over many sentences at once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from simultrans.nmt.interface import Translator
from simultrans.policies.machine import Action, Machine, Pacing, stretch_of
from simultrans.policies.rules import Policy

BATCH = 256


def drive(
    translator: Translator,
    policy: Policy,
    sources: Iterable[Sequence[str]],
    pacing: Pacing = "read-write",
    batch: int = BATCH,
    lines: Iterable[int] | None = None,
    guarded: bool = False,
) -> Iterator[Machine]:
    """Yield each source's finished machine, in order. `lines` are their numbers."""
    pacing, stretch = policy.pacing or pacing, stretch_of(translator.info)
    machines = (
        Machine(words, pacing, line, stretch=stretch, guarded=guarded)
        for line, words in zip(count() if lines is None else lines, sources, strict=False)
    )
    while group := list(islice(machines, batch)):
        policy.begin(translator, [machine for machine in group if not machine.done])
        advance(translator, policy, group)
        yield from group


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
