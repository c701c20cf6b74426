"""What chat models are asked and what is kept of their replies, and real checkpoints' shapes."""

import json
import shutil

import families
import pytest
import torch
import transformers

from simultrans import LiveTranslator, UserError
from simultrans.data.languages import closest_language
from simultrans.models import int8
from simultrans.nmt.chat import Background, ChatPrompt
from simultrans.nmt.interface import Request
from simultrans.nmt.loading import load_translator, open_model
from simultrans.nmt.pretrained.snapshots import SnapshotDecoder

OWN = ChatPrompt(("en", "de"), "own", "{text}")


@pytest.fixture
def copy_of(tmp_path_factory, tmp_path):
    return lambda name: shutil.copytree(families.saved(name, tmp_path_factory)[1], tmp_path / name)


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("Sure! Here is the translation:\n\nHallo.", "Hallo."),
        ("<think>It is: easy.</think>Hallo.", "Hallo."),
        ("Er sagte zu mir:\n\n„Hallo.“", "Er sagte zu mir:„Hallo.“"),
        ("Hallo.\n\nNote on the translation: it is short.", None),
        ("Das deutsche Büro öffnet um 9:30 Uhr.", None),
        ("Die Übersetzung lautet: Wir siegten.", None),
        ("Deutsch: eine Sprache mit vier Fällen.", None),
        ('"Geh", sagte er.', None),
    ],
)
def test_only_reasoning_and_a_heading_in_the_source_language_are_left_out(reply, kept):
    start, heading = OWN.opening(reply, "Hello.")
    assert heading + reply[start:] == (kept or reply)


def test_a_model_that_announces_its_translation_has_only_that_committed(tmp_path, monkeypatch):
    torch.manual_seed(0)
    family, german = families._causal("llama", True, **families.LLAMA), families.PAIRS["de"]
    monkeypatch.setitem(
        families.PAIRS, "de", [f"Here is the translation:\n\n{text}" for text in german]
    )
    family.learn()
    family.model.generation_config.eos_token_id = 1  # As Qwen3.5's, it is not the turn's end.
    family.tokenizer.eos_token = "<|start|>"
    for part in (family.model, family.tokenizer):
        part.save_pretrained(tmp_path)
    for policy in ("batch", "wait-k:3"):
        live = LiveTranslator(tmp_path, policy, "en-de", prompt=family.prompt)
        written = live.join(live.stream().push(family.sources[0], end=True))
        assert written == german[0] if policy == "batch" else "translation" not in written


def test_the_default_prompt_keeps_its_front_and_a_real_model_finds_it_in_its_cache():
    translator = load_translator("HuggingFaceTB/SmolLM2-135M-Instruct", "en-fr")
    widths, embedding = [], translator.model.network.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, ids: widths.append(ids[0].shape[1]))
    stream = LiveTranslator(translator, "batch", context="A talk on travel.").stream()
    assert stream.push("The train is late.", end=True)
    first, widths[:] = max(widths), []
    assert stream.push("It is raining.", end=True) and max(widths) < 0.6 * first


def test_a_chat_model_is_told_that_only_an_open_source_may_be_unfinished(copy_of):
    translator = load_translator(folder := copy_of("llama_chat"), "en-de")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for words, told in (
        (("We", "wait"), True),
        (("We", "wait", ""), False),
        (("We", "wait."), False),
    ):
        ids = translator.model.codec.source(translator._prompted(Request(words)).source).ids
        assert ("may be unfinished" in tokenizer.decode(ids)) == told


def test_translation_models_get_their_own_prompts(copy_of):
    (turn,) = ChatPrompt.choose("tencent/Hy-MT2-1.8B", ("en", "pt_br"), None).messages(
        "A {x}", Background("On {y}", terms=(("A", "B"),))
    )
    assert "A translates to B" in turn["content"] and "into Portuguese (Brazil)" in turn["content"]
    assert turn["content"].endswith("[Source Text]\nA {x}")
    (turn,) = ChatPrompt.choose("tencent/HY-MT1.5-1.8B", ("en", "de"), None).messages("A")
    assert turn["content"].startswith("Translate the following segment into German, without")
    assert ChatPrompt(("zh-CN", "zh-TW"), "translategemma").codes == {
        "source_lang_code": "zh-Hans",
        "target_lang_code": "zh-Hant",
    }
    folder = copy_of("llama_chat")
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{% if m.role == 'user' %}"
        "{% if m.content is string %}{{ raise_exception('Give a list.') }}{% endif %}"
        "{% set c = m.content[0] %}{{ {'en': 'English'}[c.source_lang_code].upper() }} to "
        "{{ c.target_lang_code }}: {{ c.text }}{% else %}{{ m.content }}{% endif %}<|end|>"
        "{% endfor %}"
    )
    model = open_model(folder, "en-pt-BR")
    text = transformers.AutoTokenizer.from_pretrained(folder).decode(model.encode("We wait."))
    assert text == "ENGLISH to pt-BR: We wait.<|end|>" and model.info.pair == "en-pt_br"
    with pytest.raises(UserError, match="refuses fr-de"):
        open_model(folder, "fr-de")


