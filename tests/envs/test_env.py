import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import sacrebleu
import toy
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans.errors import UserError
from simultrans.metrics.latency import sentence_latency
from simultrans.nmt.loops import closes_loop
from simultrans.policies.machine import length_cap

SOURCES, REFERENCES = map(list, zip(*toy.pairs(12, 3), ("ana", "ann"), strict=True))
sentences = st.lists(st.sampled_from(list(toy.WORDS)), min_size=1, max_size=5)
scripts = st.lists(st.integers(0, 2), min_size=1, max_size=12)
pacings = st.sampled_from(["read-write", "thesis"])


def make(translator, sources=SOURCES, references=REFERENCES, **options):
    options = {"features": "both"} | options
    return gymnasium.make(
        "SimulTrans-v0", model=translator, sources=sources, references=references, **options
    )


def play(env, script, index=0):
    """Repeat the script to the end. Returns (observation, reward, text) per step, and the info."""
    steps = [(env.reset(options={"index": index})[0], 0.0, env.render())]
    while True:
        action = script[(len(steps) - 1) % len(script)] % env.action_space.n
        observation, reward, terminated, truncated, info = env.step(action)
        steps.append((observation, reward, env.render()))
        assert observation in env.observation_space and not truncated
        if terminated:
            return steps, info


@pytest.mark.parametrize(
    "options", [{}, {"pacing": "thesis"}, {"phrases": True, "reward": "regret"}]
)
def test_check_env(translator, options):
    check_env(make(translator, render_mode="ansi", **options).unwrapped)


@settings(max_examples=5)
@given(shared=sentences, one=sentences, other=sentences, script=scripts, pacing=pacings)
def test_no_look_ahead(untrained, shared, one, other, script, pacing):
    """Until two sources part, neither their rest, their length nor their reference shows."""
    seen = []
    for rest, reference in ((one, "ann sees"), (other, "bob buys bread again and again")):
        source = " ".join(shared + rest)
        options = {"pacing": pacing, "features": "both", "reward": "regret", "phrases": True}
        steps, _ = play(
            make(untrained, [source], [reference], render_mode="ansi", **options), script
        )
        within = [s for s in steps if len(s[2].splitlines()[0].split()) - 1 <= len(shared)]
        seen.append(within)
    assert [text for _, _, text in seen[0]] == [text for _, _, text in seen[1]] != []
    np.testing.assert_allclose(*([o for o, _, _ in steps] for steps in seen), atol=5e-3)


@settings(max_examples=8)
@given(words=sentences, script=scripts, pacing=pacings)
def test_emitted_words_never_change(untrained, words, script, pacing):
    env = make(untrained, [" ".join(words)], None, pacing=pacing, phrases=True, render_mode="ansi")
    steps, info = play(env, script)
    for _, _, text in steps:
        written = text.splitlines()[1].rsplit(" [", 1)[0].split()[1:]
        assert written == info["words"][: len(written)]
    assert "<end>" in steps[-1][2], "The translation cannot end before the source does."
    assert info["delays"] == sorted(info["delays"])
    assert all(t < length_cap(delay) for t, delay in enumerate(info["delays"]))


def bleu(text, reference):
    return sacrebleu.sentence_bleu(text, [reference], "add-k", lowercase=True).score / 100


@settings(max_examples=80)
@given(
    index=st.integers(0, len(SOURCES) - 1),
    script=scripts,
    pacing=pacings,
    latency=st.sampled_from(["LAAL", "DAL", "LAAL+DAL"]),
    reward=st.sampled_from(["bleu", "regret"]),
    referenced=st.booleans(),
)
def test_rewards_sum_to_bleu_less_the_latency_cost(
    translator, index, script, pacing, latency, reward, referenced
):
    options = {"pacing": pacing, "wait_penalty": 0.1, "latency": latency}
    references = REFERENCES if referenced else None
    steps, info = play(
        make(translator, SOURCES, references, reward=reward, **options), script, index
    )
    whole = play(make(translator), [0], index)[1]["translation"]
    reference, length = REFERENCES[index] if referenced else whole, len(SOURCES[index].split())

    def score(text, delays):
        lags = sentence_latency(delays or [length], length, len(reference.split()))
        return bleu(text, reference) - 0.1 * np.mean([lags[key] for key in latency.split("+")])

    expected = score(info["translation"], info["delays"])
    assert info["bleu"] - info["latency_cost"] == pytest.approx(expected)
    if reward == "regret":  # Less a constant: the full-sentence output, written at an even pace.
        even = np.linspace(1, length, max(len(whole.split()), 1)).tolist()
        expected -= score(whole, even)
    assert sum(r for _, r, _ in steps) == pytest.approx(expected, abs=1e-6)


