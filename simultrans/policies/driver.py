"""Running a policy over many sentences at once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from simultrans.nmt.chat import Background
from simultrans.nmt.interface import Detail, Translator
from simultrans.policies.base import Policy
from simultrans.policies.machine import Action, Machine, Pacing, stretch_of

BATCH = 256


def drive(
    translator: Translator,
    policy: Policy,
    sources: Iterable[Sequence[str]],
    pacing: Pacing = "read-write",
    batch: int = BATCH,
    lines: Iterable[int] | None = None,
    guarded: bool = False,
    backgrounds: Iterable[Background | None] = (),
) -> Iterator[Machine]:
    """Yield each source's finished machine, in order. `lines` are their numbers."""
    pacing = policy.pacing or pacing
    stretch = stretch_of(translator.info)
    machines = (
        Machine(words, pacing, line, stretch=stretch, guarded=guarded)
        for line, words in zip(count() if lines is None else lines, sources, strict=False)
    )
    backgrounds = iter(backgrounds)
    while group := list(islice(machines, batch)):
        for machine, background in zip(group, backgrounds, strict=False):
            machine.background = background
        policy.begin(translator, [machine for machine in group if not machine.done])
        advance(translator, policy, group)
        yield from group


def advance(translator: Translator, policy: Policy, machines: Sequence[Machine]) -> None:
    """Step until each machine is done, or awaits a word that has not arrived."""
    while moving := [machine for machine in machines if machine.has_work]:
        step(translator, policy, moving)


def step(
    translator: Translator, policy: Policy, machines: Sequence[Machine], most_words: int = 0
) -> None:
    """One decision for each machine that has one to make, in one batch.

    An ending takes many decoder steps, so endings are put off until they can share them. Given
    `most_words`, they are not put off, and each writes only so many words.
    """
    for machine in machines:
        while machine.deciding and (machine.full or policy.waits_unseen(machine)):
            machine.act(Action.WAIT)
    deciding = [machine for machine in machines if machine.deciding]
    ending = [m for m in machines if m.ended and not m.done and (most_words or not deciding)]
    requests = [policy.request(machine) for machine in deciding]
    if policy.ending:
        requests = [request._replace(ending=policy.ending) for request in requests]
    # With the same detail as the decisions, the endings share their passes.
    detail = requests[0].detail if requests else Detail.WORDS
    own = policy.ending or policy.trained_ending  # By it, the translator finds its earlier steps.
    requests += [m.request()._replace(pause=most_words, detail=detail, ending=own) for m in ending]
    for machine, answer in zip([*deciding, *ending], translator.answer(requests), strict=True):
        machine.receive(answer)
    for machine, action in zip(deciding, policy.decide(deciding) if deciding else (), strict=True):
        machine.act(action)
