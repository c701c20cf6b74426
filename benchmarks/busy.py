"""Whole commands beside a process that keeps a core busy: default threads against one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Measurement
from benchmarks.streaming import Case
from simultrans.files import write_text
from simultrans.progress import say

_TRAINING_PAIRS = 1500
_LIVE_SENTENCES = 16


def busy(case: Case) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sources = case.sentences.sources
        model = ["--model", case.model, "--pair", case.pair]
        model += ["--prompt", case.prompt] if case.prompt else []
        write_text(folder / "few", "\n".join(sources[:_LIVE_SENTENCES]))
        write_text(folder / "many", "\n".join(sources[: 8 * _LIVE_SENTENCES]))
        pairs = list(zip(sources, case.sentences.references or sources, strict=True))
        for side, name in enumerate(("xx", "yy")):
            lines = (pairs[i % len(pairs)][side] for i in range(_TRAINING_PAIRS))
            write_text(folder / name, "\n".join(lines))
        files = [f"--train={folder / name}" for name in ("xx", "yy")]
        _seconds(["prepare", "--pair=xx-yy", *files, "--out", f"{folder}/corpus", "holdout=4"], {})
        commands = {
            "translate --stream": ["translate", "--stream", *model, f"{folder}/few"],
            "translate": ["translate", *model, f"{folder}/many"],
            "train-nmt": ["train-nmt", f"--corpus={folder}/corpus", "epochs=1", "--out={out}"],
        }
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                for name, arguments in commands.items():
                    say(f"Beside a busy process: {name}.")
                    default, single = (
                        _seconds([a.replace("{out}", f"{folder}/{i}") for a in arguments], threads)
                        for i, threads in enumerate(({}, {"OMP_NUM_THREADS": "1"}))
                    )
                    yield Measurement(f"{name}, one thread", single, "s")
                    yield Measurement(
                        f"{name}, default threads over one", default / single, "ratio"
                    )
            finally:
                other.kill()


def _seconds(arguments: list[str], variables: dict[str, str]) -> float:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_", "MKL_"))}
    started = time.monotonic()
    command = [sys.executable, "-m", "simultrans", *arguments]
    subprocess.run(command, env=inherited | variables, check=True, capture_output=True)
    return time.monotonic() - started
