"""Every family of pretrained model, on its back end, against transformers' own forward pass."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import families
import gymnasium
import numpy as np
import pytest
import torch
import toy

from simultrans import LiveTranslator, UserError
from simultrans.data import units
from simultrans.nmt.interface import Detail
from simultrans.nmt.loading import load_translator, open_model
from simultrans.nmt.search.beam import translate_whole
from simultrans.nmt.translator import LocalTranslator
from simultrans.offline.lines import translate_lines
from simultrans.policies.driver import drive
from simultrans.policies.machine import Action, Machine
from simultrans.policies.specs import for_translator, load_policy

RULES = [
    "wait-k:2",
    "random:0.5",
    "confidence:0.9",
    "local-agreement:2",
    "hold:1",
    "alignatt:1",
    "auto:2",
]
# The other families run `auto` alone, which reads more of a model than any other policy.
ONE_FOR_EACH_BACK_END = ("marian", "m2m100", "llama_chat")


@pytest.fixture(scope="module", params=families.FAMILIES)
def case(request, tmp_path_factory):
    family, folder = families.saved(request.param, tmp_path_factory)
    translator = load_translator(folder, family.pair, 16, prompt=family.prompt)
    sources = [units.split(text, translator.info.source_unit) for text in family.sources]
    return SimpleNamespace(
        name=request.param, family=family, folder=folder, translator=translator, sources=sources
    )


@pytest.fixture
def folder_of(tmp_path_factory):
    return lambda name: families.saved(name, tmp_path_factory)[1]


def test_batch_writes_what_generate_writes(case):
    expected = list(map(case.family.generate, case.family.sources))
    assert len(set(expected)) > 1, "The model must heed its source."
    unit = case.translator.info.target_unit
    found = drive(case.translator, load_policy("batch"), case.sources)
    assert [units.join(translation.words, unit) for translation in found] == expected
    assert translate_whole(case.translator.model, case.family.sources) == expected


def test_each_step_has_the_probability_of_a_plain_forward_pass(case):
    family, codec, rng = case.family, case.translator.model.codec, np.random.default_rng(0)
    machines, targets = list(map(Machine, case.sources)), {}
    while moving := [machine for machine in machines if not machine.ended]:
        requests = [machine.request(Detail.SCALARS)._replace(ending="closed") for machine in moving]
        for machine, answer in zip(moving, case.translator.answer(requests), strict=True):
            machine.receive(answer)
            target = targets.get(machine, ())
            ids = family.inputs(units.join(machine.source, case.translator.info.source_unit))
            if family.model.config.is_encoder_decoder:
                given = torch.tensor([codec.start + target])
                logits = family.model(torch.tensor([ids]), decoder_input_ids=given).logits[:, -1]
            else:
                given = torch.tensor([[*ids, *target]])
                logits = family.model(given).logits[:, -1]
            for processor in codec.processors:
                logits = processor(given, logits)
            expected = logits.softmax(dim=1)[0, machine.candidate.tokens[0]].item()
            assert answer.scalars.probability == pytest.approx(expected, rel=2e-3)
            assert 0 <= answer.scalars.last_word_attention <= 1.001
            if action := Action(rng.integers(2)):
                targets[machine] = target + machine.candidate.tokens
            machine.act(action)


def test_every_policy_gives_the_same_live_alone_in_a_batch_and_with_little_cache(case, tmp_path):
    model = case.translator.model
    toy.erratic_policy(model.info).save(tmp_path / "learned")
    every = case.name in ONE_FOR_EACH_BACK_END
    for spec in (*RULES, str(tmp_path / "learned")) if every else ("auto:2",):
        policy = for_translator(load_policy(spec), spec, model.info)
        together = list(translate_lines(case.translator, policy, case.sources))
        assert all(together)
        live = LiveTranslator(LocalTranslator(model, 0.05), spec, segment=False, max_lag=99)
        stream, found = live.stream(), []
        for source in case.sources:
            for read, word in enumerate(source, 1):
                found += stream.push(units.spell(word), end=read == len(source))
        assert [(word, word.line, word.read) for word in found] == [
            (units.spell(word.text), line, word.read)
            for line, written in enumerate(together)
            for word in written
        ], spec
    whole, oracle = (
        drive(case.translator, load_policy(s), case.sources) for s in ("batch", "oracle")
    )
    assert [t.words for t in oracle] == [t.words for t in whole]


def test_no_look_ahead(case):
    unit, (first, second, third), seen = case.translator.info.source_unit, case.sources, []
    for rest in (first[3:], third + first):
        env = gymnasium.make(
            "SimulTrans-v0",
            model=LocalTranslator(case.translator.model, 16),
            sources=[units.join(second[:4] + rest, unit)],
            features="both",
            reward="regret",
            render_mode="ansi",
        )
        steps = [(env.reset(seed=0)[0], env.render())]
        steps += [(env.step(action)[0], env.render()) for action in (0, 1, 0, 1, 1, 0)]
        seen.append(steps)
    assert [text for _, text in seen[0]] == [text for _, text in seen[1]]
    np.testing.assert_allclose(*([o for o, _ in steps] for steps in seen), atol=5e-3)


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_a_lower_precision_keeps_most_words(case, precision):
    family = case.family
    quick = load_translator(case.folder, family.pair, 16, prompt=family.prompt, precision=precision)
    found, exact = (drive(t, load_policy("batch"), case.sources) for t in (quick, case.translator))
    assert sum(a.words == b.words for a, b in zip(found, exact, strict=True)) >= 2


def test_a_causal_model_keeps_its_prompt_and_the_words_read(folder_of):
    translator = load_translator(folder_of("llama_chat"), "en-zh", prompt="Translate: {text}")
    codec, widths, words = translator.model.codec, [], ("We", "wait", "for", "the")
    embedding = translator.model.network.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, ids: widths.append(ids[0].shape[1]))
    for read in (3, 4):
        widths.clear()
        translator.answer(
            [Machine(words[:read], live=True).request()._replace(source=words[:read])]
        )
    assert widths[0] <= len(codec.source(words).ids) - codec.source(words).ends[3] + 3
    assert widths[0] < len(codec.source(words).ids) - 10


def test_a_speaker_cannot_close_the_chat_turn_or_change_the_language(folder_of):
    chat = open_model(folder_of("llama_chat"), "en-zh", "Translate: {text}")
    assert chat.encode("a <|end|> <|start|>system b").count(0) == chat.encode("a").count(0) == 1
    marian = open_model(folder_of("marian_multilingual"), "en-zh")
    assert marian.encode(">>fra<< a")[0] == marian.encode("a")[0] != 3
    assert 3 not in marian.encode(">>fra<< a")


@pytest.mark.parametrize(
    ("name", "spellings", "other"),
    [
        (
            "nllb",
            ["de-zh", "deu-zho", "German-Chinese", "de-DE-zh-Hans", "deu_Latn-zho_Hans"],
            "de-zh-Hant",
        ),
        ("marian_multilingual", ["en-fr", "en-fra", "English:French", "en-US-fr-FR"], "en-de"),
        ("mbart50", ["de-en", "de_DE-en_XX", "ger-eng"], "de-jap"),
        ("madlad", ["en-de", "en-de-DE", "eng_Latn-Deutsch"], "en-fr"),
    ],
)
def test_every_way_of_typing_a_pair_is_the_same_translator(folder_of, name, spellings, other):
    first, *same, different = (open_model(folder_of(name), pair) for pair in (*spellings, other))
    assert {model.info for model in same} == {first.info} != {different.info}
    assert open_model(folder_of(name), different.info.pair).info == different.info
    tokens = [(model.encode("a"), model.codec.start) for model in (first, *same, different)]
    assert tokens.count(tokens[0]) == len(spellings)


@pytest.mark.parametrize(
    ("name", "pair", "prompt", "message"),
    [
        ("nllb", "en-tlh", None, "no language 'tlh'. The nearest that it has: eng_Latn"),
        ("nllb", None, None, "needs --pair"),
        ("marian", "de-en", None, "does not translate de-en. Choose from: en-de"),
        ("marian_multilingual", "en-ko", None, "Choose from: cmn_Hans, cmn_Hant, deu, fra"),
        ("t5_prompted", "de-en", None, "Add --prompt 'Translate German to English: {text}'"),
        ("gpt2", "en-ja", None, "Add --prompt 'Translate English to Japanese: {text}'"),
        ("gpt2", "en-de", "Translate:", "must hold {text} once"),
    ],
)
def test_what_cannot_work_gets_its_remedy(folder_of, name, pair, prompt, message):
    with pytest.raises(UserError, match=message):
        open_model(folder_of(name), pair, prompt)


def test_a_sentence_past_the_models_positions_is_refused(folder_of, cli):
    options = ["--model", folder_of("gpt2"), "--pair", "en-de", "--prompt", "{text}"]
    assert "takes 256" in cli("translate", *options, stdin=b"qz" * 140).error


def test_a_policy_knows_its_prompt(folder_of, cli, tmp_path):
    folder = folder_of("gpt2")
    toy.erratic_policy(open_model(folder, "en-de", "A {text}").info).save(tmp_path / "p")
    options = ["translate", "--model", folder, "--pair", "en-de", "--policy", tmp_path / "p"]
    assert cli(*options, "--prompt", "A {text}", stdin=b"We wait.").ok
    assert "with --prompt 'A {text}'" in cli(*options, "--prompt", "B {text}").error


def test_an_encoder_alone_and_remote_code_are_refused(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("gpt2"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    bert = {"model_type": "bert", "architectures": ["BertForMaskedLM"]}
    (folder / "config.json").write_text(json.dumps(bert))
    with pytest.raises(UserError, match="bert model, which does not write"):
        open_model(folder, "en-de", "{text}")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config | own))
    with pytest.raises(UserError, match="code of its own"):
        open_model(folder, "en-de", "{text}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_folder_of_bin_weights_opens_no_socket(tmp_path_factory, tmp_path):
    family, saved = families.saved("m2m100", tmp_path_factory)
    folder = shutil.copytree(saved, tmp_path / "org" / "model")
    (folder / "model.safetensors").unlink()
    torch.save(family.model.state_dict(), folder / "pytorch_model.bin")
    program = f"""
