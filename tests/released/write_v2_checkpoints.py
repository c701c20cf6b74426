"""Writes `v2-checkpoints.tar.xz`. Run it with commit ab7fc46 installed, and its `tests` on
PYTHONPATH: python write_v2_checkpoints.py ARCHIVE
"""

import json
import subprocess
from pathlib import Path

import toy
import write_v1
from write_v1 import POLICY, pack

# Under this preset, that release learnt corrections to `support-rule`.
DENSE = f"{POLICY} --preset pretrained dense_sentences=12"
KILLED = {
    "gru/checkpoints/dqn": f"train-policy {DENSE} --name dqn",
    "gru/checkpoints/pg": f"train-policy {DENSE} --name pg",
    "dual/checkpoints/dual": write_v1.KILLED["dual/checkpoints/dual"],
}


def write():
    for name, size, seed in (("train", 600, 0), ("more", 60, 2)):
        toy.write_pairs(Path(), name, toy.pairs(size, seed))
    for arguments in write_v1.FINISHED[:5]:
        subprocess.run(toy.command(*arguments.split()), check=True)
    for folder, arguments in KILLED.items():
        write_v1.kill_after_a_checkpoint(folder, arguments)
    Path("expected.json").write_text(json.dumps({"killed": KILLED}))


if __name__ == "__main__":
    pack(write, KILLED)
