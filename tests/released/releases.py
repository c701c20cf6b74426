"""The archives that earlier releases wrote, and what each release expected of its own."""

import json
import shutil
import tarfile
from pathlib import Path

from recording import SPEECH

NAMES = ("v1", "v2", "v2-checkpoints", "v3")


def archive(name):
    return tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"))


def _expected(name):
    with archive(name) as packed:
        return json.load(packed.extractfile("expected.json"))


EXPECTED = {name: _expected(name) for name in NAMES}


def each(key):
    """Every release's entries of one kind, each with the release's name."""
    return [(name, entry) for name in NAMES for entry in EXPECTED[name].get(key, ())]


def unpack(name, folder):
    with archive(name) as packed:
        packed.extractall(folder, filter="data")
    shutil.copy(SPEECH, folder / "speech.opus")
