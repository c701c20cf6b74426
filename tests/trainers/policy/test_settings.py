"""What a preset says is what runs."""

from pathlib import Path

import pytest

from simultrans.errors import UserError
from simultrans.trainers.dual.settings import dual_settings, system_settings
from simultrans.trainers.policy.presets import POLICY_PRESETS
from simultrans.trainers.policy.settings import PolicySettings, policy_settings

REWARDS = Path(__file__).parents[3] / "examples/my_reward.py"
TABLES = [(preset, learner) for preset, each in POLICY_PRESETS.items() for learner in each]
CHANGES = [
    {"features": "named"},
    {"features": "idea.py:Mine"},
    {"features": "live+idea.py:Mine"},
    {"network": "idea.py:Net"},
    {"reward": "bleu"},
    {"reward": f"{REWARDS}:Careful"},
    {"reward": "idea.py:Mine"},
    {"latency": "waits"},
    {"phrases": True},
    {"dense_sentences": 0},
    {"warm_start": 100},
    {"seed": 3},
]


@pytest.mark.parametrize(("preset", "learner"), TABLES)
def test_a_preset_is_its_table_over_the_defaults(preset, learner):
    settings = policy_settings({"preset": preset, "learner": learner, "warm_start": 0})
    assert settings == PolicySettings(learner=learner, **POLICY_PRESETS[preset][learner])


@pytest.mark.parametrize("change", CHANGES, ids=str)
@pytest.mark.parametrize(("preset", "learner"), TABLES)
def test_a_key_changes_only_itself_or_is_refused(preset, learner, change):
    given = {"preset": preset, "learner": learner, "warm_start": 0}
    try:
        changed = policy_settings(given | change)
    except UserError:
        assert change != {"seed": 3}
    else:
        assert changed.model_dump() == policy_settings(given).model_dump() | change


@pytest.mark.parametrize(
    "change",
    [
        {"learner": "ppo"},
        {"reward": "bleu"},
        {"latency": "waits"},
        {"reward": f"{REWARDS}:Punctual"},
    ],
)
def test_what_grids_cannot_serve_is_refused_and_the_remedy_works(change):
    with pytest.raises(UserError, match=r"37 hours of a CPU core.*preset=real"):
        policy_settings(change, "pretrained")
    assert policy_settings(change | {"preset": "real"}, "pretrained").env == "real"


def test_plug_ins_that_grids_can_serve_stay_on_them():
    own = {"features": "live+idea.py:Mine", "reward": f"{REWARDS}:Careful", "network": "idea.py:N"}
    settings = policy_settings(own, "pretrained")
    assert (settings.env, settings.steps, settings.wait_penalty) == ("grid", 6_000_000, 0.015)


def test_the_real_env_is_never_given_the_millions_of_steps_of_a_grid():
    for values in ({"env": "real"}, {"env": "real", "features": "live"}):
        assert policy_settings(values, "pretrained").steps < 100_000
        with pytest.raises(UserError, match="sized for stored grids"):
            policy_settings(values | {"preset": "pretrained"})


@pytest.mark.parametrize("pretrained", [False, True])
def test_distilling_refuses_the_keys_that_only_the_game_uses(pretrained):
    with pytest.raises(UserError, match="alpha belongs to the round-trip game"):
        system_settings("dual", {"alpha": 0.5}, "", pretrained, preset="distil")
    assert dual_settings({"alpha": 0.5, "preset": "game"}, "", pretrained, "distil").alpha == 0.5
