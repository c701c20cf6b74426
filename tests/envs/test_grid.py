"""Stored grids, and the env over talks, against the real env and the real session."""

import zlib
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
import torch
import toy
from gymnasium.utils.env_checker import check_env

from simultrans import LiveTranslator
from simultrans.envs import passages
from simultrans.envs.labels import Arrival, Grid, label
from simultrans.envs.talk import validate_on
from simultrans.errors import UserError
from simultrans.live.inputs import Input
from simultrans.nmt.loading import load_translator
from simultrans.policies.base import Policy
from simultrans.policies.features.live import SEEN
from simultrans.policies.machine import Action
from simultrans.policies.specs import for_translator, load_policy
from simultrans.policies.stability import Stability
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.runner import final_scores

SOURCES = [source for source, _ in toy.pairs(12, 7)]
ENGLISH = [
    "My sister has bought a house near the sea.",
    "The train is late again today.",
    "We are waiting for the bus, and it is raining.",
]
WAIT, COMMIT, DOUBT, END = range(4)


@pytest.fixture(scope="module")
def t5():
    return load_translator("google-t5/t5-small", "en-de")


@pytest.fixture(scope="module")
def grid(translator):
    return label(translator, [Arrival.of_text(source.split()) for source in SOURCES])


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    return toy.write_talks(tmp_path_factory.mktemp("talks"), 3, 0)


def stored(count, grids, **options):
    return gymnasium.make_vec("simultrans:SimulTransGrid-v0", count, grids=grids, **options)


class Everything:
    """Features and a reward that depend on all that a plug-in is shown."""

    names = ("source", "words", "candidate", "probability", "lag", "unchanged")

    def observe(self, state):
        texts = (" ".join(state.source), " ".join(state.words), state.candidate)
        codes = (zlib.crc32(text.encode()) % 97 / 10 for text in texts)
        return [*codes, state.probability, state.lag, state.features["unchanged"]]

    def loss(self, commit):
        return 2 - commit.support + (sum(self.observe(commit.state)) + len(commit.source)) / 50


PLUGGED = {"features": f"live+{__file__}:Everything", "reward": f"{__file__}:Everything"}


@pytest.mark.parametrize("own", [{"latency": "LAAL"}, {"latency": "DAL"}, PLUGGED], ids=range(3))
def test_a_grid_shows_and_scores_what_the_real_env_does(t5, own):
    """On random paths whose every word is the whole sentence's, as the grid takes them to be."""
    task = {"features": "live", "reward": "support", "autoreset": False} | own
    options, rng = {"index": list(range(len(ENGLISH))), "lag": 3}, np.random.default_rng(0)
    real = gymnasium.make_vec(
        "simultrans:SimulTrans-v0", len(ENGLISH), model=t5, sources=ENGLISH, **task
    )
    grid = label(t5, [Arrival.of_text(source.split()) for source in ENGLISH])
    envs = real, stored(len(ENGLISH), grid, **task)
    (seen, _), (replayed, _) = (env.reset(options=options) for env in envs)
    scores, done, commits = ([], []), np.zeros(len(ENGLISH), bool), 0
    while not done.all():
        np.testing.assert_allclose(seen, replayed, atol=0.01)
        right = [not e.machine.done and e.machine.confirms(e.reference) for e in real._episodes]
        actions = (right & (rng.random(len(done)) < 0.7)).astype(int)
        (seen, _, done, _, infos), (replayed, _, ended, _, own) = (e.step(actions) for e in envs)
        commits += actions.sum()
        assert (done == ended).all()
        for found, info in zip(scores, (infos, own), strict=True):
            found += info["score"][info["_score"]].tolist() if "score" in info else []
    assert commits > 8 and len(scores[0]) == len(ENGLISH)
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_any_play_ends_and_its_rewards_sum_to_its_score_less_a_constant(translator, grid, talks):
    live = passages.listening_session(translator)
    heard = [s for p in toy.passages(talks, translator.info) for s in passages.sources(live, p)]
    assert [" ".join(source.truth) for source in heard] == [s for s, _ in toy.pairs(12, 0)]
    env = stored(24 * 8, Grid.join([grid, label(translator, heard)]), autoreset=False)
    env.reset(options={"index": np.arange(24).repeat(8), "lag": 4})
    rng, total, scores = np.random.default_rng(0), 0, 0
    for _ in range(60):
        _, rewards, done, _, infos = env.step(rng.integers(4, size=env.num_envs))
        total, scores = total + rewards, scores + infos["score"]
    assert done.all() and (scores.reshape(24, 8).std(axis=1) > 0).all()
    assert (scores - total).reshape(24, 8).std(axis=1).max() < 1e-9


def test_grids_are_stored_with_a_version_and_mistakes_are_named(grid, tmp_path):
    grid.save(tmp_path / "a.safetensors")
    first, again = (stored(4, each).reset(seed=1)[0] for each in (grid, tmp_path))
    np.testing.assert_array_equal(first, again)
    with pytest.raises(UserError, match="Grids cannot serve latency=waits"):
        stored(4, grid, latency="waits")
    with pytest.raises(UserError, match="holds no grids"):
        stored(4, tmp_path / "none")
    safetensors.numpy.save_file({"format_version": np.array(99)}, tmp_path / "a.safetensors")
    with pytest.raises(UserError, match="Upgrade"):
        stored(4, tmp_path)


