import io
import sys
from types import SimpleNamespace

import hypothesis
import pytest
import torch
import toy

from simultrans.cli.main import main
from simultrans.data.prepare import PrepareSettings, prepare
from simultrans.nmt.loading import load_translator
from simultrans.nmt.translator import LocalTranslator
from simultrans.process import tune_memory
from simultrans.recipes.steps import train_translator
from simultrans.trainers.nmt_settings import NMTSettings

hypothesis.settings.register_profile(
    "quick",
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")
tune_memory()
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def no_outside_cluster(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    sizes = {"train": 2000, "valid": 60, "test": 60}
    files = {
        split: toy.write_pairs(folder, split, toy.pairs(size, seed))
        for seed, (split, size) in enumerate(sizes.items())
    }
    return prepare(files, ("vf", "en"), PrepareSettings(vocabulary=500), folder / "corpus")


@pytest.fixture(scope="session")
def toy_model(toy_corpus, tmp_path_factory):
    """The folder of a translator trained on the verb-final language."""
    run = tmp_path_factory.mktemp("toy-run")
    return train_translator(toy_corpus, None, NMTSettings(**toy.NMT), run)


@pytest.fixture(scope="session")
def translator(toy_model):
    return load_translator(toy_model)


@pytest.fixture(scope="session", params=toy.ARCHITECTURES)
def untrained(request):
    return LocalTranslator(toy.untrained_model(request.param), cache_mb=16)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process. Anything but a clean exit, such as a traceback, fails."""

    def run(*arguments, stdin=b""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["simultrans", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return SimpleNamespace(ok=not code, out=out, err=err, error=code if code else "")

    return run
