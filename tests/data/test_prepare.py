from collections import Counter

import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans.data import units
from simultrans.data.batching import random_path, token_batches
from simultrans.data.corpus import Corpus
from simultrans.data.sentences import SAMPLE_SENTENCES
from simultrans.data.tokenizers import BOS, EOS, PAD, WORD_START, load_tokenizer, train_tokenizer

COUNTS = Counter(SAMPLE_SENTENCES.read_text().split())
texts = st.lists(
    st.sampled_from(["</s>", "<unk>", "<s>", "<0x41>", "日本", "🙂", "don't", "dog.", "\u200b"])
    | st.text(min_size=1, max_size=6),
    max_size=6,
).map(" ".join)


@pytest.fixture(scope="module", params=["sentencepiece", "moses"])
def tokenizer(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    train_tokenizer(request.param, "en", "word", False, 600, COUNTS).save(folder)
    return load_tokenizer(folder, "en")


@settings(max_examples=150)
@given(text=texts)
def test_any_text_keeps_its_words_and_holds_no_control_token(tokenizer, text):
    tokens = tokenizer.encode(text)
    starts = [token for token in tokens if tokenizer.pieces[token].startswith(WORD_START)]
    assert len(starts) == len(units.split(text, "word"))
    assert not {PAD, BOS, EOS} & set(tokens)
    if tokenizer.kind == "sentencepiece":
        assert tokenizer.decode(tokens) == units.clean(text).replace(WORD_START, "_")


def test_moses_caps_its_vocabulary_and_writes_unk():
    tokenizer = train_tokenizer("moses", "en", "word", False, 200, COUNTS)
    assert len(tokenizer.pieces) == 200
    assert tokenizer.decode(tokenizer.encode("A man, a zyzzyva.")) == "A man, a UNK."


def test_characters_keep_inner_spaces():
    split = units.split("私は New York に", "char")
    assert len(split) == 10
    assert units.join(split, "char") == "私は New York に"


def test_filters_say_what_they_dropped(tmp_path, cli):
    rows = toy.pairs(400, 0)
    rows[3:3] = [("", ""), ("ana", ""), ("ana " * 200, "ann " * 200), ("ana", "ann " * 20)]
    source, target = toy.write_pairs(tmp_path, "text", rows)
    arguments = ["prepare", "--pair", "vf-en", "--train", source, "--train", target]
    result = cli(*arguments, "--out", tmp_path / "corpus")
    for line, reason in enumerate(["blank", "one side empty", "too long", "length ratio"], 4):
        assert f"Dropped 1 (train, {reason}): line {line}" in result.err

    corpus = Corpus(tmp_path / "corpus")
    splits = [
        list(zip(corpus.texts(split, "vf"), corpus.texts(split, "en"), strict=True))
        for split in ("train", "valid", "test")
    ]
    assert all(splits), "Validation and test sentences are held out when none are given."
    assert set().union(*splits) == set(toy.pairs(400, 0))
    assert sum(len(set(split)) for split in splits) == len(set(toy.pairs(400, 0)))
    decoded = corpus.tokenizer("en").decode(corpus.tokens("train", "en")[7].tolist())
    assert decoded == splits[0][7][1]

    assert cli(*arguments, "--out", tmp_path / "corpus").ok
    assert (
        "vocabulary was 8000"
        in cli(*arguments, "--out", tmp_path / "corpus", "vocabulary=900").error
    )
    assert "not a corpus" in cli(*arguments, "--out", tmp_path).error
    assert "Set it above" in cli(*arguments, "--out", tmp_path / "small", "vocabulary=100").error
    assert not (tmp_path / "small").exists()


def test_references_stay_raw(tmp_path, cli):
    options = ["--train", SAMPLE_SENTENCES, "--test", SAMPLE_SENTENCES.with_name("none")]
    assert (
        "does not exist"
        in cli("prepare", "--language", "en", *options, "--out", tmp_path / "c").error
    )
    settings = ["tokenizer=moses", "vocabulary=50", "lowercase=[en]"]
    assert cli("prepare", "--language", "en", *options[:2], "--out", tmp_path / "c", *settings).ok
    raw = set(SAMPLE_SENTENCES.read_text().splitlines())
    assert set(Corpus(tmp_path / "c").sentences(("en", "de"), "test").sources) < raw


@given(st.lists(st.integers(1, 60), min_size=1, max_size=300), st.integers(1, 500))
def test_batches_hold_each_sentence_once_and_their_number_is_fixed(lengths, budget):
    epochs = [token_batches(np.array(lengths), budget, np.random.default_rng(s)) for s in (0, 1)]
    assert len(epochs[0]) == len(epochs[1])
    assert all(len(batch) for batch in epochs[0])
    assert sorted(np.concatenate(epochs[0])) == list(range(len(lengths)))


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 99))
def test_paths_never_go_back_or_past_the_source(source, target, seed):
    path = random_path(source, target, 7, np.random.default_rng(seed))
    assert len(path) == target and path[0] >= 1 and path[-1] <= source
    assert (np.diff(path) >= 0).all()