def test_a_language_is_found_under_any_name_and_never_swapped(copy_of):
    nllb = transformers.models.nllb.tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
    found = [closest_language(x, nllb) for x in ("ko", "ps", "sr", "no", "tl", "sr-Latn", "zh-TW")]
    assert found == ["kor_Hang", "pbt_Arab", "srp_Cyrl", "nob_Latn", "tgl_Latn", None, "zho_Hant"]
    marian = ["pob", "por"]
    assert [closest_language(x, marian) for x in ("pt-BR", "pt", "pt-PT")] == ["pob", "por", "por"]
    with pytest.raises(UserError, match="nearest that it has: srp_Cyrl"):
        open_model(copy_of("nllb"), "en:sr-Latn")
    with pytest.raises(UserError, match=r"no language 'lb'. The nearest that it has: de_DE"):
        open_model(copy_of("mbart50"), "en-lb")


def test_m2m100_has_labels_and_madlad_lacks_what_it_would_end_at(copy_of):
    codec = open_model(copy_of("m2m100"), "zh-en").codec
    assert codec.decode(codec.labels("We wait.")) == "We wait."
    vocabulary = [(name, 0.0) for name in ("<unk>", "<s>", "</s>", "<2de>", "▁", "▁a", "b")]
    folder = copy_of("madlad")
    transformers.T5Tokenizer(vocab=vocabulary, extra_ids=0, pad_token="<s>").save_pretrained(folder)
    alphabet = open_model(folder, "en-de").codec.alphabet
    assert alphabet.lacks("☃") and not alphabet.lacks("b")


def test_rotary_frequencies_stay_exact_and_gemma_refuses_float16(copy_of):
    folder = copy_of("llama_chat")
    network = load_translator(folder, "en-de", precision="bfloat16").model.network
    assert (network.dtype, network.model.rotary_emb.inv_freq.dtype) == (
        torch.bfloat16,
        torch.float32,
    )
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    config = transformers.Gemma3TextConfig(vocab_size=size, head_dim=8, **families.LLAMA)
    transformers.Gemma3ForCausalLM(config).save_pretrained(folder)
    with pytest.raises(UserError, match="overflows float16"):
        load_translator(folder, "en-de", precision="float16")


SHAPES = {
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"], "head_dim": 8},
    "gemma3n_text": {
        **{"num_hidden_layers": 4, "num_kv_shared_layers": 2, "head_dim": 8, "laurel_rank": 4},
        **{"layer_types": ["sliding_attention", "full_attention"] * 2},
        **{"vocab_size_per_layer_input": 400, "hidden_size_per_layer_input": 8},
    },
}


@pytest.mark.parametrize("kind", SHAPES)
def test_a_state_that_cannot_be_cut_is_kept_all_the_same(kind, tmp_path):
    torch.manual_seed(0)
    family = families._causal(kind, True, **families.LLAMA | SHAPES[kind])
    for part in (family.model.eval(), family.tokenizer):
        part.save_pretrained(tmp_path)
    translator, widths = load_translator(tmp_path, "en-de"), []
    words, codec = ("We", "wait", "for", "the"), translator.model.codec
    translator.answer([Request(words[:3], ending="closed")])
    embedding = translator.model.network.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, ids: widths.append(ids[0].numel()))
    (answer,) = translator.answer([Request(words, target=(5,), detail=1, ending="closed")])
    ids = (*codec.source(words).ids, 5)
    chances = family.model(torch.tensor([ids])).logits[0, -1].softmax(0)
    assert answer.scalars.probability == pytest.approx(
        chances[answer.words[0].tokens[0]].item(), 1e-2
    )
    assert max(widths) < len(ids) / 4
    assert kind != "qwen3_5_text" or isinstance(translator.decoder, SnapshotDecoder)


def test_without_torchs_int8_calls_it_says_so_and_goes_on(toy_model, monkeypatch, caplog):
    monkeypatch.delattr(torch, "quantize_per_channel")
    int8.has_int8.cache_clear()
    try:
        assert load_translator(toy_model, precision="int8").precision == "float32"
    finally:
        int8.has_int8.cache_clear()
    assert "Going on in float32" in caplog.text


@pytest.mark.slow
def test_check_model_passes_a_translator_and_names_what_is_wrong_with_another(cli):
    t5 = ["check-model", "--model", "google-t5/t5-small", "--pair", "en-de"]
    good = cli(*t5)
    assert good.ok and "Hauptstadt" in good.out and "agrees with generate" in good.out
    wrong = cli(*t5, "--prompt", "translate English to French: {text}", "--policy=wait-k:9")
    assert "writes French, and not German" in wrong.error
