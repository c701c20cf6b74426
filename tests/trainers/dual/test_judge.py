"""Dual inference, and distilling its judge."""

import json
import shutil

import numpy as np
import pytest
import toy

from simultrans import DualTranslator, UserError
from simultrans.cluster.session import ray_session
from simultrans.metrics.quality import corpus_bleu
from simultrans.nmt.loading import load_translator
from simultrans.nmt.pretrained.tuned import add_to_training, training_record
from simultrans.nmt.search.beam import Hypothesis, search, translate_whole
from simultrans.nmt.search.judge import Judge, Weights, usable
from simultrans.nmt.search.searcher import Searcher
from simultrans.nmt.search.settings import Search
from simultrans.trainers.dual.algorithm import dual_config
from simultrans.trainers.dual.judging import store_weights
from simultrans.trainers.dual.settings import dual_settings

PAIRS = ("vf-en", "en-vf")
SOURCES, REFERENCES = map(list, zip(*toy.pairs(150, 11), strict=True))
DISTIL = {"preset": "distil", "round_sentences": 370, "batch_tokens": 150, "backward_rate": 0.01}


def bleu(texts):
    return corpus_bleu(texts, REFERENCES, True)[0]


@pytest.fixture(scope="module")
def judge(dual_run):
    return Judge(*map(dual_run.inputs.translator, PAIRS), dual_run.inputs.lm("en"))


@pytest.fixture(scope="module")
def models(dual_run, tmp_path_factory):
    folder = shutil.copytree(dual_run.run / "models/nmt", tmp_path_factory.mktemp("x") / "nmt")
    store_weights(dual_run.inputs, folder, 100)
    return folder


def test_scores_do_not_depend_on_the_batch(judge):
    found = search(judge.forward, SOURCES[:9], 3)
    for text, group, rows in zip(SOURCES, found, judge.evidence(SOURCES[:9], found), strict=False):
        np.testing.assert_allclose(judge.evidence([text], [group])[0], rows, atol=1e-3)


def test_with_no_weights_the_likeliest_is_chosen_and_a_loop_never_is(judge):
    found = search(judge.forward, SOURCES[:20], 4)
    likeliest = (max(usable(group), key=lambda h: h.log_probability) for group in found)
    wanted = [judge.forward.codec.decode(h.tokens) for h in likeliest]
    assert judge.choose(SOURCES[:20], found, Weights(0, 0, 0)) == wanted
    real, loop, empty = found[0][0], Hypothesis([9] * 40, 0.0, True), Hypothesis([], 0.0, False)
    assert usable([loop, empty, real, real]) == [real] and usable([loop]) == [loop]
    assert judge.choose(["", "x"], [[], [empty]], Weights(1, 1, 1)) == ["", ""]


def test_a_fitted_folder_beats_its_plain_beam_alike_in_every_way_in(
    dual_run, judge, models, cli, tmp_path
):
    forward, reverse, lm = models / PAIRS[0], models / PAIRS[1], dual_run.run / "lm/en"
    translator = DualTranslator(forward, reverse, lm)
    assert translator.weights._asdict() == training_record(forward)["judge"]["with_lm"]
    texts = translator.translate(SOURCES)
    assert bleu(texts) > bleu(translate_whole(judge.forward, SOURCES, 4)) + 1

    flags = ["--model", forward, "--reverse", reverse, "--lm", lm]
    lines = "\n".join(["", *SOURCES]).encode()
    assert cli("translate", *flags, stdin=lines).out.splitlines() == ["", *texts]
    sampled = cli("translate", *flags, "--temperature=0.7", "--beam=8", stdin=lines).out
    alone = cli("translate", "--model", forward, "--temperature=0.7", stdin=lines).out
    assert bleu(sampled.splitlines()[1:]) > bleu(alone.splitlines()[1:]) + 1

    for name, side in (("s", SOURCES), ("r", REFERENCES)):
        (tmp_path / name).write_text("\n".join(side))
    scored = ["--source", tmp_path / "s", "--reference", tmp_path / "r", "--out", tmp_path / "out"]
    result = cli("evaluate", *flags, "--policy=batch", *scored)
    judged, plain = json.loads((tmp_path / "out/scores.json").read_text())
    assert judged["BLEU"] == pytest.approx(bleu(texts)) and plain["BLEU"] < judged["BLEU"]
    assert f"Dual inference: {judged['BLEU'] - plain['BLEU']:+.1f} [" in result.err
    assert "differs" in cli("evaluate", *flags[:4], "--policy=batch", *scored).error

    differs = next(
        i for i, s in enumerate(SOURCES) if translate_whole(judge.forward, [s], 4) != [texts[i]]
    )
    (tmp_path / "a.srt").write_text(f"1\n00:00:01,000 --> 00:00:06,000\n{SOURCES[differs]}\n")
    assert cli("subtitle", *flags, tmp_path / "a.srt", "--out", tmp_path / "b.srt").ok
    assert texts[differs] in " ".join((tmp_path / "b.srt").read_text().split())


