"""The examples in the manual of commit dc93927, typed as they stood there.

Training gets keys that make it brief, and the reader's own text is the made-up language of `toy`.
"""

import inspect
import json
import pydoc
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import toy
import typer
from recording import SPEECH

from simultrans.cli.main import app

MANUAL = Path(__file__).with_name("manual.md").read_text("utf-8")
EXAMPLES = Path(__file__).parents[2] / "examples"
NETWORK = "dim=16 batch_tokens=300 learning_rate=0.02 precision=float32"
BRIEF = {
    "train-nmt": f"{NETWORK} epochs=3 validate_epochs=3 validation_sentences=5",
    "train-lm": f"{NETWORK} epochs=1",
    "train-policy": "steps=300 validate_every=300 envs_per_runner=16 learning_starts=50 "
    "batch_size=32 validation_sentences=2 env_runners=0",
    "train-dual": "steps=16 round_sentences=8 batch_size=8 max_tokens=20 validation_sentences=4",
}
# Each name, and its parameters: those before "*" in this order, and the others by keyword.
API = {
    "simultrans.LiveTranslator": "model policy pair * prompt glossary context verbatim lag max_lag "
    "segment max_words sentences silence precision cache_mb seed",
    "simultrans.LiveTranslator.stream": "self context",
    "simultrans.LiveTranslator.push_many": "self texts end * time",
    "simultrans.LiveTranslator.join": "self words",
    "simultrans.Stream.push": "self text end * final time start",
    "simultrans.Stream.flush": "self",
    "simultrans.Stream.reset": "self",
    "simultrans.policy_for_lag": "run lag metric",
    "simultrans.cluster.session.ray_session": "address cpus worker_logs",
    "simultrans.config.parse_overrides": "assignments",
    "simultrans.data.sentences.Sentences.read": "source reference languages",
    "simultrans.data.sentences.Sentences.select": "self indices",
    "simultrans.data.text.read_lines": "path encoding",
    "simultrans.nmt.loading.load_translator": "model pair cache_mb * prompt precision",
    "simultrans.nmt.server.serve": "model pair * name servers cpus gpus cache_mb threads",
    "simultrans.trainers.policy.config.algorithm_config": "settings server train validation",
    "simultrans.trainers.policy.settings.policy_settings": "values preset",
    "simultrans.trainers.dual.inputs.DualInputs.read": "models corpus monolingual lms",
    "simultrans.web.ray_serve.build": "arguments",
}


