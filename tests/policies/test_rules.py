import pytest
import toy

from simultrans.nmt.interface import Answer, Candidate
from simultrans.policies.driver import drive
from simultrans.policies.machine import Action, Machine
from simultrans.policies.specs import load_policy

SOURCES = [source.split() for source, _ in toy.pairs(20, 4)]


def run(translator, spec, pacing="read-write", seed=0):
    machines = drive(translator, load_policy(spec, seed), SOURCES, pacing)
    return [(machine.words, machine.delays) for machine in machines]


@pytest.mark.parametrize("pacing", ["read-write", "thesis"])
@pytest.mark.parametrize("k", [1, 3])
def test_wait_k_keeps_its_schedule(translator, k, pacing):
    for source, (_, delays) in zip(SOURCES, run(translator, f"wait-k:{k}", pacing), strict=True):
        assert delays == [min(k + t, len(source)) for t in range(len(delays))]


def test_the_families_meet_at_their_ends(translator):
    assert run(translator, "random:1") == run(translator, "wait-k:99") == run(translator, "batch")
    assert run(translator, "random:0", "thesis") == run(translator, "monotone")
    assert run(translator, "confidence:0:2:9") == run(translator, "wait-k:2")
    assert run(translator, "confidence:1:1:3") == run(translator, "wait-k:3")


def test_random_follows_its_seed(translator):
    assert run(translator, "random:0.6") == run(translator, "random:0.6")
    assert run(translator, "random:0.6") != run(translator, "random:0.6", seed=1)


def test_local_agreement_needs_n_prefixes_to_agree(translator):
    for n in (2, 3):
        assert {delays[0] for _, delays in run(translator, f"local-agreement:{n}")} == {n}


def test_the_oracle_gives_the_batch_output_sooner(translator):
    for (words, delays), (whole, late) in zip(
        run(translator, "oracle"), run(translator, "batch"), strict=True
    ):
        assert words == whole
        assert sum(delays) < sum(late)


def test_a_commit_that_can_only_loop_reads_instead():
    machine = Machine(SOURCES[0], guarded=True)
    machine.receive(Answer([Candidate("www", (5,), 1.0, loops=True)]))
    machine.act(Action.COMMIT)
    assert (machine.words, machine.read) == ([], 2)
