"""What labelling and sweeps cost, and how that grows with servers, sentences and trials."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import Measurement, Stopwatch, memory_by_process, run_probe
from benchmarks.training import Bench
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.nmt.server import serve
from simultrans.progress import say
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.prepare import prepare
from simultrans.trainers.policy.settings import policy_settings

_SENTENCES = 20  # Two shards.
_BETAS = "beta=0.005,0.01,0.015,0.03"


def _run(bench: Bench, servers: int, sentences: int) -> dict[str, float]:
    """Label, and then take one step of training on a remote runner."""
    settings = policy_settings({"dense_sentences": sentences, "env_runners": 1}, "pretrained")
    options: dict[str, Any] = {
        "prompt": bench.prompt,
        "precision": "auto",
        "cache_mb": settings.cache_mb,
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        serve(bench.model, bench.pair, servers=servers, **options) as name,
    ):
        for _ in range(servers):
            RemoteTranslator(name, spread=True).statistics()  # Each has then loaded its model.
        watch = Stopwatch()
        prepared = prepare(settings, name, bench.train, Path(scratch), {})
        found = {"labelling": watch.wall()}
        config = algorithm_config(settings, name, bench.train, bench.validation, prepared)
        found["time"] = watch.wall()
        algorithm = config.build_algo()
        algorithm.train()
        saved = Path(algorithm.save_to_path(Path(scratch, "checkpoint")))
        found["checkpoint"] = sum(file.stat().st_size for file in saved.rglob("*.*"))
        sizes = memory_by_process().items()
        found["runner's memory"] = max(size for (_, kind), size in sizes if "ArrayEnv" in kind)
        algorithm.stop()
    return found


def labelling(bench: Bench) -> Iterator[Measurement]:
    model = {"model": bench.model, "pair": bench.pair, "prompt": bench.prompt}
    speeds = []
    for checkout in (None, *filter(None, [bench.baseline])):
        say(f"Labelling on one thread: {checkout or 'this release'}.")
        sources = bench.train.sources[:_SENTENCES]
        seconds = run_probe(checkout, kind="label", sources=sources, **model)["seconds"]
        speeds.append(len(sources) / seconds)
        yield Measurement(f"labelling, {'baseline' if checkout else 'ours'}", speeds[-1], "grids/s")
    if bench.baseline:
        yield Measurement("labelling speed over the baseline's", speeds[0] / speeds[1], "ratio")
    say("Labelling on one server and on two, and then ten times the sentences.")
    one, two, more = (_run(bench, *case) for case in ((1, _SENTENCES), (2, _SENTENCES), (2, 200)))
    yield Measurement(
        "labelling, two servers over one", one["labelling"] / two["labelling"], "ratio"
    )
    for key in ("time", "checkpoint", "runner's memory"):
        yield Measurement(f"{key} at ten times the sentences", more[key] / two[key], "ratio")


def sweep(bench: Bench) -> Iterator[Measurement]:
    """Each command from its start to its end, with its defaults."""
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        (text := Path(scratch, "text")).write_text("\n".join(bench.train.sources), "utf-8")
        options = ["--model", bench.model, "--pair", bench.pair, "--source", str(text)]
        options += ["--prompt", bench.prompt] if bench.prompt else []
        for command in (["train-policy"], ["sweep", "--over", _BETAS]):
            watch = Stopwatch()
            out = ["--out", str(Path(scratch, command[0]))]
            program = [sys.executable, "-m", "simultrans", *command, *options, *out]
            subprocess.run(program, check=True, stdout=sys.stderr)
            seconds.append(watch.wall())
            yield Measurement(command[0], seconds[-1], "s")
    yield Measurement("a sweep of four β over one run", seconds[1] / seconds[0], "ratio")
