import json
import shutil
import subprocess
import time

import numpy as np
import pytest
import torch
import toy

from simultrans.checkpoints import checkpoints, new_checkpoint
from simultrans.data.corpus import Corpus
from simultrans.data.tokenizers import EOS
from simultrans.errors import UserError
from simultrans.nmt.loading import load_translator
from simultrans.nmt.search.beam import translate_whole
from simultrans.recipes.steps import train_translator
from simultrans.trainers.translation.prefixes import PrefixBatcher
from simultrans.trainers.translation.settings import NMTSettings

SOURCES, REFERENCES = zip(*toy.pairs(50, 77), strict=True)
SMALL_TRANSFORMER = {"encoder_layers": 2, "feed_forward": 64, "learning_rate": 0.005}


def accuracy(model, **options):
    found = translate_whole(load_translator(model).model, SOURCES, **options)
    return np.mean([a == b for a, b in zip(found, REFERENCES, strict=True)])


def test_the_gru_learns_the_language(toy_model):
    assert accuracy(toy_model) >= 0.9
    assert accuracy(toy_model, beam=3) >= 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"bidirectional": True, "decoder_layers": 1, "epochs": 8},
        {"architecture": "transformer", "precision": "auto", **SMALL_TRANSFORMER},
    ],
)
@pytest.mark.slow
def test_the_other_architectures_learn(toy_corpus, tmp_path, options):
    model = train_translator(toy_corpus, None, NMTSettings(**toy.NMT | options), tmp_path)
    assert accuracy(model) >= 0.8


@pytest.mark.parametrize("architecture", ["gru", "gru-bidirectional"])
def test_prefix_batches_hide_unread_words_but_not_from_the_end_token(toy_corpus, architecture):
    network = toy.untrained_model(architecture).network
    batcher = PrefixBatcher(network, *map(toy_corpus.tokenizer, ("vf", "en")), 1.0, 2)
    rows = [tuple(toy_corpus.tokens("train", x)[i] for x in ("vf", "en")) for i in range(40)]
    batch = batcher(rows, np.random.default_rng(0))
    visible = batch.target.pack(batch.visible)
    whole = torch.tensor([len(source) + 1 for source, _ in rows]).repeat_interleave(
        batch.target.lengths
    )
    given = batch.source.lengths.repeat_interleave(batch.target.lengths)
    assert (visible < whole).float().mean() > 0.3
    assert (visible == whole)[batch.labels == EOS].all()
    assert torch.equal(given, whole if network.causal else visible)


@pytest.mark.slow
def test_killed_training_resumes_to_the_same_weights(toy_corpus, tmp_path, cli):
    values = toy.NMT | {"epochs": 3, "dropout": 0.1, "checkpoint_steps": 3}
    arguments = ["train-nmt", "--corpus", toy_corpus.folder, *toy.assignments(values), "--out"]
    saved = tmp_path / "killed" / "checkpoints" / "nmt"
    for past_step in (10, 75):
        with subprocess.Popen(toy.command(*arguments, tmp_path / "killed")) as process:
            while not any(int(path.name[5:]) > past_step for path in checkpoints(saved)):
                assert process.poll() is None
                time.sleep(0.02)
            process.kill()
    assert not (tmp_path / "killed" / "model").exists()
    (saved / ".step-9999999999.partial").mkdir()
    (saved / ".step-9999999999.partial" / "model.safetensors").write_text("half a file")

    assert "epochs was 3, now 4" in cli(*arguments, tmp_path / "killed", "epochs=4").error
    assert "Resuming from step" in cli(*arguments, tmp_path / "killed").err
    assert cli(*arguments, tmp_path / "whole").ok
    killed, whole = (
        load_translator(tmp_path / run / "model").model.network for run in ("killed", "whole")
    )
    torch.testing.assert_close(killed.state_dict(), whole.state_dict(), atol=2e-3, rtol=0)


def test_a_failed_write_leaves_the_last_checkpoint(tmp_path):
    with new_checkpoint(tmp_path, 1) as folder:
        (folder / "weights").write_text("good")
    with pytest.raises(OSError), new_checkpoint(tmp_path, 2) as folder:
        (folder / "weights").write_text("ha")
        raise OSError("The disk is full.")
    assert [(path / "weights").read_text() for path in checkpoints(tmp_path)] == ["good"]


def test_training_stops_early_and_keeps_the_best_epoch(toy_corpus, tmp_path):
    settings = toy.NMT | {"epochs": 40, "patience": 1, "schedule": "constant", "warmup": 0.0}
    model = train_translator(toy_corpus, None, NMTSettings(**settings), tmp_path)
    history = json.loads((model / "model.json").read_text())["training"]["history"]
    assert len(history) < 40
    assert accuracy(model) >= 0.7


def test_a_model_folder_moves_and_refuses_damage(toy_model, tmp_path):
    moved = shutil.copytree(toy_model, tmp_path / "moved")
    assert load_translator(moved).model.info == load_translator(toy_model).model.info
    assert str(toy_model.parent) not in (moved / "model.json").read_text()
    weights = moved / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"model\.safetensors is missing or damaged"):
        load_translator(moved)
    fields = json.loads((moved / "model.json").read_text())
    (moved / "model.json").write_text(json.dumps(fields | {"format_version": 99}))
    with pytest.raises(UserError, match=r"version 99.*Upgrade"):
        load_translator(moved)


@pytest.mark.slow
def test_unspaced_japanese_in_both_directions(tmp_path, cli):
    kanji = dict(zip(toy.WORDS, "一二三四五六七八九十山川田木水火金土日月年人口目手", strict=True))
    rows = [("".join(kanji[word] for word in vf.split()), en) for vf, en in toy.pairs(1500, 0)]
    (tmp_path / "text.tsv").write_text("".join(f"{ja}\t{en}\n" for ja, en in rows), "utf-8")
    result = cli(
        "prepare", "--pair", "ja-en", "--train", tmp_path / "text.tsv", "--out", tmp_path / "c"
    )
    assert "ja in characters" in result.err
    ja, en = (Corpus(tmp_path / "c").texts("test", language, 10) for language in ("ja", "en"))
    for pair, sources, expected in (("ja-en", ja, en), ("en-ja", en, ja)):
        options = ["--corpus", tmp_path / "c", "--pair", pair, "--out", tmp_path / pair]
        assert cli("train-nmt", *options, *toy.assignments(toy.NMT | {"prefix_share": 0.2})).ok
        translate = ["translate", "--model", tmp_path / pair / "model"]
        lines = cli(*translate, stdin="\n".join(sources).encode()).out.splitlines()
        assert sum(a == b for a, b in zip(lines, expected, strict=True)) >= 8
    translate = ["translate", "--model", tmp_path / "ja-en" / "model", "--format", "jsonl"]
    words = cli(*translate, stdin=ja[0].encode()).out.splitlines()
    assert json.loads(words[0])["read"] == len(ja[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="Needs a GPU.")
def test_a_gpu_trains_and_translates_as_the_cpu_does(toy_corpus, tmp_path):
    model = train_translator(
        toy_corpus, None, NMTSettings(**toy.NMT | {"precision": "auto"}), tmp_path
    )
    on_gpu, on_cpu = (
        load_translator(model, device=torch.device(name)).model for name in ("cuda", "cpu")
    )
    assert accuracy(model) >= 0.9
    assert translate_whole(on_gpu, SOURCES) == translate_whole(on_cpu, SOURCES)