@given(script=scripts)
def test_the_thesis_pays_beta_for_each_wait_and_reads_on_every_step(translator, script):
    steps, info = play(make(translator, pacing="thesis"), script)
    actions = [script[i % len(script)] % 2 for i in range(len(steps) - 1)]
    assert len(actions) == len(SOURCES[0].split()) - 1
    for action, (_, reward, _) in zip(actions[:-1], steps[1:], strict=False):
        assert action == 1 or reward == pytest.approx(-0.005)
    expected = bleu(info["translation"], REFERENCES[0]) - 0.005 * actions.count(0)
    assert sum(r for _, r, _ in steps) == pytest.approx(expected)


def test_a_floor_stops_paying_for_running_ahead(translator):
    free, floored = (
        play(make(translator, latency="LAAL", wait_penalty=1, laal_floor=floor), [1])[1]
        for floor in (None, 1)
    )
    assert free["latency_cost"] < 0 and floored["latency_cost"] == 1


def test_always_committing_ends_at_the_length_cap(translator):
    _, info = play(make(translator), [1])
    assert len(info["words"]) <= length_cap(len(SOURCES[0].split()))
    assert info["delays"].count(1) == length_cap(1)


def test_a_phrase_commits_several_words_in_one_step(translator):
    env = make(translator, ["ana pan mizu miru ima stop"], None, phrases=True, render_mode="ansi")
    steps, _ = play(env, [0, 0, 0, 2])
    assert steps[4][2].splitlines()[1].split()[1:5] == ["ann", "sees", "bread", "water"]


class Counting:
    def __init__(self, translator):
        self.translator, self.info, self.calls = translator, translator.info, 0

    def answer(self, requests):
        self.calls += 1
        return self.translator.answer(requests)


def test_vector_env_single_env_and_translate_agree(translator, toy_model, cli):
    """Under wait-2, which an env plays as WAIT, then COMMIT and WAIT in turn."""
    script = [0, 1]
    single = [play(make(translator), script, i) for i in range(len(SOURCES))]
    counted = Counting(translator)
    vector = gymnasium.make_vec(
        "SimulTrans-v0",
        len(SOURCES),
        model=counted,
        sources=SOURCES,
        references=REFERENCES,
        features="both",
    )
    observations, _ = vector.reset(seed=0, options={"index": range(len(SOURCES))})
    longest = max(len(steps) for steps, _ in single)
    for t in range(1, longest + 1):
        observations, rewards, done, _, infos = vector.step(
            np.full(len(SOURCES), script[(t - 1) % 2])
        )
        for slot, (steps, info) in enumerate(single):
            if t < len(steps):
                np.testing.assert_allclose(observations[slot], steps[t][0], atol=5e-3)
                assert rewards[slot] == pytest.approx(steps[t][1])
                assert done[slot] == (t == len(steps) - 1)
            if t == len(steps) - 1:
                assert infos["words"][slot] == info["words"]
            if t == len(steps):  # The step after the end only starts the next sentence.
                assert rewards[slot] == 0 and not done[slot]
    assert counted.calls == 1 + longest

    text = "\n".join(SOURCES).encode()
    lines = cli("translate", "--model", toy_model, "--policy", "wait-k:2", stdin=text).out
    for line, (_, info) in zip(lines.splitlines(), single, strict=True):
        words, source = info["words"], SOURCES[info["index"]].split()
        # The command guards against loops, and the env leaves them to the reward.
        looped = any(closes_loop(words[:n], source) for n in range(1, len(words) + 1))
        assert (line == info["translation"]) != looped


def test_the_env_needs_no_ray(toy_model):
    program = (
        "import sys, gymnasium;"
        f"env = gymnasium.make('simultrans:SimulTrans-v0', model={str(toy_model)!r});"
        "env.reset(); env.step(1); assert 'ray' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wait_penalty": -0.005}, "wait_penalty"),
        ({"pacin": "thesis"}, "Did you mean 'pacing'"),
        ({"sources": ["a", "b"], "references": ["a"]}, "2 sources but 1 references"),
        ({"sources": ["", " "], "references": None}, "no sentences"),
    ],
)
def test_bad_arguments_are_named(translator, options, message):
    with pytest.raises(UserError, match=message):
        make(translator, **options)
