"""`train-nmt --from`."""

import json
import shutil

import families
import numpy as np
import pytest
import torch
import toy
import transformers

from simultrans.checkpoints import checkpoints
from simultrans.data.prepare import PrepareSettings, prepare
from simultrans.data.sentences import Sentences
from simultrans.nmt.loading import open_model
from simultrans.runs import RunPaths
from simultrans.trainers.translation.fine_tuning import FineTuning
from simultrans.trainers.translation.settings import FineTuningSettings

SOURCES = families.PAIRS["en"]
TARGETS = [*families.PAIRS["de"][1:], families.PAIRS["de"][0]]  # Not what the models have learnt.
BRIEF = ["epochs=80", "validate_epochs=40", "learning_rate=0.01", "precision=float32"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuning")
    table = folder / "pairs.tsv"
    table.write_text("".join(f"{a}\t{b}\n" for a, b in zip(SOURCES, TARGETS, strict=True)), "utf-8")
    (folder / "valid.tsv").write_text(table.read_text("utf-8").replace(".\t", ". .\t"), "utf-8")
    files = {"train": [table], "valid": [folder / "valid.tsv"]}
    return prepare(files, ("en", "de"), PrepareSettings(), folder / "corpus").folder


@pytest.fixture
def tune(cli, corpus, tmp_path, tmp_path_factory):
    def run(name, *settings, corpus=corpus):
        family, folder = families.saved(name, tmp_path_factory)
        prompt = ["--prompt", family.prompt] if family.prompt else []
        options = ["--from", folder, "--pair=en-de", *prompt, "--out", tmp_path / "run"]
        return cli("train-nmt", "--corpus", corpus, *options, *BRIEF, *settings), folder

    return run


@pytest.mark.parametrize(
    ("name", "rank"),
    [("marian", 0), ("nllb", 0), ("t5_prompted", 8), ("llama_chat", 8), ("gpt2", 0)],
)
def test_it_learns_and_loads_here_and_in_transformers(
    name, rank, tune, cli, tmp_path, tmp_path_factory
):
    result, start = tune(name, f"lora_rank={rank}", "prefix_share=0", f"epochs={80 + 20 * rank}")
    assert result.ok, result.error
    model = tmp_path / "run/model"
    assert (
        cli("translate", "--model", model, stdin="\n".join(SOURCES).encode()).out.splitlines()
        == TARGETS
    )
    config = transformers.AutoConfig.from_pretrained(model)
    loader = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    _, report = getattr(transformers, loader).from_pretrained(model, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert json.loads((model / "tuning.json").read_text())["from"]["name"] == start.name
    parent = open_model(start, "en-de", families.saved(name, tmp_path_factory)[0].prompt).info
    assert open_model(model).info.tuned_from == parent.fingerprint
    assert not any(str(start.parent) in file.read_text() for file in model.glob("*.json"))


def test_lora_stores_little_and_resumes_to_the_same_weights(tune, tmp_path):
    assert tune("llama_chat", "lora_rank=1")[0].ok
    weights = (tmp_path / "run/model/model.safetensors").read_bytes()
    older, newer = checkpoints(tmp_path / "run/checkpoints/nmt")
    assert (older / "model.safetensors").stat().st_size < len(weights) / 5
    for folder in (newer, tmp_path / "run/model"):
        shutil.rmtree(folder)
    assert "Resuming from step 40" in tune("llama_chat", "lora_rank=1")[0].err
    assert (tmp_path / "run/model/model.safetensors").read_bytes() == weights


def test_a_cut_pair_is_a_prefix_of_both_sides_with_no_end(tmp_path, tmp_path_factory):
    folder = families.saved("marian", tmp_path_factory)[1]
    text, settings = Sentences.of(SOURCES, TARGETS), FineTuningSettings(prefix_share=1, max_wait=2)
    tuning = FineTuning(open_model(folder).info, text, text, settings)
    trainer = tuning.trainer(folder, RunPaths(tmp_path, "nmt", "model"), torch.device("cpu"))
    rng, words, codec = np.random.default_rng(0), tuple(SOURCES[1].split()), trainer.codec
    whole, cuts = codec.labels(TARGETS[1]), set()
    for example in (trainer.example(1, rng) for _ in range(50)):
        source, labels = tuple(example.source), example.labels.tolist()
        (read,) = (n for n in range(1, len(words) + 1) if codec.source(words[:n]).ids == source)
        assert labels and labels == whole[: len(labels)]
        assert (codec.end in labels) == (read == len(words))
        assert labels == whole or whole[len(labels)] == codec.end or codec.opens[whole[len(labels)]]
        cuts.add(read)
    assert len(cuts) > 3


def test_one_of_our_models_is_tuned_from_source_text_alone(cli, toy_model, toy_policy, tmp_path):
    source, _ = toy.write_pairs(tmp_path, "text", toy.pairs(300, 11))
    assert cli("prepare", "--language=vf", "--train", source, "--out", tmp_path / "corpus").ok
    options = ["--corpus", tmp_path / "corpus", "--from", toy_model, "--out", tmp_path / "run"]
    assert "Drop lora_rank" in cli("train-nmt", *options, "lora_rank=4").error
    assert cli("train-nmt", *options, "precision=float32").ok
    training = json.loads((tmp_path / "run/model/model.json").read_text())["training"]
    assert training["from"] == open_model(toy_model).info.origin
    assert cli("translate", "--model", tmp_path / "run/model", "--policy", toy_policy).ok
    assert training["settings"]["validation_wait"] == 3 and training["history"][0]["BLEU"] > 30


@pytest.mark.slow
@pytest.mark.long
def test_two_workers_learn_too(tune, cli, tmp_path):
    result, _ = tune("t5_prompted", "workers=2", "lora_rank=8", "prefix_share=0", "epochs=240")
    assert result.ok, result.error
    found = cli("translate", "--model", tmp_path / "run/model", stdin=SOURCES[0].encode())
    assert found.out == TARGETS[0] + "\n"
