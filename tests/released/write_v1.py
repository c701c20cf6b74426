"""Writes `v1.tar.xz`. Run it with commit 330b128 installed: python write_v1.py ARCHIVE

Training is killed after a checkpoint, so that later releases have something to resume.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import gymnasium
import psutil
import toy

TINY = "dim=16 dropout=0 batch_tokens=300 learning_rate=0.02 precision=float32"
POLICY = (
    "--model gru/model --corpus corpus --out gru steps=3000 validate_every=500 envs_per_runner=16 "
    "layers=[8] bottleneck=4 batch_size=64 learning_starts=100 validation_sentences=5 "
    "train_sentences=40 env_runners=0"
)
FINISHED = [
    "prepare --pair vf-en --train train.vf --train train.en --out corpus vocabulary=400 holdout=20",
    f"train-nmt --corpus corpus --out gru {TINY} epochs=20 validate_epochs=20",
    f"train-nmt --corpus corpus --pair en-vf --out transformer --preset transformer {TINY} "
    "epochs=20 validate_epochs=20 encoder_layers=1 decoder_layers=1 feed_forward=16 heads=2",
    "train-lm --corpus corpus --language vf --out lms dim=8 epochs=1 precision=float32",
    "train-lm --corpus corpus --language en --out lms dim=8 epochs=1 precision=float32",
    f"train-policy {POLICY} --name dqn-done steps=1000",
    "train-policy --model google-t5/t5-small --pair en-de --source english.txt --out t5 steps=100 "
    "envs_per_runner=4 learning_starts=20 batch_size=16 validation_sentences=1 env_runners=0",
    "evaluate --model gru/model --policy gru/policies/dqn-done --policy wait-k:2 --policy batch "
    "--source test.vf --reference test.en --out evaluation",
]
KILLED = {
    "gru/checkpoints/dqn": f"train-policy {POLICY} --name dqn",
    "gru/checkpoints/pg": f"train-policy {POLICY} --name pg",
    "gru/checkpoints/ppo": f"train-policy {POLICY} --name ppo",
    "half/checkpoints/nmt": f"train-nmt --corpus corpus --out half {TINY} epochs=20",
    "dual/checkpoints/dual": "train-dual --model gru/model --model transformer/model "
    "--corpus corpus --monolingual more.vf --monolingual more.en --lm lms/lm/vf --lm lms/lm/en "
    "--out dual steps=400 validate_every=80 batch_size=16 validation_sentences=5 env_runners=0 "
    "precision=float32 max_tokens=20",
}
PRINTING = [
    "translate --model gru/model --policy wait-k:4 --format jsonl test.vf",
    "translate --model gru/model --policy gru/policies/dqn-done --format jsonl test.vf",
    "translate --model gru/model --beam 2 test.vf",
    "translate --model transformer/model test.en",
    "translate --model google-t5/t5-small --pair en-de english.txt",
]
ENVS = [
    {"model": "gru/model", "sources": ["ana pan mizu miru ima stop"]},
    {"model": "transformer/model", "sources": ["ann sees bread water now end"]},
    {"model": "google-t5/t5-small", "pair": "en-de", "sources": ["The old man sells fresh fish."]},
]


def kill_after_a_checkpoint(folder, arguments):
    process = psutil.Popen(toy.command(*arguments.split()))
    while not any(int(path.name[5:]) for path in Path(folder).glob("step-*")):
        assert process.poll() is None
        time.sleep(0.005)
    process.suspend()
    for member in (*process.children(recursive=True), process):
        member.kill()


def observations(arguments):
    """Under WAIT, COMMIT, WAIT, COMMIT."""
    features = "scalars" if "pair" in arguments else "both"
    arguments = arguments | {"features": features}
    env = gymnasium.make("simultrans:SimulTrans-v0", **arguments)
    seen = [env.reset(seed=0)[0], *(env.step(step % 2)[0] for step in range(4))]
    return {"arguments": arguments, "observations": [row.round(4).tolist() for row in seen]}


def write():
    for name, size, seed in (("train", 600, 0), ("test", 6, 1), ("more", 60, 2)):
        toy.write_pairs(Path(), name, toy.pairs(size, seed))
    Path("english.txt").write_text("The train is late.\nMy sister lives here.\nWe like tea.\n")
    for arguments in FINISHED:
        subprocess.run(toy.command(*arguments.split()), check=True)
    for folder, arguments in KILLED.items():
        kill_after_a_checkpoint(folder, arguments)
    printed = {line: toy.run_process(*line.split(), check=True).stdout for line in PRINTING}
    expected = {
        "finished": FINISHED,
        "killed": KILLED,
        "printed": {line: output.decode() for line, output in printed.items()},
        "envs": [observations(arguments) for arguments in ENVS],
    }
    Path("expected.json").write_text(json.dumps(expected))


def pack(write, killed):
    """Archive what `write` makes, less the logs, the figures, the recording that the tests have,
    and all checkpoints but the last of each `killed` run."""
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write()
        for folder in Path().glob("*/checkpoints/*"):
            if folder.as_posix() not in killed:
                shutil.rmtree(folder)
            for earlier in sorted(folder.glob("step-*"))[:-1]:
                shutil.rmtree(earlier)
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path, filter=wanted)


def wanted(member):
    parts = Path(member.name).parts
    if "tensorboard" in parts or any(part.startswith(".") for part in parts):
        return None
    return None if member.name.endswith((".png", ".svg", ".pdf", ".html", ".opus")) else member


if __name__ == "__main__":
    pack(write, KILLED)
