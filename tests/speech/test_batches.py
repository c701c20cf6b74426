"""Speakers who share the recogniser's batches, with a scripted network."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Semaphore

import pytest

from simultrans.speech.parakeet.batches import Batches


class Held:
    """A network whose batches wait to be let go."""

    def __init__(self):
        self.batches = []
        self.begun = Semaphore(0)
        self.go = Event()

    def __call__(self, windows):
        self.batches.append(sorted(windows))
        self.begun.release()
        assert self.go.wait(60)
        if "bad" in windows:
            raise MemoryError
        return [window.upper() for window in windows]


def crowd(batches, network, pool, first, later):
    calls = []
    for window in first:
        calls.append(pool.submit(batches.encode, window))
        assert network.begun.acquire(timeout=60)
    calls += [pool.submit(batches.encode, window) for window in later]
    while len(batches._waiting) < len(later):
        network.go.wait(0.01)
    network.go.set()
    return calls


def test_those_who_find_every_core_busy_share_the_next_batch():
    network = Held()
    with ThreadPoolExecutor(5) as pool:
        calls = crowd(Batches(network, 2), network, pool, "ab", "cde")
    assert [call.result() for call in calls] == list("ABCDE")
    assert network.batches == [["a"], ["b"], ["c", "d", "e"]]


def test_a_batch_that_fails_tells_all_of_its_speakers_and_stops_no_later_one():
    network = Held()
    batches = Batches(network, 1)
    with ThreadPoolExecutor(3) as pool:
        first, *failed = crowd(batches, network, pool, "a", ["bad", "c"])
    for call in failed:
        with pytest.raises(MemoryError):
            call.result()
    assert first.result() == "A" and batches.encode("d") == "D"
