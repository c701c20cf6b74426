"""The examples of a user's own policy, features and reward, wherever they can be plugged in."""

import json
import re
import shutil
from pathlib import Path

import gymnasium
import pytest
import torch
import toy
import transformers

from simultrans import LiveTranslator, UserError
from simultrans.models.networks import policy_network
from simultrans.models.policy import PolicyNetwork, PolicyShape
from simultrans.policies.features.observer import Observer
from simultrans.policies.learned import LearnedPolicy

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCES, TARGETS = zip(*toy.pairs(12, 5), strict=True)


def test_a_policy_acts_alike_live_and_in_evaluate_and_is_set_against_the_rules(
    cli, toy_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "my_policy.py", tmp_path)
    source, reference = toy.write_pairs(tmp_path, "text", toy.pairs(12, 5))
    policies = [f"--policy={p}" for p in ("my_policy:Grammarian", "wait-k:1", "wait-k:6", "batch")]
    files = ["--source", source, "--reference", reference, "--out", "out"]
    result = cli("evaluate", "--model", toy_model, *policies, *files)
    assert "my_policy:Grammarian, at equal LAAL:" in result.err, result.error
    logged = map(json.loads, next(tmp_path.glob("out/logs/00*/instances.log")).open())
    live = LiveTranslator(toy_model, f"{EXAMPLES}/my_policy.py:Grammarian", segment=False)
    for row, text in zip(logged, SOURCES, strict=True):
        words = live.stream().push(text, end=True)
        assert (live.join(words), [w.read for w in words]) == (row["prediction"], row["delays"])
        assert 2 <= words[0].read <= 6


def test_features_and_a_reward_in_the_env(translator):
    env = gymnasium.make(
        "SimulTrans-v0",
        model=translator,
        sources=SOURCES,
        references=TARGETS,
        features=f"{EXAMPLES}/my_features.py:Few",
        reward=f"{EXAMPLES}/my_reward.py:Punctual",
    )
    observation, _ = env.reset(options={"index": 0})
    assert observation.shape == (4,) and observation[0] == -0.5
    total, done, length = 0.0, False, len(SOURCES[0].split())
    while not done:
        _, reward, done, _, info = env.step(0)
        total += reward
    assert info["translation"] == TARGETS[0]
    assert total == pytest.approx(1 - 0.05 * (length - 1) / 2)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("class P:\n    def commits(self, state):\n        return 1 / 0", "own.py, line 3: Zero"),
        ("class P: pass", "must be a class with commits"),
        ("import missing_module", "Cannot load.*missing_module"),
    ],
)
def test_a_fault_in_a_plug_in_is_named(translator, tmp_path, code, message):
    (tmp_path / "own.py").write_text(code)
    with pytest.raises(UserError, match=message):
        LiveTranslator(translator, f"{tmp_path}/own.py:P").stream().push(SOURCES[0])


def test_a_neural_metric_scores_in_batches_as_a_reward(translator, tmp_path):
    """The example, over a tiny random encoder."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *toy.WORDS.values()]
    transformers.BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(
        tmp_path
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.BertModel(
        transformers.BertConfig(vocab_size=len(vocabulary), **sizes)
    ).save_pretrained(tmp_path)
    example = (EXAMPLES / "my_metric.py").read_text()
    (tmp_path / "metric.py").write_text(re.sub('"sentence-.*"', repr(str(tmp_path)), example))
    task = {"reward": f"{tmp_path}/metric.py:Meaning", "wait_penalty": 0, "autoreset": False}
    texts = {"sources": SOURCES, "references": TARGETS}
    env = gymnasium.make_vec("SimulTrans-v0", 8, model=translator, **texts, **task)
    env.reset(options={"index": [0, 1, 2, 3] * 2})
    total = sum(env.step([0] * 4 + [1] * 4)[1] for _ in range(80))
    assert total[:4] == pytest.approx(1) and (total[4:] < 0.999).all() and (total[4:] > 0).all()


def test_a_folder_runs_no_code_untrusted_and_a_run_does_not_go_on_with_other_code(
    translator, toy_model, cli, tmp_path
):
    mark = tmp_path / "ran"
    source = (EXAMPLES / "my_features.py").read_text()
    code = {"idea.py": f"{source}\nopen({str(mark)!r}, 'w').close()\n"}
    shape = PolicyShape(vector_size=0, scalar_size=4, actions=2, layers=(), own_size=4)
    observer = Observer(translator.info, "idea.py:Few", code=code)
    folder = tmp_path / "run/policies/dqn"
    LearnedPolicy(PolicyNetwork(shape), observer, "read-write", "dqn").save(folder)
    text, _ = toy.write_pairs(tmp_path, "text", toy.pairs(12, 5))
    options = ["--model", toy_model, "--policy", folder]
    for command in (
        ["translate", text],
        ["translate", "--stream", text],
        ["evaluate", "--source", text, "--out", tmp_path / "out"],
        ["check-model", "--source", text],
        ["serve", "--no-store"],
    ):
        assert "idea.py:Few" in cli(*command, *options).error
    assert cli("report", folder).ok and not mark.exists()
    assert cli("translate", text, *options, "--trust-code").ok and mark.exists()

    (tmp_path / "idea.py").write_text(source)
    again = ["--source", text, "--out", tmp_path / "run", f"features={tmp_path}/idea.py:Few"]
    assert "idea.py has changed" in cli("train-policy", "--model", toy_model, *again).error


def test_the_example_network_fits_and_one_of_the_wrong_form_is_told_so(tmp_path):
    shape = PolicyShape(vector_size=0, scalar_size=5, actions=4, layers=())
    network = policy_network(
        shape.model_copy(update={"network": f"{EXAMPLES}/my_network.py:Gated"}), {}
    )
    assert network(torch.zeros(2, 5))[0].shape == (2, 4)
    for spec, message in (("torch.nn:Linear", "two tensors"), ("json:loads", "subclass of")):
        with pytest.raises(UserError, match=message):
            policy_network(shape.model_copy(update={"network": spec}), {})