def blocks(language, page=None):
    text = MANUAL if page is None else MANUAL.split(f"## {page}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page=None):
    """Each call of `simultrans`: what is piped into it, and its arguments."""
    found = []
    for line in "".join(blocks("sh", page)).replace("\\\n", " ").splitlines():
        lines = [line.replace("$x", x) for x in ("en", "fr")] if "$x" in line else [line]
        for words in (shlex.split(each.split(" > ")[0], comments=True) for each in lines):
            if "simultrans" in words:
                piped = words[1] if "|" in words else ""
                found.append((piped, words[words.index("simultrans") + 1 :]))
    return found


def follow(cli, page, leave_out=()):
    """Run a page's commands in order, less those that hold any of these words."""
    outputs = []
    for piped, arguments in commands(page):
        if not set(arguments) & set(leave_out):
            brief = BRIEF.get(arguments[0], "").split()
            result = cli(*arguments, *brief, stdin=piped.encode())
            assert result.ok, (arguments, result.error)
            outputs.append(result.out)
    return outputs


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(EXAMPLES, folder / "examples")
    shutil.copy(SPEECH, folder / "talk.mp4")
    texts = {
        "film.en.srt": "1\n00:00:01,000 --> 00:00:03,000\nThe train is late.\n",
        "test.en": "The train is late again today.\nMy sister lives near the sea.\n",
        "test.de": "Der Zug ist heute wieder spät.\nMeine Schwester lebt am Meer.\n",
        "talks.yaml": json.dumps([{"wav": "a", "offset": x, "duration": 3} for x in (0, 3)]),
    }
    texts |= {"talks.en": texts["test.en"], "talks.de": texts["test.de"]}
    for name, count, seed in (("train", 40, 0), ("val", 4, 1), ("more", 120, 2)):
        sources, targets = zip(*toy.pairs(count, seed), strict=True)
        texts[f"{name}.en"] = "\n".join(sources)
        texts[f"{name}.de"] = texts[f"{name}.fr"] = "\n".join(targets)
    texts["pairs.csv"] = "source,target\n" + "\n".join(map(",".join, toy.pairs(200, 3)))
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    return folder


@pytest.fixture(autouse=True)
def at_the_desk(desk):
    with chdir(desk):
        yield


@pytest.mark.parametrize(("name", "parameters"), API.items())
def test_a_public_name_takes_its_arguments(name, parameters):
    ordered, _, keywords = (part.split() for part in parameters.partition("*"))
    signature = inspect.signature(pydoc.locate(name))
    assert list(signature.parameters)[: len(ordered)] == ordered
    signature.bind(*ordered, **dict.fromkeys(keywords))


@pytest.mark.parametrize("arguments", [words for _, words in commands()], ids=" ".join)
def test_every_command_and_flag_is_known(arguments):
    known = typer.main.get_command(app).commands[arguments[0]]
    flags = {flag for parameter in known.params for flag in parameter.opts}
    assert {word for word in arguments if word.startswith("--")} <= flags


@pytest.mark.parametrize(
    ("page", "printed"), [("live.md", "Schwester"), ("env.md", "Translation:")]
)
def test_the_python_examples_over_t5_small(page, printed, capsys):
    exec(*blocks("python", page), {})
    assert printed in capsys.readouterr().out


def test_a_stream_and_its_words_keep_their_attributes(translator):
    from simultrans import LiveTranslator

    stream = LiveTranslator(translator, "wait-k:2").stream()
    (word,) = stream.push("ana pan", time=1.5)
    assert (word, word.line, word.read, word.time, word.joins) == ("ann", 0, 2, 1.5, False)
    assert (stream.line, stream.heard, stream.lag) == (0, 2, 1)


@pytest.mark.slow
def test_live_use(cli):
    (words,) = follow(cli, "README.md", ["serve"])
    assert "Schwester" in words
    text, captions, *_ = follow(cli, "live.md", ["openai/whisper-small", "dial"])
    assert "nicht" in text
    assert captions.startswith("WEBVTT") and "Wasser" in captions
    assert "eau" in Path("talk.fr.srt").read_text("utf-8")
    assert "Zug" in Path("film.de.vtt").read_text("utf-8")


@pytest.mark.slow
def test_evaluation(cli):
    sentences, scores, report, talks = follow(cli, "evaluation.md")
    assert "alignatt:4" in sentences and "LongYAAL" in talks
    assert len(scores.splitlines()) == 2
    assert Path(report.strip()).is_file()


@pytest.mark.slow
def test_training_a_translator_and_its_policies(cli):
    from simultrans.policies.specs import load_policy

    follow(cli, "data.md", ["run", "translate"])
    Path("runs/mine").rename("runs/de")
    follow(cli, "policies.md", ["--source", "report"])
    assert load_policy("runs/de/policies/pg-mid").family in ("pg", "start")
    assert load_policy("runs/mine/policies/dqn", trust_code=True).observer.features.endswith(":Few")
    shutil.rmtree("runs/mine")
    (code,) = blocks("python", "policies.md")
    brief = '"steps": 200, "envs_per_runner": 8, "env_runners": 0, "learner"'
    exec(code.replace('"learner"', brief), {})
    assert load_policy("pg-policy").family == "pg"


@pytest.mark.slow
def test_dual_learning(cli, capsys):
    shutil.rmtree("runs", ignore_errors=True)
    *_, folders = follow(cli, "dual.md", ["run", "translate", "pseudo"])
    assert folders.split() == ["runs/mine/models/dual/en-fr", "runs/mine/models/dual/fr-en"]
    inference, tuning = blocks("python", "dual.md")
    sources, references = zip(*toy.pairs(4, 1), strict=True)
    exec(inference, {"valid_sources": sources, "valid_references": references})
    assert capsys.readouterr().out.startswith("['")
    names = {}
    exec(tuning, names)
    assert names["config"].algo_class.__name__ == "DualLearning"
    assert names["config"].dual["samples"] == 4
