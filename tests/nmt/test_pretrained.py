"""The Hugging Face back end against transformers' own `generate`."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import toy
import transformers
from families import Family

from simultrans.data.sentences import SAMPLE_SENTENCES
from simultrans.errors import UserError
from simultrans.nmt.loading import load_translator, place
from simultrans.nmt.pretrained.loading import open_pretrained
from simultrans.nmt.search.beam import translate_whole
from simultrans.nmt.translator import LocalTranslator
from simultrans.policies.driver import drive
from simultrans.policies.machine import length_cap
from simultrans.policies.rules import Batch, WaitK

T5 = "google-t5/t5-small"
SAMPLE = SAMPLE_SENTENCES.read_text().splitlines()
TEXTS = [*SAMPLE[:8], 'He said: "It costs $3.50, doesn\'t it?" Nobody knew.', "Hello"]


def generate(name, texts, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    inputs = tokenizer(texts, return_tensors="pt", padding=True)
    tokens = model.generate(**inputs, num_beams=1, do_sample=False, **options)
    return [text.split() for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]


@pytest.fixture(scope="module")
def t5():
    return load_translator(T5, "en-de")


@pytest.mark.parametrize(("pair", "language"), [("en-de", "German"), ("en-fr", "French")])
def test_t5_batch_policy_reproduces_generate(pair, language):
    translator = load_translator(T5, pair)
    prompts = [f"translate English to {language}: {text}" for text in TEXTS]
    expected = generate(T5, prompts, max_new_tokens=100)
    assert [m.words for m in drive(translator, Batch(), [t.split() for t in TEXTS])] == expected
    assert [text.split() for text in translate_whole(translator.model, TEXTS)] == expected


def test_t5_streams_alike_alone_and_in_a_batch(t5):
    sources = [text.split() for text in TEXTS[:3]]
    together = list(drive(t5, WaitK(2), sources))
    alone = drive(type(t5)(t5.model), WaitK(2), sources, batch=1)
    assert [m.words for m in alone] == [m.words for m in together]
    assert all(m.delays[:3] == [2, 3, 4] for m in together)


def test_t5_reads_special_tokens_as_text(t5):
    tokens = t5.model.encode("a </s> b <pad> <extra_id_0> c")
    assert tokens.count(t5.model.codec.end) == 1
    assert max(tokens) < 32000 and 0 not in tokens
    (machine,) = drive(t5, WaitK(1), [["日本語", "</s>", "\u200b", "dog"]])
    assert machine.words and all(word and word.split() == [word] for word in machine.words)


def test_t5_needs_a_pair_that_it_knows():
    with pytest.raises(UserError, match=r"needs --pair.*en-de"):
        load_translator(T5)
    with pytest.raises(UserError, match=r"does not translate de-en.*en-fr"):
        load_translator(T5, "de-en")


def train_to_copy(model, tokenizer, texts):
    """Random weights would repeat one token for ever, and agree with anything."""
    batch = tokenizer(texts, text_target=texts, return_tensors="pt", padding=True)
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(60):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()


def tiny_gated_t5(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    config = transformers.T5Config(
        d_model=16,
        d_kv=12,
        d_ff=32,
        num_layers=2,
        num_decoder_layers=1,
        num_heads=2,
        dropout_rate=0.0,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        decoder_start_token_id=0,
    )
    return transformers.T5ForConditionalGeneration(config), tokenizer


GERMAN = ["Der Zug hat heute leider Verspätung.", "Sie wohnt seit 2019 in Kiel, am Meer.", "Danke!"]
PROMPT = "Translate German to English: {text}"


@pytest.mark.parametrize("general", [False, True])
def test_flan_t5_reproduces_generate_on_both_back_ends(general):
    name = "google/flan-t5-small"
    expected = generate(name, [PROMPT.format(text=text) for text in GERMAN], max_new_tokens=60)
    translator = LocalTranslator(place(open_pretrained(name, "de-en", PROMPT, general)))
    assert [m.words for m in drive(translator, Batch(), map(str.split, GERMAN))] == expected
    assert translator.info.ending == "closed", "With no end token, a prefix gives junk."


@pytest.mark.slow
def test_a_chat_model_reproduces_generate():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    family = Family(network, transformers.AutoTokenizer.from_pretrained(name), template=PROMPT)
    translator = load_translator(name, "de-en", prompt=PROMPT)
    for found, text in zip(drive(translator, Batch(), map(str.split, GERMAN)), GERMAN, strict=True):
        assert found.words == family.generate(text).split()[: length_cap(len(text.split()))] != []


def test_a_folder_without_its_tokeniser_says_so(tmp_path):
    model, _ = tiny_gated_t5(tmp_path)
    model.save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"no tokeniser files.*same folder"):
        load_translator(tmp_path, "en-de")


def hub_of(folder):
    """A local server that hands out one model's files as the Hugging Face hub does."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = folder / self.path.rpartition("/")[2]
            found = "/resolve/" in self.path and path.is_file()
            body = path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            if not found:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


@pytest.mark.slow
def test_a_named_model_is_fetched_whole_into_an_empty_cache(tmp_path):
    torch.manual_seed(0)
    line = SAMPLE[2]
    parts = tiny_gated_t5(tmp_path)
    train_to_copy(*parts, [line])
    for part in parts:
        part.save_pretrained(tmp_path / "model")
    (expected,) = translate_whole(
        load_translator(tmp_path / "model", "en-de", prompt="{text}").model, [line]
    )

    with hub_of(tmp_path / "model") as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        env["HF_HOME"] = str(tmp_path / "cache")
        options = ["--model", "tests/tiny", "--pair", "en-de", "--prompt", "{text}"]
        done = toy.run_process("translate", *options, input=line, text=True, env=env)
        hub.shutdown()
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == expected.split() != []
