"""A real cluster of two nodes: jobs, placement, and processes killed in mid-training.

The head has no CPUs, so all work lands on the other node.
"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
import toy
import yaml
from ray import tune
from ray.cluster_utils import Cluster
from ray.rllib.algorithms.algorithm import Algorithm
from serving import eventually

from simultrans.cluster.session import environment, private_environment, scratch_home
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import Bundle
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.nmt.server import serve
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.runner import SampleRequest
from simultrans.trainers.policy.settings import policy_settings

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TRAIN = Sentences.of(*zip(*toy.pairs(100, 10), strict=True))
BRIEF = {"envs_per_runner": 16, "learning_starts": 100, "batch_size": 64, "steps": 600}
CALLBACK = """
from pathlib import Path
from ray import tune

class Log(tune.Callback):
    def on_trial_complete(self, trial, **info):
        Path({!r}).write_text(str(trial.config["wait_penalty"]))
"""


class TwoNodes(Cluster):
    def add_worker(self):
        self.worker = self.add_node(num_cpus=3, num_gpus=1, **self.options())

    def options(self):
        # Ray's socket paths must be short.
        return {
            "object_store_memory": 200 << 20,
            "dashboard_agent_listen_port": 0,  # Another Ray on this machine may hold the usual one.
            "temp_dir": tempfile.mkdtemp(dir=self.scratch, prefix=""),
        }


@pytest.fixture(scope="module")
def cluster():
    with (
        tempfile.TemporaryDirectory() as home,
        environment(private_environment() | scratch_home(Path(home))),
    ):
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        nodes = TwoNodes()
        nodes.scratch = home
        try:
            quick = {"health_check_period_ms": 500, "health_check_failure_threshold": 4}
            nodes.add_node(
                num_cpus=0,
                include_dashboard=True,
                dashboard_port=0,
                _system_config=quick,
                **nodes.options(),
            )
            nodes.add_worker()
            ray.init(nodes.address, log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def actors(kind):
    return [a for a in ray._private.state.actors().values() if a["ActorClassName"] == kind]


def submit(cluster, tmp_path, *arguments):
    """As the docs do, except that the nodes have the dependencies already."""
    # With several Rays on one machine, the address that Ray gives a job can be another one's.
    arguments = (*arguments, "--address", cluster.address)
    runtime = yaml.safe_load((ROOT / "deploy/runtime-env.yaml").read_text())
    del runtime["pip"]
    (tmp_path / "env.yaml").write_text(json.dumps(runtime))
    command = [
        Path(sys.executable).with_name("ray"),
        "job",
        "submit",
        "--address",
        f"http://{cluster.webui_url}",
    ]
    command += ["--runtime-env", tmp_path / "env.yaml", "--working-dir", ".", "--"]
    return subprocess.run(
        [*command, *toy.command(*arguments)], cwd=ROOT, capture_output=True, text=True, timeout=300
    )


def test_jobs_roll_out_on_the_other_node(cluster, toy_model, toy_corpus, dual_run, tmp_path):
    (tmp_path / "log.py").write_text(CALLBACK.format(str(tmp_path / "seen")))
    policy = ["sweep", "--model", toy_model, "--corpus", toy_corpus.folder, "--over=beta=0.1"]
    policy += ["--preset=pretrained", "features=live+examples/my_features.py:Clause"]
    policy += ["dense_sentences=10", "env_runners=1", f"--callback={tmp_path}/log.py:Log"]
    policy += [*toy.assignments(BRIEF), "validation_sentences=5", "--out"]
    result = submit(cluster, tmp_path, *policy, bucket := (tmp_path / "bucket").as_uri())
    assert result.returncode == 0, result.stdout + result.stderr
    assert (tmp_path / "bucket/policies/dqn-wait_penalty-0.1/code/my_features.py").exists()
    (trial,) = tune.ResultGrid(tune.ExperimentAnalysis(f"{bucket}/sweeps/wait_penalty"))
    assert "gain" in trial.metrics and (tmp_path / "seen").read_text() == "0.1"

    @ray.remote(num_cpus=1)
    def validate(checkpoint):
        with checkpoint.unpacked() as folder:
            algorithm = Algorithm.from_checkpoint(str(folder))
        try:
            return algorithm.validate()["return"]
        finally:
            algorithm.stop()

    found = ray.get(validate.remote(Bundle.of(Path(trial.checkpoint.path))))
    assert found == pytest.approx(trial.metrics["return"])
    assert [a["State"] for a in actors("NMTServer")] == ["DEAD"], "The job cleans up after itself."

    run = shutil.copytree(dual_run.run, tmp_path / "dual")
    brief = [f"systems.{name}=null" for name in ("continued", "pseudo", "joint")]
    brief += ["systems.dual.steps=120", "evaluate.sentences=5", "evaluate.policies=[]"]
    brief += ["systems.dual.runner_gpus=0.5"]
    result = submit(cluster, tmp_path, "run", dual_run.recipe, "--out", run, *brief)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (run / "models/dual/en-vf/model.json").exists() and (run / "report.html").exists()

    # With a remote runner the driver samples nothing, so these made every step that was trained on.
    for kind in ("ArrayEnvRunner", "RoundTripRunner"):
        assert {a["Address"]["NodeID"] for a in actors(kind)} == {cluster.worker.node_id}


def test_an_impossible_request_fails_at_once_with_the_arithmetic(
    cluster, cli, toy_model, toy_corpus, tmp_path
):
    options = [
        "train-policy",
        "--model",
        toy_model,
        "--corpus",
        toy_corpus.folder,
        "--out",
        tmp_path,
    ]
    error = cli(*options, "servers=2", "server_gpus=0.5", "learner_gpus=0.25").error
    assert "needs 1.25 GPUs (1 × 0.25 for learners + 2 × 0.5 for NMT servers)" in error
    assert (
        "needs 4 CPUs (2 × 1 for env runners + 2 × 1 for learners)"
        in cli(*options, "env_runners=2", "learners=2").error
    )


def test_dual_runners_ask_for_their_share_of_a_gpu(cluster, cli, dual_run, tmp_path):
    run = shutil.copytree(dual_run.run, tmp_path / "dual")
    wanted = [f"systems.{name}=null" for name in ("continued", "pseudo", "joint")]
    wanted += ["systems.dual.env_runners=3", "systems.dual.runner_gpus=0.5"]
    error = cli("run", dual_run.recipe, "--out", run, *wanted).error
    assert "needs 1.5 GPUs (3 × 0.5 for env runners)" in error


def test_a_wait_for_a_gpu_that_is_held_says_so_and_ends(
    cluster, cli, toy_model, toy_corpus, tmp_path, monkeypatch
):
    """As --entrypoint-num-gpus holds one."""
    monkeypatch.setenv("SIMULTRANS_WAIT_SECONDS", "2")
    held = ray.util.placement_group([{"GPU": 1}])
    try:
        assert held.wait(60)
        eventually(lambda: not ray.available_resources().get("GPU"))
        options = ["--model", toy_model, "--corpus", toy_corpus.folder, "--out", tmp_path]
        result = cli("train-policy", *options, "--address", cluster.address, "learner_gpus=1")
    finally:
        ray.util.remove_placement_group(held)
    assert "Waiting up to 2 s" in result.err and "1 GPUs) for learners" in result.error
    assert "0 GPUs are free" in result.error and "--entrypoint-num-gpus" in result.error


def pid_of(actor):
    return ray.get(actor.__ray_call__.remote(lambda self: os.getpid()))


def train_until(algorithm, condition):
    for _ in range(200):
        before = algorithm.sampled
        algorithm.train()
        if algorithm.sampled > before and condition():
            return
    pytest.fail("Training did not recover.")


def test_training_outlives_a_server_a_runner_and_a_node(cluster, toy_model):
    settings = policy_settings(BRIEF | {"env_runners": 2, "steps": 10**6})
    eventually(lambda: ray.available_resources().get("GPU") == 1)  # Ray frees it a little late.
    with serve(toy_model, servers=2) as name:
        servers = RemoteTranslator(name).actors
        # The GPU is only declared, but Ray shares it out as it would a real one.
        held = [
            s.__ray_call__.remote(lambda _: ray.get_runtime_context().get_assigned_resources())
            for s in servers
        ]
        assert [resources["GPU"] for resources in ray.get(held)] == [0.5, 0.5]
        algorithm = algorithm_config(settings, name, TRAIN).build_algo()
        runners = algorithm.env_runner_group
        algorithm.train()
        assert all(s["calls"] > 0 for s in ray.get([s.statistics.remote() for s in servers]))

        # The same order twice, with a server killed in the middle of the second.
        order = SampleRequest(algorithm._weights(), (1,), None, 0.5)
        victim = pid_of(servers[0])

        def play(runner, kills):
            env = runner.env.unwrapped
            env._autoreset, step, calls = False, env.step, itertools.count()

            def lethal(actions):
                if kills and next(calls) == 3 and runner.worker_index == 1:
                    os.kill(victim, signal.SIGKILL)
                return step(actions)

            env.step = lethal
            try:
                return runner.collect(order)
            finally:
                env._autoreset, env.step, runner._observation = True, step, None

        calm, shaken = (algorithm.on_runners(partial(play, kills=kills)) for kills in (False, True))
        assert pid_of(servers[0]) != victim
        for expected, found in zip(calm, shaken, strict=True):
            assert (found.actions == expected.actions).all()
            np.testing.assert_allclose(found.rewards, expected.rewards, atol=1e-6)
            np.testing.assert_allclose(found.observations, expected.observations, atol=0.02)

        os.kill(algorithm.on_runners(lambda _: os.getpid())[0], signal.SIGKILL)
        train_until(
            algorithm,
            lambda: (
                runners.num_remote_worker_restarts() == 1
                and runners.num_healthy_remote_workers() == 2
            ),
        )

        cluster.remove_node(cluster.worker, allow_graceful=False)
        cluster.add_worker()
        train_until(
            algorithm,
            lambda: (
                runners.num_remote_worker_restarts() == 3
                and runners.num_healthy_remote_workers() == 2
            ),
        )
        where = algorithm.on_runners(lambda _: ray.get_runtime_context().get_node_id())
        assert where == [cluster.worker.node_id] * 2

        ray.kill(servers[0])
        train_until(algorithm, lambda: True)  # On the pool's other server.
        ray.kill(servers[1])
        with pytest.raises(UserError, match=r"NMT server.*dead"):
            algorithm.train()
        algorithm.stop()


@pytest.mark.parametrize(("gpus", "asks"), [(0, False), (0.5, True)])
def test_only_a_server_that_holds_a_gpu_looks_for_one(cluster, toy_model, gpus, asks):
    def probe(_):
        from simultrans.nmt.remote import actor

        asked, files = [], [ray.put(Bundle.of(toy_model))]
        actor.best_device = lambda: asked.append(True) or torch.device("cpu")
        options = {"pair": None, "prompt": None, "precision": "float32", "cache_mb": 1}
        actor.NMTServer("toy", files, 1, options)
        return bool(asked)

    with serve(toy_model, gpus=gpus) as name:
        assert ray.get(RemoteTranslator(name).actors[0].__ray_call__.remote(probe)) == asks


def test_a_server_that_cannot_start_times_out(cluster, toy_model):
    with serve(toy_model, cpus=99) as name, pytest.raises(UserError, match="not answered for 1 s"):
        RemoteTranslator(name, timeout=1)


@pytest.mark.parametrize(
    "gpus",
    [
        0,
        pytest.param(
            0.4, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="Needs a GPU.")
        ),
    ],
)
def test_remote_learners_stay_in_step(cluster, toy_model, gpus):
    learners = 1 if gpus else 2  # NCCL cannot put two on one GPU.
    values = BRIEF | {"env_runners": 0, "learners": learners, "learner_gpus": gpus}
    with serve(toy_model, gpus=gpus) as name:
        algorithm = algorithm_config(policy_settings(values), name, TRAIN).build_algo()
        first = algorithm.policy().network.scores.weight
        train_until(algorithm, lambda: algorithm.sampled > 300)
        held = algorithm.learner_group.foreach_learner(
            lambda learner: (
                learner._device.type,
                learner.module["default_policy"].unwrapped().network.scores.weight.cpu(),
            )
        )
        last = algorithm.policy().network.scores.weight
        device = ray.get(RemoteTranslator(name).actors[0].statistics.remote())["device"]
        algorithm.stop()
    assert not torch.equal(first, last) and device == ("cuda" if gpus else "cpu")
    assert [(kind, torch.equal(w, last)) for kind, w in (r.get() for r in held)] == [
        (device, True)
    ] * learners
