"""Dual learning and its rivals over Hugging Face models, with no parallel text to train on."""

import json

import families
import pytest
import torch

from simultrans.checkpoints import checkpoints
from simultrans.nmt.loading import open_model
from simultrans.nmt.pretrained.causal_lm import CausalLM
from simultrans.nmt.teacher_forcing import log_probabilities

ENGLISH, GERMAN = families.PAIRS["en"], families.PAIRS["de"]
BACK = "Back: {text}"  # No model has seen it, or has ever written that way round.


@pytest.fixture
def texts(tmp_path):
    for name, lines in (("en", ENGLISH), ("de", GERMAN)):
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
    pairs = (f"{a}.\t{b}.\n" for a, b in zip(ENGLISH, GERMAN, strict=True))
    (tmp_path / "valid.tsv").write_text("".join(pairs), "utf-8")
    return tmp_path


@pytest.fixture
def train(cli, texts, tmp_path_factory):
    def run(name, *more):
        family, folder = families.saved(name, tmp_path_factory)
        prompts = [family.prompt, BACK][:: 1 if family.pair == "en-de" else -1]
        options = ["--model", folder, "--pair=en-de", *(f"--prompt={text}" for text in prompts)]
        options += ["--monolingual", texts / "en", "--monolingual", texts / "de"]
        options += ["--lm", families.saved("gpt2", tmp_path_factory)[1], "--out", texts / "run"]
        return cli("train-dual", *options, "precision=float32", *more)

    return run


def test_one_direction_teaches_the_other(train, cli, texts):
    brief = ["lora_rank=0", "epochs=60", "validate_epochs=60", "learning_rate=0.01"]
    result = train("gpt2", "--valid", texts / "valid.tsv", "--system=pseudo", *brief)
    assert result.ok, result.error
    model = texts / "run/checkpoints/pseudo/round-1/de-en/model"
    found = cli("translate", "--model", model, stdin="\n".join(GERMAN).encode())
    assert found.out.splitlines() == ENGLISH
    record = texts / "run/models/pseudo/de-en/tuning.json"
    assert json.loads(record.read_text())["prompt"] == BACK


@pytest.mark.slow
@pytest.mark.long
def test_with_no_pairs_at_all_the_round_trip_improves_and_only_lora_travels(train, texts):
    brief = ["steps=48", "validate_every=16", "batch_size=2", "max_tokens=20", "lora_rank=1"]
    result = train("t5_prompted", "--preset=game", *brief, "backward_rate=0.03")
    assert result.ok and "only the round trip" in result.err, result.error
    last = checkpoints(texts / "run/checkpoints/dual")[-1]
    history = json.loads((last / "progress.json").read_text())["history"]
    assert history[1]["de-en reconstruction"] + 10 < history[-1]["de-en reconstruction"]
    weights = (last / "models/de-en/model.safetensors").stat().st_size
    (state,) = last.glob("learner_group/learner/rl_module/de-en/module_state.pkl")
    assert state.stat().st_size < weights / 5


@pytest.mark.slow
@pytest.mark.long
def test_by_default_the_judge_is_distilled_into_the_models_of_joint(cli, texts, tmp_path_factory):
    family, backward = families.saved("t5_prompted", tmp_path_factory)
    options = ["--model", families.saved("marian", tmp_path_factory)[1], "--model", backward]
    options += ["--pair=en-de", "--prompt=", f"--prompt={family.prompt}"]
    options += ["--monolingual", texts / "en", "--monolingual", texts / "de"]
    options += ["--lm", families.saved("gpt2", tmp_path_factory)[1], "--out", texts / "run"]
    result = cli("train-dual", *options, "--valid", texts / "valid.tsv", "steps=8")
    assert result.ok, result.error
    assert (texts / "run/models/joint/de-en").is_dir()
    assert "batches of judged translations" in result.err


def test_a_recipe_takes_given_models_and_splits_its_only_pairs(cli, texts, tmp_path_factory):
    family, folder = families.saved("t5_prompted", tmp_path_factory)
    # Each has learnt its direction. What one writes under a strange prompt depends on the CPU.
    forward = families.saved("marian", tmp_path_factory)[1]
    recipe = {"base": "dual-news", "models": [str(forward), str(folder)]}
    recipe["prompts"] = ["", family.prompt]
    recipe |= {"monolingual": ["en", "de"], "valid": "valid.tsv", "systems": {"dual": None}}
    (texts / "own.yaml").write_text(json.dumps(recipe))
    command = ["run", texts / "own.yaml", "--out", texts / "run"]
    assert "valid_pairs=500 leaves none" in cli(*command).error
    result = cli(*command, "valid_pairs=2")
    assert result.ok, result.error
    scored = json.loads((texts / "run/eval/systems.json").read_text())
    assert scored["sentences"] == 1 and [s["system"] for s in scored["systems"]] == [
        "nmt",
        "pseudo",
    ]
    assert "BLEU against compute" in (texts / "run/report.html").read_text()


def test_bad_input_names_its_remedy(train, texts, tmp_path_factory):
    seq2seq = families.saved("t5_prompted", tmp_path_factory)[1]
    for more, message in (
        (["--prompt", BACK], "Give --prompt twice"),
        (["--lm", seq2seq], "give a causal one"),
        (["--system", "continued"], "Give --corpus"),
        (["--valid", texts / "en", "--valid", texts / "de"], "is in the validation or test set"),
    ):
        assert message in train("t5_prompted", *more).error
    assert not (texts / "run").exists()


@pytest.mark.parametrize("name", ["marian", "nllb", "t5_prompted", "llama_chat"])
def test_reconstruction_is_what_transformers_scores(name, tmp_path_factory):
    family, folder = families.saved(name, tmp_path_factory)
    model = open_model(folder, family.pair, family.prompt)
    codec, network, expected = model.codec, family.model.eval(), []
    sources = [codec.sentence(text) for text in ("", *family.sources[1:])]  # A middle can be empty.
    labels = list(map(codec.labels, ENGLISH))
    for source, wanted in zip(sources, labels, strict=True):
        given = [*codec.start, *wanted[:-1]]
        if network.config.is_encoder_decoder:
            output = network(torch.tensor([source]), decoder_input_ids=torch.tensor([given]))
        else:
            output = network(torch.tensor([[*source, *given]]))
        scores = output.logits[0, -len(wanted) :].log_softmax(dim=1)
        expected.append(scores[range(len(wanted)), wanted].sum().item())
    for vocabulary in (1, 1 << 20):  # In one pass, and in several.
        found = log_probabilities(model.network.eval(), codec.start, sources, labels, vocabulary)
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_pretrained_language_model_prefers_fluent_text():
    lm = CausalLM("HuggingFaceTB/SmolLM2-135M-Instruct")
    (fluent, shuffled), _ = lm.score(["The train is late.", "late The is train."])
    assert fluent > shuffled + 5
