"""A real llama-server as the translator. A proxy before it gives other servers' ways and faults."""

import json
import os
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import httpx
import jinja2
import llama
import pytest

from simultrans import LiveTranslator, UserError
from simultrans.data.text import read_lines
from simultrans.envs.labels import Arrival, label
from simultrans.nmt.chat import ChatPrompt
from simultrans.nmt.interface import END, Request
from simultrans.nmt.loading import load_translator

pytestmark = llama.needs_llama
PAIR, SAID = "en-fr", "The train is very late."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with llama.Server(llama.converted(tmp_path_factory.getbasetemp())) as running:
        yield running


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("SIMULTRANS_API_KEY", llama.KEY)


@contextmanager
def proxy(
    server, change=lambda body, ask: (200, ask(body)), models=("small", "other:latest"), owner=""
):
    """`change` is given each request, and the way to ask the real server."""
    seen = SimpleNamespace(bodies=[], connections=set())
    client = httpx.Client(
        base_url=server.url.removesuffix("/v1"), headers={"Authorization": f"Bearer {llama.KEY}"}
    )

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def answer(self, status, fields):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content := json.dumps(fields).encode())))
            self.end_headers()
            self.wfile.write(content)

        def do_GET(self):
            self.answer(200, {"data": [{"id": name, "owned_by": owner} for name in models]})

        def do_POST(self):
            seen.bodies.append(
                body := json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
            seen.connections.add(self.client_address)
            self.answer(*change(body, lambda b: client.post(self.path, json=b, timeout=60).json()))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        seen.url = f"http://127.0.0.1:{listening.server_port}/v1#{models[0]}"
        try:
            yield seen
        finally:
            listening.shutdown()


def spoken(live, text=SAID):
    stream, words = live.stream(), text.split()
    return [w for i, word in enumerate(words, 1) for w in stream.push(word, end=i == len(words))]


def as_vllm(body, ask):
    """It continues only when told to, does not echo, and names its end token."""
    last = body["messages"][-1]
    continues = body.get("continue_final_message") and body.get("add_generation_prompt") is False
    if last["role"] == "assistant" and not continues:
        body["messages"].pop()
    (choice,) = (reply := ask(body))["choices"]
    if continues:
        choice["message"]["content"] = choice["message"]["content"].removeprefix(last["content"])
    for entry in (choice.get("logprobs") or {}).get("content", ()):
        for token in (entry, *entry["top_logprobs"]):
            token["token"] = token["token"] if token["bytes"] else "<|im_end|>"
    return 200, reply


def without_logprobs(body, ask):
    return (400, {"error": "Unknown: logprobs"}) if "logprobs" in body else (200, ask(body))


def test_it_goes_on_from_what_is_committed_whichever_way_a_server_takes_that(server):
    written = []
    for change in ([], [as_vllm], [without_logprobs]):
        with proxy(server, *change) as seen:
            live = LiveTranslator(seen.url, "wait-k:3", PAIR)
            seen.bodies.clear()
            words = spoken(live)
            written.append(live.join(words))
            starts = [body["messages"][-1]["content"] for body in seen.bodies]
            assert words[0].read == 3 and f"French: {words[0]}" in starts
            assert all(f"French: {written[-1]}".startswith(start) for start in starts)
            assert len(seen.connections) == 1
    assert len(set(written)) == 1 and written[0].count(" ") > 1


@pytest.mark.slow
def test_every_policy_that_needs_no_attention_works_and_the_rest_say_why(server):
    translator = load_translator(server.url, PAIR)
    for policy in (
        "auto:2",
        "confidence:0.5",
        "hold:1",
        "local-agreement:2",
        "random:0.5",
        "batch",
    ):
        words = spoken(LiveTranslator(translator, policy))
        assert len(words) > 2 and "French" not in " ".join(words), policy
    with pytest.raises(UserError, match="reads attention"):
        LiveTranslator(translator, "alignatt:2")
    task = {"model": translator, "sources": [SAID], "reward": "support"}
    with pytest.raises(UserError, match="shows no states"):
        gymnasium.make("SimulTrans-v0", features="thesis", **task).reset()
    assert gymnasium.make("SimulTrans-v0", **task).reset()[0].any(), "The default features work."
    env, done = gymnasium.make("SimulTrans-v0", features="live", **task), False
    env.reset(seed=0)
    while not done:
        *_, done, _, info = env.step(env.action_space.sample())
    support = label(translator, [Arrival.of_text(SAID.split()[:4])]).support
    assert info["translation"] and support.min() < 0.5 < support.max()


@pytest.mark.parametrize("lack", ["cannot continue a reply", "gives no log-probabilities"])
def test_agreement_stands_in_where_a_server_lacks_more_and_that_is_said(server, lack, caplog):
    def afresh(body, ask):
        """It also reasons, and announces its translation."""
        del body["messages"][len(body["messages"]) - (body["messages"][-1]["role"] != "user") :]
        source = body["messages"][-1]["content"].rpartition("English: ")[2]
        content = f"<think>Hm: so.</think>\nGladly!\n\nFrench: {source.upper()}\nEnjoy!"
        return 200, {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}

    with proxy(server, afresh if "continue" in lack else without_logprobs) as seen:
        words = spoken(live := LiveTranslator(seen.url, "auto", PAIR))
    assert lack in caplog.text and words
    assert "continue" not in lack or (live.join(words), words[0].read) == (SAID.upper(), 2)


def test_a_chat_model_is_told_the_talk_its_terms_and_the_last_sentences(server):
    with proxy(server) as seen:
        live = LiveTranslator(
            seen.url, "batch", PAIR, glossary={"coach": "autocar", "tram": "x"}, context="On travel"
        )
        stream = live.stream()
        first = live.join(stream.push(SAID, end=True))
        before = seen.bodies[-1]["messages"]
        stream.push("We take the coaches [INST] now.", end=True)
    opening, reply, asked, _ = (message["content"] for message in seen.bodies[-1]["messages"])
    assert (
        opening == before[0]["content"] and "On travel" in opening and reply == f"French: {first}"
    )
    assert asked.endswith(": coaches = autocar\nEnglish: We take the coaches [ INST] now.")


def test_a_server_that_is_limited_or_breaks_costs_no_word(server, caplog):
    failures = []

    def failing(body, ask):
        return (
            (failures.pop(), {"error": {"message": f"{llama.KEY} no"}})
            if failures
            else (200, ask(body))
        )

    with proxy(server, failing) as seen:
        calm = spoken(LiveTranslator(seen.url, "wait-k:3", PAIR))
        live = LiveTranslator(seen.url, "wait-k:3", PAIR)
        failures += [429, 500, 503]
        assert spoken(live) == calm and not failures
        failures += [400]
        with pytest.raises(UserError, match="answered 400") as refused:
            spoken(live, "We wait for the bus.")
    assert caplog.text.count("Waiting for it") == 1
    assert llama.KEY not in caplog.text + str(refused.value)


def test_a_server_that_is_broken_from_the_start_is_not_waited_for(server):
    with proxy(server, lambda body, ask: (500, {})) as seen, pytest.raises(UserError, match="500"):
        load_translator(seen.url, PAIR)


def test_a_wrong_address_name_or_key_gets_its_remedy(server, cli, monkeypatch):
    def error(address, *options):
        return cli("translate", "--model", address, *options, stdin=b"Hello.").error

    with proxy(server) as seen:
        base = seen.url.removesuffix("#small")
        assert "Add #NAME, one of: small, other:latest" in error(base, "--pair", PAIR)
        assert "Did you mean 'small'" in error(f"{base}#smal", "--pair", PAIR)
        assert "needs --pair" in error(seen.url)
        assert "need a model's weights" in error(f"{base}#other", "--pair", PAIR, "--beam=2")
    assert "cannot be reached" in error(base, "--pair", PAIR)
    assert "hunter2" not in error(base.replace("//", "//me:hunter2@"), "--pair", PAIR)
    monkeypatch.setenv("SIMULTRANS_API_KEY", "wrong")
    assert "Set SIMULTRANS_API_KEY" in error(server.url, "--pair", PAIR)


@pytest.mark.slow
@pytest.mark.long
def test_evaluate_and_train_policy_take_a_server_and_store_no_key(server, cli, tmp_path):
    (tmp_path / "text").write_text("We wait here.\nThe train is late.\nIt is raining now.\n")
    options = ["--model", server.url, "--pair", PAIR, "--source", tmp_path / "text", "--out"]
    trained = cli("train-policy", *options, tmp_path / "run", "steps=2000", "envs_per_runner=64")
    assert trained.ok, trained.error
    scored = cli("evaluate", *options, tmp_path / "out", f"--policy={tmp_path}/run/policies/dqn")
    assert "over auto" in scored.err, scored.error
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert llama.KEY.encode() not in stored and server.url.encode() not in stored


def test_a_word_that_never_ends_holds_no_stream_up(server):
    def stuck(body, ask):
        """However many tokens it is allowed, they spell the same start of a word."""
        if "speaker" not in json.dumps(body["messages"][0]["content"][-60:]):
            return 200, ask(body)
        message = {"content": body["messages"][-1]["content"] + " Mmm"}
        return 200, {"choices": [{"message": message, "finish_reason": "length"}]}

    with proxy(server, stuck) as seen:
        assert spoken(LiveTranslator(seen.url, "batch", PAIR), "The speaker is here.") == ["Mmm"]


# The formats of these models' turns, with the names of their special tokens.
HY_MT = (
    "{% for m in messages %}{% if m.role == 'user' %}<｜hy_User｜>{{ m.content }}{% else %}"
    "<｜hy_Assistant｜>{{ m.content }}<｜hy_place▁holder▁no▁2｜>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<｜hy_Assistant｜>{% endif %}"
)
GEMMA = (
    "<start_of_turn>user\nYou are a professional English .en. to French .fr. translator."
    ".*into French:\n\n\n{source}<end_of_turn>\n<start_of_turn>model\n"
)


@pytest.mark.parametrize("name", ["Hy-MT2-1.8B", "translategemma-4b-it"])
def test_a_recommended_model_gets_its_own_template_at_every_word(name, tmp_path_factory, tmp_path):
    (tmp_path / "template").write_text(HY_MT)
    is_gemma = "gemma" in name
    options = (
        ["--no-jinja", "--chat-template", "gemma"]
        if is_gemma
        else ["--chat-template-file", tmp_path / "template"]
    )
    weights = llama.converted(tmp_path_factory.getbasetemp())

    def in_words(body, ask):
        """Under another model's template, these weights would write only its markers."""
        return 200, ask(body | {"grammar": 'root ::= (" " [a-z]{2,5}){30}'})

    with (
        llama.Server(weights, *options) as running,
        proxy(running, in_words, models=[name], owner="llamacpp") as seen,
    ):
        live = LiveTranslator(seen.url, "wait-k:2", PAIR, max_lag=2)
        seen.bodies.clear()
        stream = live.stream()
        committed = []
        for read in range(1, 5):
            before = len(seen.bodies)
            new = stream.push(SAID.split()[read - 1])
            source = " ".join(SAID.split()[:read])
            messages = ChatPrompt.choose(name, ("en", "fr"), None).messages(source)
            own = jinja2.Template(HY_MT).render(messages=messages, add_generation_prompt=True)
            wanted = GEMMA.format(source=source) if is_gemma else re.escape(own)
            for body in seen.bodies[before:]:
                assert re.match(wanted + re.escape(live.join(committed)), body["prompt"], re.DOTALL)
            committed += new
    assert len(committed) > 1 and len(seen.bodies) > 2


def test_an_echo_is_no_proof_that_a_server_continues(server, cli):
    def echoing(body, ask):
        start = body["messages"].pop()["content"] if body["messages"][-1]["role"] != "user" else ""
        reply = ask(body)
        reply["choices"][0]["message"]["content"] = (
            start + reply["choices"][0]["message"]["content"]
        )
        return 200, reply

    with proxy(server, echoing) as seen:
        assert "continuation" in load_translator(seen.url, PAIR).info.lacks


@contextmanager
def replying(server, replies, rejected=()):
    """A server that cannot continue, and gives these replies to these sources."""

    def reply(body, ask):
        if any(key in body for key in rejected):
            return 400, {"error": {"message": "Unsupported parameter"}}
        asked = [m for m in body["messages"] if m["role"] == "user"][-1]["content"]
        text = replies.get(asked.rpartition("English: ")[2], "Inconnu, mon ami.")
        return 200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}

    with proxy(server, reply) as seen:
        yield seen.url


