"""Writes `v3.tar.xz`. Run it with commit dc93927 installed, and its `tests` on PYTHONPATH:
python write_v3.py ARCHIVE
"""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import serving
import speech
import toy
import write_v1
from write_v1 import POLICY, pack

GRID = f"{POLICY} --preset pretrained dense_sentences=12 --talks talks"
DUAL = (
    "train-dual --model gru/model --model transformer/model --corpus corpus "
    "--monolingual more.vf --monolingual more.en --lm lms/lm/vf --lm lms/lm/en batch_size=16 "
    "validation_sentences=5 env_runners=0 precision=float32 max_tokens=20"
)
FINISHED = [
    *write_v1.FINISHED[:5],
    f"train-policy {GRID} --name pg-done steps=600",
    f"{DUAL} --out judged --preset distil steps=40 round_sentences=20 samples=3 start=pseudo",
    "evaluate --model gru/model --policy gru/policies/pg-done:3 --policy wait-k:2 --policy batch "
    "--source test.vf --reference test.en --out evaluation",
    "evaluate --model google-t5/t5-small --pair en-de --segments talk.yaml --reference talk.de "
    "--policy wait-k:3 --policy batch --source speech.opus --asr openai/whisper-base --out heard",
]
KILLED = {
    "gru/checkpoints/dqn": f"train-policy {POLICY} --name dqn",
    "gru/checkpoints/pg": f"train-policy {POLICY} --name pg",
    "gru/checkpoints/ppo": f"train-policy {POLICY} --name ppo",
    "gru/checkpoints/dqn-grid": f"train-policy {GRID} --name dqn-grid",
    "gru/checkpoints/pg-grid": f"train-policy {GRID} --name pg-grid",
    "game/checkpoints/dual": f"{DUAL} --out game steps=400 validate_every=80",
    "judged/checkpoints/dual-refined": f"{DUAL} --out judged --system dual-refined "
    "--preset refine start=pseudo steps=400 validate_every=80",
    "judged/checkpoints/dual-distilled": f"{DUAL} --out judged --system dual-distilled "
    "--preset distil start=pseudo steps=160 round_sentences=20 samples=3",
}
PRINTING = [
    "translate --model gru/model --policy gru/policies/pg-done:3 --format jsonl test.vf",
    "translate --model judged/models/dual/vf-en --reverse judged/models/dual/en-vf "
    "--lm lms/lm/en test.vf",
    "translate --model google-t5/t5-small --pair en-de --stream --policy batch "
    "heard/guesses/speech.jsonl",
]
SERVE = "--model gru/model --policy wait-k:3 --out rooms"
SAID = [source for source, _ in toy.pairs(7, 3)]


def write_inputs():
    for name, size, seed in (("train", 600, 0), ("test", 6, 1), ("more", 60, 2)):
        toy.write_pairs(Path(), name, toy.pairs(size, seed))
    toy.write_talks(Path("talks"), 2, 4)
    shutil.copy(speech.SPEECH, "speech.opus")
    segments = [{"wav": "speech.opus", "offset": offset, "duration": 4} for offset in (0, 4)]
    Path("talk.yaml").write_text(json.dumps(segments))
    Path("talk.de").write_text("Guten Morgen und willkommen im Museum.\nDas Wasser ist schlecht.\n")


def hold_talks(api, room):
    """Two talks, each with a struck line."""
    with api.speak(room) as speaker:
        for sentence in SAID[:3]:
            serving.send(speaker, "text", text=sentence, end=True)
        serving.send(speaker, "talk", title="Second", context="A few lines.")
        for sentence in SAID[3:6]:
            serving.send(speaker, "text", text=sentence, end=True)
        serving.settle(speaker)
    for line in ("1?talk=1", "0"):
        assert api.call("DELETE", f"{room.path}/lines/{line}", room.key).ok


def write_rooms():
    """One room has ended. The other is open, and has an output, when the server dies."""
    rooms = {}
    with (
        serving.server(*SERVE.split(), "--rooms=0", secret=None) as api,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        for name in ("ended", "open"):
            room = api.open_room()
            hold_talks(api, room)
            if name == "ended":
                assert api.call("DELETE", room.path, room.key).ok
            else:
                url = f"http://127.0.0.1:{silent.getsockname()[1]}/zoom?signature=stored"
                output = {"url": url, "language": "en"}
                assert api.call("PUT", f"{room.path}/outputs/zoom", api.secret, json=output).ok
            names = [
                f"{tag}.{kind}?talk={talk}"
                for tag in ("vf", "en")
                for kind in ("txt", "srt", "vtt")
                for talk in (1, 2)
            ]
            rooms[name] = {
                "room": room.room,
                "key": room.key,
                "talks": api.call("GET", f"{room.path}/talks").json(),
                "downloads": {file: api.transcript(room, file) for file in names},
            }
    return {"serve": SERVE, "said": SAID, **rooms}


def write():
    write_inputs()
    for arguments in FINISHED:
        subprocess.run(toy.command(*arguments.split()), check=True)
    for folder, arguments in KILLED.items():
        write_v1.kill_after_a_checkpoint(folder, arguments)
    printed = {line: toy.run_process(*line.split(), check=True).stdout for line in PRINTING}
    expected = {
        "finished": FINISHED,
        "killed": KILLED,
        "printed": {line: output.decode() for line, output in printed.items()},
        "rooms": write_rooms(),
    }
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    pack(write, KILLED)
