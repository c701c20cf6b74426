"""Writes `v2.tar.xz`. Run it with commit ab7fc46 installed, and its `tests` on PYTHONPATH:
python write_v2.py ARCHIVE
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import families
import serving
import toy

T5 = "--model google-t5/t5-small --pair en-de"
TALK = "--segments talk.yaml --reference talk.de --policy wait-k:3"
FINISHED = [
    "prepare --pair en-de --train pairs.tsv --valid valid.tsv --out corpus",
    "train-nmt --corpus corpus --from marian --pair en-de --out tuned epochs=80 validate_epochs=40 "
    "learning_rate=0.01 precision=float32 lora_rank=0 prefix_share=0",
    f"train-policy {T5} --source english.txt --out t5 steps=0 dense_sentences=6 layers=[8] "
    "envs_per_runner=4 validation_sentences=2 env_runners=0",
    f"evaluate {T5} --policy t5/policies/dqn --policy wait-k:2 --policy wait-k:5 "
    "--source english.txt --out evaluation",
    f"evaluate {T5} {TALK} --source talk.en --out talk-text",
    f"evaluate {T5} {TALK} --source speech.opus --asr openai/whisper-base --out talk-speech",
]
PRINTING = [
    "translate --model tuned/model tuned.en",
    f"translate {T5} --policy t5/policies/dqn --precision float32 --format jsonl english.txt",
    "score evaluation/logs/01-wait-k-2 --json",
]
SERVE = f"{T5} --pair en-fr --policy wait-k:3 --precision float32 --out rooms"
ENGLISH = [
    "The train is late again this morning.",
    "My sister lives in a small house near the sea.",
    "We like to drink tea in the garden.",
    "The old man sells fresh fish at the market.",
    "Please close the door when you leave.",
    "Our children walk to school every day.",
    "The museum opens at ten on Sunday.",
    "She has written a long letter to her friend.",
]
SPOKEN = {
    "Good morning and welcome to the museum.": "Guten Morgen und willkommen im Museum.",
    "The water in this fountain is not safe to drink.": "Das Wasser ist nicht trinkbar.",
}


def write_lines(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def write_inputs():
    family = families.FAMILIES["marian"](Path(tempfile.mkdtemp()))
    family.learn()
    family.model.save_pretrained("marian")
    family.tokenizer.save_pretrained("marian")
    sources, targets = families.PAIRS["en"], families.PAIRS["de"]
    pairs = list(zip(sources, [*targets[1:], targets[0]], strict=True))
    write_lines("pairs.tsv", (f"{a}\t{b}" for a, b in pairs))
    write_lines("valid.tsv", (f"{a} .\t{b}" for a, b in pairs))
    write_lines("tuned.en", sources)
    write_lines("english.txt", ENGLISH)
    write_lines("talk.en", SPOKEN)
    write_lines("talk.de", SPOKEN.values())
    segments = [{"wav": "speech.opus", "offset": offset, "duration": 4} for offset in (0, 4)]
    Path("talk.yaml").write_text(json.dumps(segments))
    shutil.copy(Path(serving.__file__).parents[1] / "simultrans/data/sample.opus", "speech.opus")


def write_rooms():
    """One room has ended. The other is open, with a glossary and a lag, when the server dies."""
    rooms = {}
    with serving.server(*SERVE.split(), "--rooms=0", secret=None) as api:
        for name, last in (("ended", "end"), ("open", "pause")):
            room = api.open_room()
            api.call("PUT", f"{room.path}/glossary", room.key, data="en,de\ngarden,Schlosspark\n")
            with api.speak(room) as speaker:
                serving.send(speaker, "lag", words=4)
                for sentence in ENGLISH[:3]:
                    serving.send(speaker, "text", text=sentence, end=True)
                serving.settle(speaker, last)
            names = [f"{tag}.{kind}" for tag in ("de", "fr") for kind in ("txt", "srt", "vtt")]
            downloads = {file: api.transcript(room, file) for file in names}
            rooms[name] = {"room": room.room, "key": room.key, "downloads": downloads}
    return {"serve": SERVE, "said": ENGLISH[:3], **rooms}


def write():
    write_inputs()
    for arguments in FINISHED:
        subprocess.run(toy.command(*arguments.split()), check=True)
    printed = {line: toy.run_process(*line.split(), check=True).stdout for line in PRINTING}
    expected = {
        "finished": FINISHED,
        "printed": {line: output.decode() for line, output in printed.items()},
        "rooms": write_rooms(),
    }
    Path("expected.json").write_text(json.dumps(expected))


def wanted(member):
    """Less the logs, the checkpoints, the figures, and the recording that the tests have."""
    parts = Path(member.name).parts
    spare = {"checkpoints", "tensorboard"} & set(parts) or any(p.startswith(".") for p in parts)
    return None if spare or member.name.endswith((".png", ".svg", ".html", ".opus")) else member


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write()
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path, filter=wanted)
