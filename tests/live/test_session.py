"""The live API."""

import random
import shutil
import subprocess
import sys

import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st

from simultrans import LiveTranslator, UserError, policy_for_lag
from simultrans.live.segmentation.linear import learn_segmenter
from simultrans.offline.lines import translate_lines
from simultrans.policies.specs import load_policy

PAIRS = toy.pairs(12, 21)
SOURCES = [source.split() for source, _ in PAIRS]


@pytest.fixture(scope="module")
def live(toy_model, toy_policy):
    return LiveTranslator(toy_model, toy_policy)


def record(words):
    return [(str(word), word.line, word.read) for word in words]


@pytest.mark.parametrize(
    "spec",
    [
        "batch",
        "wait-k:2",
        "random:0.5",
        "confidence:0.9",
        "local-agreement:2",
        "hold:1",
        "alignatt:1",
        "learned",
        "thesis",
    ],
)
def test_word_by_word_is_what_evaluation_scores(toy_model, toy_policy, translator, tmp_path, spec):
    if spec == "thesis":
        toy.erratic_policy(translator.info, pacing="thesis").save(tmp_path / "policy")
    spec = {"learned": str(toy_policy), "thesis": str(tmp_path / "policy")}.get(spec, spec)
    stream, found = LiveTranslator(toy_model, spec, segment=False).stream(), []
    for words in SOURCES:
        for read, word in enumerate(words, 1):
            found += record(stream.push(word, end=read == len(words)))
    lines = translate_lines(translator, load_policy(spec), SOURCES)
    assert found == [(w.text, line, w.read) for line, written in enumerate(lines) for w in written]


@given(seed=st.integers(0, 999))
def test_neither_chunking_nor_other_streams_change_a_word(live, seed):
    rng = random.Random(seed)
    texts = [[word for words in rng.sample(SOURCES, 3) for word in words] for _ in range(3)]
    alone = []
    for words in texts:
        stream = live.stream()
        alone.append(
            record([*(new for word in words for new in stream.push(word)), *stream.flush()])
        )
    left = {live.stream(): words for words in texts}
    together = {stream: [] for stream in left}
    while any(left.values()):
        sizes = {stream: rng.randrange(5) for stream in left}
        for stream, words in live.push_many(
            {s: " ".join(left[s][:n]) for s, n in sizes.items()}
        ).items():
            together[stream] += words
            left[stream] = left[stream][sizes[stream] :]
    assert [record(words + stream.flush()) for stream, words in together.items()] == alone


def test_an_endless_bare_stream_is_cut_where_its_sentences_end(toy_model, tmp_path):
    (tmp_path / "text").write_text("\n".join(source for source, _ in toy.pairs(200, 0)))
    stream = LiveTranslator(toy_model, "batch", sentences=tmp_path / "text").stream()
    words = stream.push(" ".join(source for source, _ in PAIRS)) + stream.flush()
    lines = [" ".join(word for word in words if word.line == line) for line in range(stream.line)]
    assert len(lines) == len(PAIRS)
    assert sum(line == target for line, (_, target) in zip(lines, PAIRS, strict=True)) >= 10
    assert words[0].read == len(SOURCES[0]) + 1, "The word that showed the end counts as read."


def test_a_segmenter_learns_how_its_sentences_are_written():
    written = learn_segmenter(("A dog runs.", "The cat sleeps.", "Is it?"), "word")
    assert (written.capitalised, written.mark, written.mark_is_word) == (True, ".", False)
    split = learn_segmenter(("犬 が 走 る 。", "猫 だ 。"), "word")
    assert (split.capitalised, split.mark, split.mark_is_word) == (False, "。", True)


def test_the_guard_and_the_length_limit_bound_a_stream_with_no_ends(toy_model):
    stream = LiveTranslator(toy_model, "batch", max_lag=3, max_words=7).stream()
    for word in ["pan", "mizu", "hon"] * 14:
        stream.push(word)
        assert stream.lag < 3 and stream.heard < 7
    assert stream.line == 6


def test_empty_and_bad_pushes_lose_nothing(live):
    stream, clean = live.stream(), live.stream()
    assert stream.push("") == stream.push("  ") == stream.flush() == [] and stream.line == 0
    words = stream.push("ana pan")
    with pytest.raises(UserError, match="Word 2 of the text has 999 characters"):
        stream.push("miru " + "x" * 999)
    words += stream.push("miru ima stop", end=True)
    assert record(words) == record(clean.push("ana pan miru ima stop\n"))
    stream.push("leo hon")
    stream.reset()
    assert record(stream.push("ana pan miru ima stop\n")) == record(words)


def test_copied_folders_work_alone_and_without_ray(toy_model, toy_policy, live, tmp_path):
    for name, folder in (("model", toy_model), ("policy", toy_policy)):
        shutil.copytree(folder, tmp_path / name)
    program = (
        "import sys, simultrans\n"
        "live = simultrans.LiveTranslator('model', 'policy')\n"
        f"print(live.join(live.stream().push({PAIRS[0][0]!r}, end=True)))\n"
        "assert not any(name.split('.')[0] == 'ray' for name in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == live.stream().push(PAIRS[0][0], end=True)


def test_the_dial_takes_the_best_policy_at_or_under_the_lag(translator, toy_model, cli, tmp_path):
    policy = toy.erratic_policy(translator.info)
    for name, bleu, lag in (("a", 20, 1.0), ("b", 30, 2.0), ("c", 25, 3.0), ("d", 35, 5.0)):
        exported = {"return": 0.5, "BLEU": bleu, "LAAL": lag, "DAL": lag + 1}
        policy.training = {"history": [exported, {"return": 0.1, "BLEU": 99, "LAAL": 0, "DAL": 0}]}
        policy.save(tmp_path / "policies" / name)
    assert [policy_for_lag(tmp_path, lag).folder.name for lag in (1.5, 2, 4, 9)] == list("abbd")
    assert cli("dial", tmp_path, "--lag", 2, "--metric", "DAL").out.strip().endswith("policies/a")
    assert "the quickest is a, at 1.00" in cli("dial", tmp_path, "--lag", 0.5).error
    assert "b: 30.0" in cli("translate", "--model", toy_model, "--policy", tmp_path, "--lag", 3).err


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="Needs x86.")
def test_int8_keeps_a_confident_models_words(toy_model):
    text = "\n".join(source for source, _ in PAIRS)
    exact, quick = (
        LiveTranslator(toy_model, "batch", precision=each).stream() for each in ("float32", "int8")
    )
    assert quick.push(text, end=True) == exact.push(text, end=True)