def test_stored_weights_decide_and_can_be_fitted_again(models, tmp_path):
    forward = shutil.copytree(models / PAIRS[0], tmp_path / "forward")
    add_to_training(forward, {"judge": {"without_lm": Weights(-5, 0, 0)._asdict()}})
    translator = DualTranslator(forward, models / PAIRS[1])
    perverse = bleu(translator.translate(SOURCES))
    assert translator.fit(*zip(*toy.pairs(100, 12), strict=True)).reverse > 0
    assert bleu(translator.translate(SOURCES)) > perverse + 2
    with pytest.raises(UserError, match="list of sentences"):
        translator.translate("ana pan")


def test_a_judge_that_does_not_fit_is_refused(dual_run, models, cli):
    forward, reverse = (models / pair for pair in PAIRS)
    for flags, message in (
        (["--reverse", forward], "give a en-vf model"),
        (["--reverse", reverse, "--lm", dual_run.run / "lm/vf"], "give one of en"),
        (["--lm", dual_run.run / "lm/en"], "need --reverse"),
        (["--reverse", reverse, "--beam=1"], "2 or more"),
        (["--reverse", reverse, "--policy=wait-k:2"], "only with --policy batch"),
        (["--reverse", models / "missing"], "--reverse: "),
    ):
        assert message in cli("translate", "--model", forward, *flags, stdin=b"ana").error


def test_pretrained_models_judge_one_another():
    prompt = "Translate German to English: {text}"
    translator = DualTranslator(
        "google-t5/t5-small", "google/flan-t5-small", pair="en-de", reverse_prompt=prompt
    )
    (text,) = translator.translate(["The dog is in the garden, see https://example.org/a."])
    assert "Hund" in text and "Garten" in text and "https://example.org/a" in text


def test_a_system_that_is_null_is_not_trained_for_another(dual_run, cli, tmp_path):
    none = [f"systems.{name}=null" for name in ("continued", "pseudo", "joint")]
    result = cli("run", dual_run.recipe, "--out", tmp_path, *none, "systems.dual.start=joint")
    assert "goes on from joint" in result.err and not (tmp_path / "models").exists()


@pytest.mark.slow
def test_distilling_teaches_both_models(dual_run):
    with ray_session(cpus=2):
        settings = dual_settings(DISTIL | {"validation_sentences": 60, "distil_epochs": 2.5})
        algorithm = dual_config(settings, dual_run.inputs).build_algo()
        before, after = algorithm.validate(), algorithm.train()["validation"]
        algorithm.stop()
    assert all(after[f"{pair} BLEU"] > before[f"{pair} BLEU"] + 3 for pair in PAIRS)


def test_a_copy_of_the_sentence_gives_way_to_a_translation_and_a_name_stays():
    t5 = load_translator("google-t5/t5-small", "en-de")
    copied = (
        "Simultaneous Speech Translation or SimulST is the process of translating spoken language "
        "into text in another language in real time and enabling cross-language communication."
    )
    names = "Sara Papi, Matteo Negri, Marco Turchi"
    plain, careful = (Searcher(Search(4), t5, "", flag)([copied, names]) for flag in (False, True))
    assert "spoken language" in plain[0] and "Sprache" in careful[0] and careful[1] == plain[1]
