"""Time and peak memory of `prepare` on two line-aligned files, and on ten times their text.

Usage: python benchmarks/experiments/prepare_scaling.py en-de SOURCE TARGET
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from simultrans.data.text import read_lines


def measure(pair: str, files: list[Path], copies: int, folder: Path) -> tuple[float, int]:
    """CPU seconds and peak kilobytes. Each copy ends in its own word, so that no lines repeat."""
    command = [sys.executable, "-m", "simultrans", "prepare", "--pair", pair]
    for side, file in enumerate(files):
        path = folder / f"{copies}.{side}"
        with path.open("w", encoding="utf-8") as text:
            for copy in range(copies):
                text.writelines(f"{line} {copy}\n" for line in read_lines(file))
        command += ["--train", str(path)]
    process = subprocess.Popen([*command, "--out", str(folder / f"corpus-{copies}")])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("prepare failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Path(name) for name in sys.argv[2:]]
        small, large = (measure(sys.argv[1], sides, n, Path(scratch)) for n in (1, 10))
    print(f"x1: {small[0]:.1f} s, {small[1]:,} kB. x10: {large[0]:.1f} s, {large[1]:,} kB.")
    print(f"Time x{large[0] / small[0]:.1f}, memory x{large[1] / small[1]:.2f}.")
