"""What earlier releases stored still opens: v1 is commit 330b128, v2 ab7fc46 and v3 dc93927."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from released.releases import EXPECTED, each

from simultrans.data.corpus import Corpus
from simultrans.nmt.language_model import LanguageModel


@pytest.mark.parametrize(("release", "command"), each("printed"))
def test_stored_models_policies_and_guesses_give_what_they_gave(stored, cli, release, command):
    stored(release)
    assert cli(*command.split()).out == EXPECTED[release]["printed"][command] != ""


@pytest.mark.parametrize(("release", "command"), each("finished"), ids=lambda text: text[:40])
def test_finished_work_is_reused(stored, cli, release, command):
    folder = stored(release)
    kinds = ("*.safetensors", "*.parquet", "*.log", "*.jsonl")
    results = [path for kind in kinds for path in folder.rglob(kind) if path.stem != "segments"]
    before = {path: path.stat().st_mtime_ns for path in results}
    result = cli(*command.split())
    assert result.ok, result.error
    assert {path: path.stat().st_mtime_ns for path in results} == before


@pytest.mark.parametrize(
    ("release", "folder"),
    [
        ("v1", "evaluation"),
        ("v2", "evaluation"),
        ("v2", "talk-text"),
        ("v2", "talk-speech"),
        ("v3", "heard"),
    ],
)
def test_an_evaluation_gives_its_report(stored, cli, release, folder):
    stored(release)
    assert cli("report", folder).ok
    page = Path(folder, "report.html").read_text()
    digits = 1 if folder == "evaluation" else 2
    for row in json.loads(Path(folder, "scores.json").read_text()):
        assert f"{row['BLEU']:.{digits}f}" in page


@pytest.mark.parametrize(
    "case", EXPECTED["v1"]["envs"], ids=lambda case: case["arguments"]["model"]
)
def test_the_observations_are_what_stored_policies_were_trained_on(stored, case):
    stored("v1")
    env = gymnasium.make("simultrans:SimulTrans-v0", ending="closed", **case["arguments"])
    seen = [env.reset(seed=0)[0], *(env.step(step % 2)[0] for step in range(4))]
    np.testing.assert_allclose(seen, case["observations"], atol=5e-3)


def test_a_policy_over_t5_small_still_accepts_t5_small(stored, cli):
    stored("v1")
    options = ["--model", "google-t5/t5-small", "--policy", "t5/policies/dqn", "english.txt"]
    for extra in ([], ["--stream"]):
        assert len(cli("translate", *options, "--pair", "en-de", *extra).out.splitlines()) == 3
    assert "another model" in cli("translate", *options, "--pair", "en-fr").error


def test_the_corpus_and_the_language_model_open_whole(stored):
    stored("v1")
    corpus = Corpus(Path("corpus"))
    texts = corpus.texts("train", "en")
    assert len(texts) == corpus.info["sentences"]["train"] > 500
    assert corpus.tokens("train", "en")[0].tolist() == corpus.tokenizer("en").encode(texts[0])
    history = json.loads(Path("lms/lm/en/lm.json").read_text())["training"]["history"]
    perplexity = LanguageModel.load(Path("lms/lm/en")).perplexity(corpus.texts("valid", "en"))
    assert perplexity == pytest.approx(history[-1]["perplexity"], rel=1e-3)


def test_stored_grids_are_played(stored):
    stored("v3")
    env = gymnasium.make_vec("simultrans:SimulTransGrid-v0", num_envs=8, grids="gru/grids")
    env.reset(seed=0)
    scores = []
    for _ in range(40):
        infos = env.step(np.zeros(8, int))[-1]
        scores += infos["score"][infos["_score"]].tolist()
    assert len(scores) >= 8
    assert all(score < 1 for score in scores)


def test_a_dual_run_keeps_the_weights_of_its_judge(stored):
    from simultrans import DualTranslator

    stored("v3")
    models = Path("judged/models/dual")
    fitted = json.loads((models / "vf-en/model.json").read_text())["training"]["judge"]
    translator = DualTranslator(models / "vf-en", models / "en-vf", "lms/lm/en")
    assert translator.weights._asdict() == fitted["with_lm"]
