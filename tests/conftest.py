import io
import json
import os
import sys
from types import SimpleNamespace

import hypothesis
import pytest
import torch
import toy

from simultrans.cli.main import main
from simultrans.config import build
from simultrans.data.prepare import PrepareSettings, prepare
from simultrans.live.segmentation.linear import learn_segmenter
from simultrans.nmt.loading import Model, load_translator
from simultrans.nmt.translator import LocalTranslator
from simultrans.process import tune_memory
from simultrans.recipes import dual
from simultrans.recipes.reading import read_recipe
from simultrans.recipes.steps import train_translator
from simultrans.trainers.dual.settings import dual_settings
from simultrans.trainers.translation.settings import NMTSettings

hypothesis.settings.register_profile(
    "quick",
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],  # Shrinking takes minutes here.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")
tune_memory()
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # In child processes too: on busy cores, idle threads spin.


# The files that take longest, which go first so that parallel workers finish together.
LONGEST = """two_nodes checkpoints manual recovery learners runs sweep families dual stored
local_ray benchmarks quickstart ray_serve fine_tuning pretrained_pairs pages v2_client rooms event
served chat parakeet defaults supervised translator auto s3 pretrained cases speech commands fuzz"""


def pytest_collection_modifyitems(items):
    order = {f"test_{name}": i for i, name in enumerate(LONGEST.split())}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))


@pytest.fixture(scope="session", autouse=True)
def t5_is_loaded_once():
    """Dozens of commands run over t5-small in this process, and would each take seconds to load
    it. They share its frozen weights, and still start with empty caches."""
    begin, translator = Model.__init__, Model.translator
    opened, placed = {}, {}

    def begin_once(self, name, pair=None, prompt=None):
        if name != "google-t5/t5-small" or prompt:
            return begin(self, name, pair, prompt)
        if pair not in opened:
            begin(self, name, pair)
            opened[pair] = vars(self) | {"_stored": None, "shared_as": pair}
        vars(self).update(opened[pair])

    def place_once(self, precision="auto", simultaneous=True, *arguments, **options):
        if "shared_as" not in vars(self):
            return translator(self, precision, simultaneous, *arguments, **options)
        key = self.shared_as, self.runs_as(precision, simultaneous)["precision"]
        self._placed = placed.get(key)
        found = translator(self, precision, simultaneous, *arguments, **options)
        placed[key] = self._placed
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "__init__", begin_once)
        patch.setattr(Model, "translator", place_once)
        yield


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


@pytest.fixture(scope="session")
def toy_policy(translator, tmp_path_factory):
    policy, folder = (
        toy.erratic_policy(translator.info),
        tmp_path_factory.mktemp("toy-policy") / "dqn",
    )
    policy.save(folder)
    learn_segmenter(tuple(source for source, _ in toy.pairs(200, 0)), "word").save(folder)
    return folder


@pytest.fixture(scope="session")
def dual_run(tmp_path_factory):
    """A dual recipe's file and its run folder, with weak warm starts and the language models."""
    folder = tmp_path_factory.mktemp("dual")
    sizes = {"train": 1600, "valid": 40, "test": 60}
    recipe = toy.DUAL_RECIPE | {
        split: [path.name for path in toy.write_pairs(folder, split, toy.pairs(size, seed))]
        for seed, (split, size) in enumerate(sizes.items())
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    loaded = build(dual.DualRecipe, read_recipe(str(folder / "recipe.yaml")))
    settings = {"dual": dual_settings(toy.DUAL)}
    _, (job,) = dual.plan_jobs(loaded, settings, folder / "run", None, None)
    return SimpleNamespace(recipe=folder / "recipe.yaml", run=folder / "run", inputs=job.inputs)


@pytest.fixture(scope="session", params=toy.ARCHITECTURES)
def untrained(request):
    return LocalTranslator(toy.untrained_model(request.param), cache_mb=16)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process. Anything but a clean exit, such as a traceback, fails."""

    def run(*arguments, stdin=b"", program=main):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["simultrans", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        with pytest.raises(SystemExit) as stop:
            program()
        out, err = capsys.readouterr()
        code = stop.value.code
        return SimpleNamespace(ok=not code, out=out, err=err, error=code if code else "")

    return run
