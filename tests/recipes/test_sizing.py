"""What a job takes of a cluster when it is not told."""

import pytest

from simultrans.config import build
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import read_versioned
from simultrans.recipes.dual import DualRecipe
from simultrans.recipes.jobs import DualJob, PolicyJob
from simultrans.recipes.reading import read_recipe
from simultrans.recipes.recipe import Recipe
from simultrans.recipes.sizing import Free, servers_for, sized
from simultrans.trainers.dual.settings import dual_settings
from simultrans.trainers.policy.settings import policy_settings

TEXT = Sentences.of(["a b"] * 400, None)


def taken(free, jobs=1, preset="default", **values):
    job = PolicyJob("dqn", policy_settings(values, preset), "model", None, TEXT, TEXT)
    found = sized([job] * jobs, free)
    return (
        found[0].settings.env_runners,
        found[0].settings.envs_per_runner,
        servers_for(found, free),
    )


def test_runners_share_the_envs_and_servers_are_no_more_than_can_be_kept_busy():
    assert taken(Free(2, 0, 2)) == (1, 512, 1)
    assert taken(Free(9, 0, 9)) == (8, 64, 8)
    assert taken(Free(64, 8, 8)) == (16, 32, 8)
    assert taken(Free(15, 2, 2), jobs=3) == (4, 128, 2)
    assert taken(Free(2, 0, 2), preset="pretrained") == (0, 4096, 2)
    assert taken(Free(64, 0, 64), preset="pretrained", dense_sentences=20) == (0, 4096, 1)


def test_what_the_user_gives_stands():
    assert taken(Free(64, 8, 8), env_runners=1, servers=3) == (1, 512, 3)
    (job,) = sized([DualJob("dual", dual_settings({"env_runners": 1}), None)], Free(64, 8, 1))
    assert (job.settings.env_runners, job.settings.learner_gpus) == (1, 0)


@pytest.mark.parametrize(
    ("free", "wanted"),
    [((2, 0), (1, 0, 0)), ((6, 0), (5, 0, 0)), ((16, 1), (1, 0.5, 0.5)), ((64, 8), (7, 1, 1))],
)
def test_dual_learning_takes_the_gpus_or_else_the_cores(free, wanted):
    (job,) = sized([DualJob("dual", dual_settings({}), None)], Free(*free, 1))
    assert (job.settings.env_runners, job.settings.runner_gpus, job.settings.learner_gpus) == wanted


@pytest.mark.parametrize("name", ["thesis-en-de", "dual-wmt14-small"])
def test_a_papers_recipe_asks_for_its_gpu_and_sets_our_figures_beside_the_papers(
    name, tmp_path, monkeypatch
):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    recipe = build(DualRecipe if "dual" in name else Recipe, read_recipe(name))
    with pytest.raises(UserError, match="entrypoint-num-gpus"):
        recipe.check_hardware()
    recipe.published.write({"batch": {"return": 0.2}, "nmt": {"en-fr": 20.0}}, tmp_path)
    rows = read_versioned(tmp_path / "published.json", "published")["rows"]
    known = [(row["published"], row["ours"]) for row in rows if row["ours"]]
    assert known == [(25.32, 20.0) if "dual" in name else (0.5847, 0.2)]
