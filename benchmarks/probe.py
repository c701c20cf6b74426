"""One measurement in a process of its own: `python probe.py < job.json` prints its result.

But for labelling it uses the public API alone, so that any release can be put on its PYTHONPATH
and timed alike.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Given each stream's words so far, and whether they have ended: its words committed so far.
Engine = Callable[[dict[int, tuple[list[str], bool]]], dict[int, list[str]]]


def live_engine(live: Any) -> Engine:
    streams: dict[int, Any] = {}
    written: dict[int, list[str]] = {}

    def step(heard: dict[int, tuple[list[str], bool]]) -> dict[int, list[str]]:
        texts = {
            streams.setdefault(i, live.stream()): words[-1] + ("\n" if ended else "")
            for i, (words, ended) in heard.items()
        }
        for i, words in zip(heard, live.push_many(texts).values(), strict=True):
            written.setdefault(i, []).extend(words)
        return written

    return step


def play(engine: Engine, sources: list[list[str]], streams: int) -> dict[str, Any]:
    """Each word's CPU seconds, and the translations. A step's time is shared among its words."""
    seconds: list[float] = []
    read: dict[int, int] = {}
    waiting = iter(range(len(sources)))
    translations = [""] * len(sources)
    while True:
        read |= {i: 0 for _, i in zip(range(streams - len(read)), waiting, strict=False)}
        if not read:
            return {"seconds": seconds, "translations": translations}
        heard = {i: (sources[i][: n + 1], n + 1 == len(sources[i])) for i, n in read.items()}
        started = time.process_time()
        written = engine(heard)
        seconds += [(time.process_time() - started) / len(heard)] * len(heard)
        for i in heard:
            translations[i] = " ".join(written[i])
        read = {i: n + 1 for i, n in read.items() if not heard[i][1]}


def warmed_up(live: Any) -> Any:
    """So that what a release loads at its first sentence is not counted."""
    live.stream().push("Dr. Smith said it at last. Then he left.\n")
    return live


def live(sources: list[list[str]], streams: int, **options: Any) -> dict[str, Any]:
    from simultrans import LiveTranslator

    return play(live_engine(warmed_up(LiveTranslator(segment=False, **options))), sources, streams)


def dqn(model: str, pair: str, settings: dict[str, Any], **texts: Any) -> dict[str, Any]:
    """Train with this release's defaults, under `settings`."""
    from benchmarks.measure import Stopwatch
    from simultrans.cluster.session import ray_session
    from simultrans.data.sentences import Sentences

    with ray_session("local", cpus=2):
        from simultrans.nmt.server import serve
        from simultrans.trainers.policy.config import algorithm_config
        from simultrans.trainers.policy.settings import policy_settings

        train, validation = (Sentences.of(*texts[name]) for name in ("train", "validation"))
        with serve(model, pair) as server:
            chosen = policy_settings(settings)
            algorithm = algorithm_config(chosen, server, train, validation).build_algo()
            watch = Stopwatch()
            while algorithm.sampled < chosen.steps:
                algorithm.train()
            result = {"seconds": watch.cpu() / algorithm.sampled, **algorithm.validate()}
            algorithm.stop()
    return result


def label(sources: list[str], **options: Any) -> dict[str, Any]:
    import torch

    from simultrans.nmt.loading import load_translator

    is_today = find_spec("simultrans.envs.labels")
    module = import_module("simultrans.envs.labels" if is_today else "simultrans.envs.grid")
    arrival = module.Arrival if is_today else module.Source
    torch.set_num_threads(1)
    translator = load_translator(cache_mb=1024, precision="auto", **options)
    arrivals = [arrival.of_text(source.split()) for source in sources]
    started = time.process_time()
    for first in range(0, len(arrivals), 10):
        module.label(translator, arrivals[first : first + 10])
    return {"seconds": time.process_time() - started}


def dual(steps: int, **files: Any) -> dict[str, Any]:
    from benchmarks.measure import Stopwatch
    from simultrans.cluster.session import ray_session

    with ray_session("local", cpus=2):
        from simultrans.trainers.dual.algorithm import dual_config
        from simultrans.trainers.dual.inputs import DualInputs
        from simultrans.trainers.dual.settings import dual_settings

        # The schedules span more than the timed steps, to leave room for the warm-up.
        settings = dual_settings({"steps": 2 * steps, "validate_every": 10**12})
        algorithm = dual_config(settings, DualInputs.read(**files)).build_algo()
        algorithm.train()  # To warm up.
        before = algorithm.sampled
        watch = Stopwatch()
        while algorithm.sampled - before < steps:
            algorithm.train()
        result = {"seconds": watch.cpu(), "sentences": algorithm.sampled - before}
        algorithm.stop()
    return result


if __name__ == "__main__":
    from simultrans.process import tune_memory

    tune_memory()
    job = json.load(sys.stdin)
    kinds: dict[str, Callable[..., dict[str, Any]]] = {
        "live": live,
        "dqn": dqn,
        "dual": dual,
        "label": label,
    }
    found = kinds[job.pop("kind")](**job)
    # Linux's figure for this program alone: getrusage would count its parent's peak too.
    if (status := Path("/proc/self/status")).exists():
        found["peak_mb"] = int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    print(json.dumps(found))