def test_the_single_env_plays_as_the_vector_one(grid):
    env = gymnasium.make("simultrans:SimulTransGrid-v0", grids=grid).unwrapped
    check_env(env, skip_render_check=True)
    vector = stored(1, grid)
    (seen, _), done = env.reset(options={"index": 3, "lag": 2}), False
    expected, _ = vector.reset(options={"index": [3], "lag": 2})
    for action in [WAIT, COMMIT] * 30:
        if not done:
            np.testing.assert_array_equal(seen, expected[0])
            seen, reward, done, _, info = env.step(action)
            expected, rewards, _, _, infos = vector.step([action])
            assert reward == rewards[0]
    assert info == {"score": infos["score"][0]}


def test_an_earlier_releases_grids_are_labelled_again_only_for_a_plug_in(translator, tmp_path):
    sources = [Arrival.of_text(source.split()) for source in SOURCES[:3]]
    old = replace(label(translator, sources), words=np.zeros(0, np.uint8))
    with pytest.raises(UserError, match="hold no words"):
        stored(1, old, **PLUGGED)
    dense.labelled([lambda _: old], sources, tmp_path, translator.info)
    again = [lambda shard: label(translator, shard)], sources, tmp_path, translator.info
    assert not dense.labelled(*again).has_words and dense.labelled(*again, True).has_words


@pytest.mark.parametrize("name", ["SimulTrans-v0", "SimulTransGrid-v0", "SimulTransTalk-v0"])
def test_rllibs_own_runner_samples_each_env(translator, grid, talks, name):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    text = {"talks": talks} if "Talk" in name else {"sources": SOURCES}
    given = {"grids": grid} if "Grid" in name else {"model": translator, **text}
    config = PPOConfig().environment(f"simultrans:{name}", env_config=given)
    episodes = SingleAgentEnvRunner(config=config).sample(num_episodes=2)
    assert [episode.is_terminated for episode in episodes] == [True, True]


def test_the_env_over_talks_plays_as_the_session_does(translator, talks):
    env = gymnasium.make("simultrans:SimulTransTalk-v0", talks=talks, model=translator).unwrapped
    check_env(env, skip_render_check=True)
    policy, scores = load_policy("auto:3"), []
    assert len(env.passages) == 12 and policy.observer.english
    assert not for_translator(policy, "auto", translator.info).observer.english
    for index in range(12):
        (seen, _), done = env.reset(options={"index": index, "lag": policy.dial}), False
        while not done:
            action = int(policy.network(torch.from_numpy(seen[None]))[0].argmax())
            seen, _, done, _, info = env.step(action)
        scores.append((100 * info["bleu"], info["LongYAAL"]))
    served = validate_on(translator, policy, env.passages, 0.022)
    np.testing.assert_allclose(np.mean(scores, axis=0), [served["BLEU"], served["LongYAAL"]])


def test_trusting_a_doubtful_word_costs_quality_and_doubting_it_costs_seconds(translator, talks):
    env = gymnasium.make("simultrans:SimulTransTalk-v0", talks=talks, model=translator).unwrapped

    def play(doubts):
        outcomes = []
        for index in range(12):
            (seen, _), done = env.reset(options={"index": index}), False
            while not done:
                source, written = env._machine.source, env._machine.written
                ready = written < len(source) and any(word in toy.VERBS for word in source)
                action = DOUBT if doubts and seen[SEEN.index("may_doubt")] else int(ready)
                seen, _, done, _, info = env.step(action)
            outcomes.append((info["bleu"], info["LongYAAL"]))
        return np.mean(outcomes, axis=0)

    (hasty_bleu, hasty_lag), (bleu, lag) = play(False), play(True)
    assert bleu > 0.9 > hasty_bleu and lag > hasty_lag


class Ending(Policy):
    """Believes every closing mark, and then writes what the model is sure of."""

    family, listens = "ending", True

    def request(self, machine):
        return machine.request(1)

    def decide(self, machines):
        (machine,) = machines
        if Action.END in machine.guess.readings:
            return [Action.END]
        return [Action(bool(machine.guess.reading) and machine.candidate.probability > 0.4)]


def test_an_end_that_is_believed_brings_words_early_and_a_wrong_one_loses_none(t5):
    live = LiveTranslator(t5, Ending())
    for rest, wanted in (("", "Haus gekauft."), (" near the sea", "des Meeres.")):
        stream, said = live.stream(), " My sister has bought a house"
        early = stream.take(
            Input("", 2, start=0, draft=said, stability=Stability((1.0,) * 6, 0.2, "."))
        )
        assert live.join(early) == "Meine Schwester hat ein Haus gekauft"
        late = stream.take(Input(f"{said}{rest}.", 4, True, start=0, draft=""))
        assert live.join(early + late).endswith(wanted) and live.join(early + late).count(".") == 1


def test_neither_hurrying_nor_writing_nothing_beats_the_shipped_policy(t5):
    """An episode lasts until its source ends, so no policy can stop early."""
    network = load_policy("auto").network
    task = {"features": "live", "reward": "support", "wait_penalty": 0.015, "autoreset": False}
    env = gymnasium.make_vec(
        "simultrans:SimulTrans-v0", len(ENGLISH), model=t5, sources=ENGLISH, **task
    )

    def score(choose):
        observations, _ = env.reset(options={"index": list(range(len(ENGLISH))), "lag": 3})
        scores = []
        while len(scores) < len(ENGLISH):
            observations, *_, infos = env.step(choose(observations))
            scores += final_scores(infos)
        return np.mean(scores)

    learnt = score(lambda seen: network(torch.from_numpy(seen))[0].argmax(1).numpy())
    assert all(
        learnt > score(lambda seen, a=action: np.full(len(seen), a)) for action in (WAIT, COMMIT)
    )