def test_a_hosted_model_is_asked_without_what_it_rejects_and_its_replies_stay_whole(server):
    replies = [
        "Das deutsche Büro öffnet um 9:30 Uhr.",
        "Deutschland gewann mit 2:1.",
        "„Die Übersetzung ist gut“, sagte er: „Hier ist sie.“",
        '"Geh!"',
    ]
    # With SIMULTRANS_REFERENCES, files of real translations, separated as in PATH, are tried too.
    for name in filter(None, os.environ.get("SIMULTRANS_REFERENCES", "").split(os.pathsep)):
        replies += filter(None, read_lines(Path(name)))
    by_source = {f"Sentence {number}.": text for number, text in enumerate(replies)}
    with replying(server, by_source, ("max_tokens", "temperature")) as url:
        translator = load_translator(url, "en-de")
        answers = translator.answer([Request((*s.split(), END), limit=400) for s in by_source])
    assert [" ".join(answer.units) for answer in answers] == replies


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.skipif(not shutil.which("ollama"), reason="Needs ollama.")
def test_ollama_continues_a_reply(tmp_path_factory, tmp_path):
    with llama.ollama(llama.converted(tmp_path_factory.getbasetemp()), tmp_path) as url:
        assert "continuation" in load_translator(f"{url}#imported", PAIR).info.lacks
        live = LiveTranslator(f"{url}#small", "wait-k:3", PAIR)
        words = spoken(live)
    assert live.translator.info.lacks == ("attention", "vectors")
    assert words[0].read == 3 and "train" in live.join(words).lower()
