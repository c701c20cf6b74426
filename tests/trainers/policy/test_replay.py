import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simultrans.trainers.policy.pg import group_advantages, returns_to_go
from simultrans.trainers.policy.replay import ArrayReplay
from simultrans.trainers.policy.runner import Rollout


@given(seed=st.integers(0, 999), n_step=st.integers(1, 4), capacity=st.integers(10, 120))
def test_every_sampled_transition_really_happened(seed, n_step, capacity):
    """Observations name their env and time, so each sample can be checked against the record."""
    rng, envs, length, rounds = np.random.default_rng(seed), 3, 5, 6
    rewards = rng.normal(size=(length * rounds, envs))
    terminated = rng.random(rewards.shape) < 0.25
    for t in range(1, len(terminated)):
        terminated[t] &= ~terminated[t - 1]
    valid = np.vstack([np.ones(envs, bool), ~terminated[:-1]])
    actions = rng.integers(2, size=rewards.shape)
    observations = np.stack(np.meshgrid(range(len(rewards) + 1), range(envs), indexing="ij"), 2)
    replay = ArrayReplay(capacity, 2, n_step, discount=0.9)
    for start in range(0, len(rewards), length):
        steps = (x[start : start + length] for x in (actions, rewards, terminated, valid, actions))
        replay.add(Rollout(observations[start : start + length + 1], *steps, []), 2.0)

    assert replay.rows <= valid.sum() + envs, "No observation is stored twice."
    batch = replay.sample(200, rng)
    for i, (t, env) in enumerate(batch["obs"].astype(int)):
        span = int(batch["n_step"][i])
        assert valid[t, env] and batch["actions"][i] == actions[t, env]
        assert not terminated[t : t + span - 1, env].any()
        assert batch["terminateds"][i] == terminated[t + span - 1, env]
        expected = 2 * sum(0.9**k * rewards[t + k, env] for k in range(span))
        assert batch["rewards"][i] == pytest.approx(expected, abs=1e-5)
        if not batch["terminateds"][i]:
            assert batch["new_obs"][i].tolist() == [t + span, env]
            assert span == min(n_step, length - t % length)


def test_a_restarted_runner_does_not_continue_its_predecessors_episodes():
    replay, yes = ArrayReplay(20, 1, 1, 1.0), np.ones((2, 1), bool)
    for first in (0, 10):
        observations = np.arange(first, first + 3, dtype=np.float16).reshape(3, 1, 1)
        replay.add(Rollout(observations, yes, yes, ~yes, yes, yes, []), 1.0)
    batch = replay.sample(100, np.random.default_rng(0))
    assert set(batch["obs"].ravel()) == {0, 1, 10, 11}
    assert (batch["new_obs"] == batch["obs"] + 1).all()


def test_returns_and_the_leave_one_out_baseline():
    assert returns_to_go(np.array([[1.0], [2.0], [4.0]]), 0.5)[:, 0].tolist() == [3, 4, 4]
    assert group_advantages(np.array([1.0, 2, 6, 5, 5, 5]), 3).tolist() == [-3, -1.5, 4.5, 0, 0, 0]
