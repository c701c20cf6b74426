import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from simultrans.policies.specs import load_policy
from simultrans.recipes import quickstart


@pytest.mark.slow
def test_the_quickstart_and_the_command_that_it_suggests(cli, tmp_path, monkeypatch):
    """The whole path on t5-small, with too little training to say anything of the policy."""
    brief = ["steps=64", "envs_per_runner=8", "learning_starts=32", "validation_sentences=2"]
    brief += ["dense_sentences=4"]
    assert all(map(load_policy, quickstart._BASELINES))
    monkeypatch.setattr(quickstart, "_BASELINES", ("batch", "monotone", "wait-k:4"))
    monkeypatch.setattr(quickstart, "_TEST_ONE_IN", 30)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    result = cli("quickstart", *brief, "env_runners=0")
    assert result.ok, result.error
    assert "agreement" in result.out and "Frau" in result.out

    run = tmp_path / "runs" / "quickstart"
    scores = {row["policy"]: row for row in json.loads((run / "eval/scores.json").read_text())}
    assert scores["batch"]["BLEU"] > 99.9 and "policies/dqn" in scores
    assert scores["wait-k:4"]["BLEU"] > scores["monotone"]["BLEU"]
    assert "Agreement" in (run / "report.html").read_text()

    echo, _, command = result.out.splitlines()[-1].partition("|")
    sentence = shlex.split(echo)[1]
    tried = subprocess.run(
        shlex.split(command), input=sentence, cwd=tmp_path, capture_output=True, text=True
    )
    assert tried.returncode == 0 and len(tried.stdout.splitlines()) == 1 and tried.stdout.strip()
