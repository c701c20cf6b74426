"""The two promises, against what release 1 (commit 330b128) wrote and offered."""

import importlib
import inspect
import json
import tarfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from simultrans.checkpoints import checkpoints
from simultrans.cluster.session import ray_session
from simultrans.data.corpus import Corpus
from simultrans.nmt.language_model import LanguageModel

ARCHIVE = Path(__file__).with_name("v1.tar.xz")
with tarfile.open(ARCHIVE) as packed:
    EXPECTED = json.load(packed.extractfile("expected.json"))

# Each name, and its parameters: those before "*" in this order, and the others by keyword.
API = {
    "simultrans:LiveTranslator": "model policy pair * lag max_lag segment max_words sentences "
    "int8 cache_mb seed",
    "simultrans:LiveTranslator.push_many": "self texts end",
    "simultrans:LiveTranslator.stream": "self",
    "simultrans:LiveTranslator.join": "self words",
    "simultrans:Stream.push": "self text end",
    "simultrans:Stream.flush": "self",
    "simultrans:Stream.reset": "self",
    "simultrans:policy_for_lag": "run lag metric",
    "simultrans:Word": "",
    "simultrans:UserError": "",
    "simultrans.cluster.session:ray_session": "address cpus worker_logs",
    "simultrans.config:parse_overrides": "assignments",
    "simultrans.data.sentences:Sentences.read": "source reference languages",
    "simultrans.data.sentences:Sentences.select": "self indices",
    "simultrans.data.text:read_lines": "path encoding",
    "simultrans.nmt.loading:load_translator": "model pair cache_mb int8",
    "simultrans.nmt.server:serve": "model pair * name servers cpus gpus cache_mb threads",
    "simultrans.trainers.configure:algorithm_config": "settings server train validation",
    "simultrans.trainers.policy_settings:policy_settings": "values preset",
    "simultrans.trainers.dual.algorithm:dual_config": "settings inputs",
    "simultrans.trainers.dual.inputs:DualInputs.read": "models corpus monolingual lms",
    "simultrans.trainers.dual.settings:dual_settings": "values",
    "simultrans.streaming.simuleval_agent:SimulTransAgent": "args",
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def cluster():
    with ray_session(cpus=2):
        yield


@pytest.mark.parametrize(("name", "parameters"), API.items())
def test_what_the_manual_offered_still_imports_and_takes_its_arguments(name, parameters):
    module, _, path = name.partition(":")
    if "simuleval" in module:
        pytest.importorskip("simuleval")
    found = importlib.import_module(module)
    for part in path.split("."):
        found = getattr(found, part)
    if parameters:
        ordered, _, keywords = (part.split() for part in parameters.partition("*"))
        signature = inspect.signature(found)
        assert list(signature.parameters)[: len(ordered)] == ordered
        signature.bind(*ordered, **dict.fromkeys(keywords))


@pytest.mark.parametrize("command", EXPECTED["printed"])
def test_stored_models_and_policies_translate_as_they_did(stored, cli, command):
    assert cli(*command.split()).out == EXPECTED["printed"][command] != ""


@pytest.mark.parametrize("case", EXPECTED["envs"], ids=lambda case: case["arguments"]["model"])
def test_the_observations_are_what_stored_policies_were_trained_on(stored, case):
    env = gymnasium.make("simultrans:SimulTrans-v0", **case["arguments"])
    seen = [env.reset(seed=0)[0], *(env.step(step % 2)[0] for step in range(4))]
    np.testing.assert_allclose(seen, case["observations"], atol=5e-3)


def test_a_policy_over_t5_small_still_accepts_t5_small(stored, cli):
    options = ["--model", "google-t5/t5-small", "--policy", "t5/policies/dqn", "english.txt"]
    for extra in ([], ["--stream"]):
        assert len(cli("translate", *options, "--pair", "en-de", *extra).out.splitlines()) == 3
    assert "another model" in cli("translate", *options, "--pair", "en-fr").error


def test_the_corpus_and_the_language_model_open_whole(stored):
    corpus = Corpus(Path("corpus"))
    texts = corpus.texts("train", "en")
    assert len(texts) == corpus.info["sentences"]["train"] > 500
    assert corpus.tokens("train", "en")[0].tolist() == corpus.tokenizer("en").encode(texts[0])
    history = json.loads(Path("lms/lm/en/lm.json").read_text())["training"]["history"]
    perplexity = LanguageModel.load(Path("lms/lm/en")).perplexity(corpus.texts("valid", "en"))
    assert perplexity == pytest.approx(history[-1]["perplexity"], rel=1e-3)


@pytest.mark.parametrize("command", EXPECTED["finished"], ids=lambda command: command[:50])
def test_finished_work_is_reused(stored, cli, command):
    kept = [*stored.rglob("*.safetensors"), *stored.rglob("*.parquet"), *stored.rglob("*.log")]
    before = {path: path.stat().st_mtime_ns for path in kept}
    result = cli(*command.split())
    assert result.ok, result.error
    assert {path: path.stat().st_mtime_ns for path in kept} == before


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "command"), EXPECTED["killed"].items(), ids=EXPECTED["killed"])
def test_killed_training_resumes(cluster, stored, cli, folder, command):
    step = int(checkpoints(Path(folder))[-1].name[5:])
    result = cli(*command.split())
    assert result.ok, result.error
    assert f"esuming from step {step:,}" in result.err
    assert int(checkpoints(Path(folder))[-1].name[5:]) > step > 0
    for record in checkpoints(Path(folder))[-1].glob("models/*/model.json"):
        assert json.loads(record.read_text())["training"]["settings"]["forward_share"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["gru/checkpoints/dqn", "gru/checkpoints/pg"])
def test_rllib_restores_a_policy_checkpoint_by_its_class_paths(cluster, stored, folder):
    from ray.rllib.algorithms.algorithm import Algorithm
    from safetensors.torch import load_file

    from simultrans.nmt.server import serve

    saved = checkpoints(stored / folder)[-1]
    pickled = (saved / "class_and_ctor_args.pkl").read_bytes()
    name = pickled[pickled.index(b"nmt-") :][:16].decode()
    with serve("gru/model", name=name):
        algorithm = Algorithm.from_checkpoint(str(saved))
        try:
            weights = load_file(saved / "policy/policy.safetensors")
            torch.testing.assert_close(dict(algorithm.policy().network.state_dict()), weights)
            algorithm.train()
            assert algorithm.sampled > int(saved.name[5:])
        finally:
            algorithm.stop()


@pytest.mark.slow
def test_rllib_restores_a_dual_checkpoint_by_its_class_paths(cluster, stored):
    from ray.rllib.algorithms.algorithm import Algorithm

    saved = checkpoints(stored / "dual/checkpoints/dual")[-1]
    algorithm = Algorithm.from_checkpoint(str(saved))
    try:
        assert algorithm.sampled == int(saved.name[5:])
        algorithm.train()
        assert algorithm.sampled > int(saved.name[5:])
    finally:
        algorithm.stop()
