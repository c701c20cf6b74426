"""A model run here, beside the same one behind a model server."""

import time
from collections.abc import Iterator

from benchmarks.measure import Measurement
from benchmarks.probe import live_engine, play, warmed_up
from benchmarks.streaming import Case
from simultrans.live.session import LiveTranslator
from simultrans.progress import say

_STREAMS = (1, 8)
_SENTENCES_PER_STREAM = 4


def served(case: Case, address: str, policy: str) -> Iterator[Measurement]:
    """Times are by the clock, as the server's CPU cannot be seen. Give both as many threads."""
    engines = {
        name: warmed_up(LiveTranslator(model, policy, case.pair, prompt=case.prompt, segment=False))
        for name, model in (("ours", case.model), ("the server", address))
    }
    unused = case.sources
    for streams in _STREAMS:
        count = streams * _SENTENCES_PER_STREAM
        label = f"{streams} stream{'s' if streams > 1 else ''}"
        sources = unused[:count] or case.sources[:count]
        unused = unused[count:]
        each = {}
        for name, live in engines.items():
            say(f"Streaming: {name}, {label}.")
            started = time.perf_counter()
            own = play(live_engine(live), sources, streams)["seconds"]
            each[name] = (time.perf_counter() - started) / len(own) * 1e3
            yield Measurement(f"{name}, {label}", each[name], "ms/word")
        share = sum(own) / len(own) * 1e3 / each["the server"]
        yield Measurement(f"our CPU time over the time through the server, {label}", share, "ratio")
        speed = each["the server"] / each["ours"]
        yield Measurement(f"speed of ours over the server, {label}", speed, "ratio")