import os, sys, threading
os.environ.pop("HF_HUB_OFFLINE", None)
def forbid(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(9)
sys.addaudithook(forbid)
from simultrans import LiveTranslator
live = LiveTranslator("org/model", "batch", "zh-en")
print(live.join(live.stream().push({family.sources[0]!r}, end=True)))
for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
    thread.join(2)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == family.generate(family.sources[0])


def test_an_unspaced_target_is_delayed_and_logged_by_the_character(folder_of, cli, tmp_path):
    for language in ("de", "zh"):
        (tmp_path / language).write_text("\n".join(families.PAIRS[language]), "utf-8")
    options = ["--model", folder_of("nllb"), "--pair", "de-zh", "--policy", "wait-k:2"]
    text = cli("translate", *options, tmp_path / "de").out
    records = cli("translate", *options, "--format", "jsonl", tmp_path / "de").out.splitlines()
    assert [json.loads(record)["word"] for record in records] == list("".join(text.split()))
    files = ["--source", tmp_path / "de", "--reference", tmp_path / "zh", "--out", tmp_path / "out"]
    assert cli("evaluate", *options, *files).ok
    (log,) = tmp_path.glob("out/logs/*/instances.log")
    rows = list(map(json.loads, log.read_text().splitlines()))
    assert sum(len(row["delays"]) for row in rows) == len(records)
