"""Running a policy over many sentences at once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from simultrans.nmt.interface import Translator
from simultrans.streaming.machine import Action, Machine, Pacing
from simultrans.streaming.policies import Policy

BATCH = 256


def drive(
    translator: Translator,
    policy: Policy,
    sources: Iterable[Sequence[str]],
    pacing: Pacing = "read-write",
    batch: int = BATCH,
) -> Iterator[Machine]:
    """Yield each source's finished machine, in order."""
    machines = (Machine(words, policy.pacing or pacing, i) for i, words in enumerate(sources))
    while group := list(islice(machines, batch)):
        live = [machine for machine in group if not machine.done]
        policy.begin(translator, live)
        while live:
            for machine in live:
                while not machine.ended and policy.waits_unseen(machine):
                    machine.act(Action.WAIT)
            # Endings take many decoder steps, so they are put off until they can share them.
            live = [machine for machine in live if not machine.ended]
            answers = translator.answer([policy.request(machine) for machine in live])
            for machine, answer in zip(live, answers, strict=True):
                machine.receive(answer)
            for machine, action in zip(live, policy.decide(live), strict=True):
                machine.act(action)
        ending = [machine for machine in group if not machine.done]
        for machine, answer in zip(
            ending, translator.answer([machine.request() for machine in ending]), strict=True
        ):
            machine.receive(answer)
        yield from group
