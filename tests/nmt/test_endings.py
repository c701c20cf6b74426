"""Open endings: on every back end, in policies, and through `anticipate`."""

import json
from dataclasses import replace

import families
import pytest
import torch
import toy

from simultrans import LiveTranslator, UserError
from simultrans.data import units
from simultrans.data.sentences import SAMPLE_SENTENCES
from simultrans.envs.labels import Arrival
from simultrans.nmt.endings import save_ending
from simultrans.nmt.interface import Detail, Request
from simultrans.nmt.loading import load_translator, open_model
from simultrans.policies.driver import drive
from simultrans.policies.specs import load_policy
from simultrans.trainers.ending.fit import Fitting
from simultrans.trainers.ending.labels import Labels, label
from simultrans.trainers.ending.settings import EndingSettings

T5 = "google-t5/t5-small"


def chance(translator, words, ending=""):
    (answer,) = translator.answer([Request(tuple(words), detail=Detail.SCALARS, ending=ending)])
    return answer.scalars.probability


@pytest.mark.parametrize("name", ["marian", "m2m100", "llama_chat"])
def test_a_back_end_learns_an_ending_and_an_ended_source_is_as_before(
    name, tmp_path_factory, tmp_path
):
    family, folder = families.saved(name, tmp_path_factory)
    opening = folder, family.pair, family.prompt
    plain = load_translator(folder, family.pair, prompt=family.prompt)
    sources = [
        Arrival.of_text(units.split(text, plain.info.source_unit)) for text in family.sources
    ] * 100
    labels = Labels.join([label(plain, [source.final for source in sources[:3]])] * 100)
    labels.save(tmp_path / "labels")
    settings = EndingSettings(steps=30, batch_size=6, rank=4)

    def fitted():
        fitting = Fitting(open_model(*opening), sources, Labels.load(tmp_path / "labels"), settings)
        before = fitting.validate()["learnt"]
        fitting.train(tmp_path / "checkpoint")
        assert fitting.validate()["learnt"] < before
        return fitting.ending

    ending, resumed = fitted(), fitted()  # The second goes on from step 25.
    assert torch.equal(ending.vectors, resumed.vectors)
    save_ending(ending, tmp_path / "ending", str(folder), plain.info, {})
    assert str(tmp_path_factory.getbasetemp()) not in (tmp_path / "ending/ending.json").read_text()
    words = [source.final for source in sources[:3]]
    for precision in ("float32", "int8"):
        closed = load_translator(folder, family.pair, prompt=family.prompt, precision=precision)
        learnt = load_translator(tmp_path / "ending", precision=precision)
        whole = ([m.words for m in drive(t, load_policy("batch"), words)] for t in (closed, learnt))
        assert next(whole) == next(whole)
        prefix = words[0][:2]
        assert chance(learnt, prefix) != chance(closed, prefix)
        assert chance(learnt, prefix, "closed") == pytest.approx(chance(closed, prefix), rel=0.02)


def test_t5_small_has_an_ending_for_each_pair_that_leaves_its_neighbours_in_a_batch_alone():
    infos = [open_model(T5, pair).info for pair in ("en-fr", "en-ro")]
    translator = load_translator(T5, "en-de", precision="int8")
    assert len({info.ending for info in (*infos, translator.info)} - {"closed", "untrained"}) == 3
    said = ("The", "company", "has", "not")
    asked = [Request(said, detail=Detail.SCALARS, ending=each) for each in ("", "closed")]
    asked.append(Request((*said, "paid.", ""), limit=9))
    alone = [translator.fresh().answer([request])[0] for request in asked]
    together = translator.fresh().answer(asked)
    assert [a.units for a in alone] == [a.units for a in together]
    assert together[0].scalars != together[1].scalars


def test_a_stored_policy_keeps_the_ending_that_it_was_trained_over(tmp_path):
    translator = load_translator(T5, "en-de", precision="int8")
    endings = set()
    answer = translator.answer
    translator.answer = lambda requests: (
        endings.update(r.ending for r in requests) or answer(requests)
    )
    toy.erratic_policy(translator.info).save(tmp_path / "old")
    fields = json.loads((tmp_path / "old/policy.json").read_text())
    del fields["translator"]["ending"]
    (tmp_path / "old/policy.json").write_text(json.dumps(fields | {"format_version": 3}))
    for policy, wanted in ((tmp_path / "old", "closed"), ("wait-k:2+untrained", "untrained")):
        endings.clear()
        LiveTranslator(translator, policy).stream().push("The company has not paid")
        assert endings == {wanted}
    toy.erratic_policy(replace(translator.info, ending="0123")).save(tmp_path / "other")
    with pytest.raises(UserError, match="another ending"):
        LiveTranslator(translator, tmp_path / "other")


@pytest.mark.slow
def test_anticipate_writes_a_small_folder_that_works_as_a_model(cli, toy_model, tmp_path):
    out = tmp_path / "ending"
    command = [
        "anticipate",
        "--model",
        T5,
        "--pair",
        "en-de",
        "--source",
        SAMPLE_SENTENCES,
        "--out",
        out,
    ]
    command += ["sentences=24", "steps=3", "batch_size=4"]
    assert cli(*command).ok and cli(*command).ok
    assert sum(file.stat().st_size for file in out.rglob("*") if file.is_file()) < 300_000
    assert "Zug" in cli("translate", "--stream", "--model", out, stdin=b"The train is late.").out
    assert "steps was 3" in cli(*command, "steps=4").error
    assert "does not fit" in cli("translate", "--model", out, "--pair=en-fr", stdin=b"Hi").error
    assert "needs no ending" in cli("anticipate", "--model", toy_model, *command[5:]).error
