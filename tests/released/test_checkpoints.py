"""Training that an earlier release began, and that was killed, goes on as it was set up."""

import json
from pathlib import Path

import pytest
import torch
from released.releases import EXPECTED, each
from safetensors.torch import load_file

from simultrans.checkpoints import checkpoints
from simultrans.cluster.session import ray_session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with ray_session(cpus=2):
        yield


def step_of(checkpoint):
    return int(checkpoint.name.removeprefix("step-"))


@pytest.mark.parametrize(("release", "folder"), each("killed"))
def test_the_same_command_resumes(stored, cli, release, folder):
    run = stored(release) / Path(folder).parts[0]
    step = step_of(checkpoints(Path(folder))[-1])
    grids = set(run.glob("grids/*.safetensors"))
    began = json.loads((run / "manifest.json").read_text())["steps"]
    result = cli(*EXPECTED[release]["killed"][folder].split())
    assert result.ok, result.error
    assert f"esuming from step {step:,}" in result.err
    assert step_of(checkpoints(Path(folder))[-1]) > step > 0
    assert set(run.glob("grids/*.safetensors")) == grids
    name = Path(folder).name
    for record in checkpoints(Path(folder))[-1].glob("models/*/model.json"):
        settings = json.loads(record.read_text())["training"]["settings"]
        assert settings.items() >= began[f"models/{name}"]["config"].items()
        assert release != "v1" or settings["forward_share"] == 1
    for record in run.glob(f"policies/{name}/policy.json"):
        settings = json.loads(record.read_text())["training"]["settings"]
        assert settings.items() >= began[f"policies/{name}"]["config"].items()


@pytest.mark.parametrize(
    ("release", "name"),
    [("v1", "dqn"), ("v1", "pg"), ("v2-checkpoints", "dqn"), ("v3", "pg-grid"), ("v3", "ppo")],
)
def test_rllib_restores_a_policy_checkpoint_by_its_class_paths(stored, release, name):
    from ray.rllib.algorithms.algorithm import Algorithm

    from simultrans.nmt.server import serve

    saved = checkpoints(stored(release) / "gru/checkpoints" / name)[-1]
    pickled = (saved / "class_and_ctor_args.pkl").read_bytes()
    server = pickled[pickled.index(b"nmt-") :][:16].decode()
    with serve("gru/model", name=server):
        algorithm = Algorithm.from_checkpoint(str(saved))
        try:
            weights = load_file(saved / "policy/policy.safetensors")
            torch.testing.assert_close(dict(algorithm.policy().network.state_dict()), weights)
            algorithm.train()
            assert algorithm.sampled > step_of(saved)
            assert "return" in algorithm.validate()
        finally:
            algorithm.stop()


@pytest.mark.parametrize(
    ("release", "folder"),
    [
        ("v1", "dual/checkpoints/dual"),
        ("v2-checkpoints", "dual/checkpoints/dual"),
        ("v3", "judged/checkpoints/dual-distilled"),
    ],
)
def test_rllib_restores_a_dual_checkpoint_by_its_class_paths(stored, release, folder):
    from ray.rllib.algorithms.algorithm import Algorithm

    saved = checkpoints(stored(release) / folder)[-1]
    algorithm = Algorithm.from_checkpoint(str(saved))
    try:
        assert algorithm.sampled == step_of(saved)
        algorithm.train()
        assert algorithm.sampled > step_of(saved)
    finally:
        algorithm.stop()
