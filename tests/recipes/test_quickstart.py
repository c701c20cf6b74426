import json
import shlex
import subprocess

import pytest
import toy


@pytest.mark.slow
def test_the_quickstart_and_the_command_that_it_suggests(tmp_path):
    """The whole path on t5-small, with too little training to say anything of the policy."""
    brief = ["steps=64", "envs_per_runner=8", "learning_starts=32", "validation_sentences=2"]
    brief += ["dense_sentences=4"]
    result = toy.run_process("quickstart", *brief, cwd=tmp_path, text=True)
    assert result.returncode == 0, result.stderr
    assert "agreement" in result.stdout and "Frau" in result.stdout

    run = tmp_path / "runs" / "quickstart"
    scores = {row["policy"]: row for row in json.loads((run / "eval/scores.json").read_text())}
    assert scores["batch"]["BLEU"] > 99.9 and "policies/dqn" in scores
    assert scores["wait-k:4"]["BLEU"] > scores["monotone"]["BLEU"]
    assert "Agreement" in (run / "report.html").read_text()

    echo, _, command = result.stdout.splitlines()[-1].partition("|")
    sentence = shlex.split(echo)[1]
    tried = subprocess.run(
        shlex.split(command), input=sentence, cwd=tmp_path, capture_output=True, text=True
    )
    assert tried.returncode == 0 and len(tried.stdout.splitlines()) == 1 and tried.stdout.strip()
