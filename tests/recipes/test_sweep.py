import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import toy
from ray import tune

from simultrans import policy_for_lag
from simultrans.checkpoints import checkpoints
from simultrans.errors import UserError
from simultrans.policies.specs import load_policy
from simultrans.recipes.sweep import parse_grid

BRIEF = {
    "env_runners": 0,
    "envs_per_runner": 32,
    "learning_starts": 200,
    "validation_sentences": 10,
}


def test_a_grid_is_parsed():
    assert parse_grid(["beta=0.1,0.2,0.1", "layers=[8],[8,4]"]) == {
        "wait_penalty": [0.1, 0.2],
        "layers": [[8], [8, 4]],
    }
    for bad in ("seed", "seed=", "seed=[", "servers=1,2"):
        with pytest.raises(UserError):
            parse_grid([bad])


@pytest.mark.slow
def test_a_sweep_killed_halfway_resumes_elsewhere_and_redoes_nothing(toy_model, cli, tmp_path):
    toy.write_pairs(tmp_path, "text", toy.pairs(400, 1))
    recipe = {"pair": "vf-en", "train": ["text.vf", "text.en"], "model": str(toy_model)}
    recipe["policy"] = BRIEF | {
        "steps": 4000,
        "validate_every": 1000,
        "reward_scale": 1,
        "batch_size": 128,
        "learning_rate": 0.005,
    }
    recipe["evaluate"] = {"baselines": ["batch", "wait-k:1", "wait-k:4"]}
    (tmp_path / "mine.yaml").write_text(json.dumps(recipe))
    command = ["sweep", tmp_path / "mine.yaml", "--over", "beta=0.02,2", "--concurrent=1", "--out"]
    run, names = tmp_path / "run", ["dqn-wait_penalty-0.02", "dqn-wait_penalty-2"]

    with subprocess.Popen(toy.command(*command, run)) as driver:
        while not checkpoints(run / "checkpoints" / names[1]):
            assert driver.poll() is None
            time.sleep(0.02)
        family = psutil.Process(driver.pid).children(recursive=True)
        agents = [process for process in family if "Agent" in "".join(process.cmdline()[:1])]
        driver.kill()
    # Ray's two agents outlast a killed raylet. They hold nothing of ours.
    assert not toy.survivors([process for process in family if process not in agents])
    for agent in agents:
        with contextlib.suppress(psutil.NoSuchProcess):
            agent.kill()
    finished = (run / "policies" / names[0] / "policy.json").stat().st_mtime_ns
    reached = checkpoints(run / "checkpoints" / names[1])[-1]
    history = json.loads((reached / "progress.json").read_text())["history"]
    assert not (run / "policies" / names[1]).exists()

    run = run.rename(tmp_path / "moved")
    result = cli(*command, run)
    assert result.ok and f"{names[0]}, step" not in result.err, result.error
    assert (run / "policies" / names[0] / "policy.json").stat().st_mtime_ns == finished
    resumed = json.loads((run / "policies" / names[1] / "policy.json").read_text())["training"]
    assert resumed["history"][: len(history)] == history != resumed["history"]

    sweep = run / "sweeps" / "wait_penalty"
    quick, careful = json.loads((sweep / "sweep.json").read_text())["trials"]
    assert (quick["trial"], careful["trial"]) == (names[1], names[0]), "By rising latency."
    assert quick["scores"]["BLEU"] < careful["scores"]["BLEU"] and quick["scores"]["frontier"]
    assert "<b>validation</b>" in (sweep / "report.html").read_text()
    assert policy_for_lag(sweep, 99).folder == run / "policies" / names[0]
    results = tune.ResultGrid(tune.ExperimentAnalysis(str(sweep)))
    assert sorted(each.config["wait_penalty"] for each in results) == [0.02, 2]
    best = results.get_best_result("BLEU", "max")
    assert best.metrics["folder"] == careful["folder"] and len(best.metrics_dataframe) == 5
    kept = load_policy(best.checkpoint.path).training["steps"]
    assert kept == load_policy(str(run / careful["folder"])).training["steps"]
    events = b"".join(file.read_bytes() for file in Path(best.path).glob("events.*"))
    assert b"hparams" in events and b"wait_penalty" in events
    assert "its own --name" in cli(*command, run, "--over", "seed=1", "--name=wait_penalty").error


@pytest.mark.slow
@pytest.mark.long
def test_an_alpha_sweep_ranks_by_bleu_stops_early_and_outlives_a_failure(dual_run, cli, tmp_path):
    run = shutil.copytree(dual_run.run, tmp_path / "run")
    brief = {"env_runners": 0, "steps": 400, "validate_every": 40, "validation_sentences": 5}
    brief |= {"optimizer": "sgd", "anneal": False, "forward_rate": 0}
    grid = ["--over", "alpha=0.1,0.9", "--over", "backward_rate=5,1e+30", "--patience=2"]
    overrides = [f"systems.dual.{assignment}" for assignment in toy.assignments(brief)]
    result = cli("sweep", dual_run.recipe, *grid, "--out", run, "--name=alpha", *overrides)
    assert "2 of the trials failed" in result.error and "diverged" in result.error
    trials = json.loads((run / "sweeps/alpha/sweep.json").read_text())["trials"]
    assert len(trials) == 2 and trials[0]["scores"]["BLEU"] >= trials[1]["scores"]["BLEU"]
    training = json.loads((run / trials[0]["folder"] / "vf-en/model.json").read_text())["training"]
    assert len(training["history"]) == 3 and training["steps"] == 0, "So high a rate only harms."
    assert "Validation BLEU of each trial" in (run / "sweeps/alpha/report.html").read_text()


@pytest.mark.slow
@pytest.mark.long
def test_the_plain_tuner_example(toy_model, tmp_path):
    files = toy.write_pairs(tmp_path, "text", toy.pairs(50, 1))
    script = Path(__file__).parents[2] / "examples" / "tune_beta.py"
    brief = toy.assignments(BRIEF | {"steps": 400, "validate_every": 400})
    result = subprocess.run(
        [sys.executable, script, toy_model, *files, tmp_path / "out", *brief],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if line.startswith("β")]
    assert len(lines) == 2 and all(
        Path(line.split("; ")[1], "policy/policy.json").exists() for line in lines
    )
