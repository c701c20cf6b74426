import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import eventually

from simultrans.nmt.remote.batcher import Batcher


class Doubler:
    def __init__(self):
        self.batches = []

    def answer(self, requests):
        self.batches.append(requests)
        return [2 * request for request in requests]


@pytest.mark.parametrize("faulty", [False, True])
def test_callers_who_wait_share_a_batch_and_each_gets_its_own_answers_or_fault(faulty):
    translator, begun, go = Doubler(), threading.Event(), threading.Event()
    batcher = Batcher(translator)
    asked = [[1, 2], [None if faulty else 3], [4, 5, 6]]
    with ThreadPoolExecutor(4) as threads:
        threads.submit(batcher.ask, lambda _: (begun.set(), go.wait()))
        begun.wait()
        first, second, third = [threads.submit(batcher.ask, each) for each in asked]
        eventually(lambda: batcher._waiting.qsize() == 3)
        go.set()
    assert (first.result(), third.result()) == ([2, 4], [8, 10, 12])
    assert len(translator.batches[0]) == 6
    if faulty:
        assert isinstance(second.exception(), TypeError)
    else:
        assert second.result() == [6] and len(translator.batches) == 1
