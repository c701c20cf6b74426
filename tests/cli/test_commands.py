import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
import sacrebleu
import torch
import toy

from simultrans.models.policy import PolicyNetwork, PolicyShape
from simultrans.nmt.model import ModelInfo
from simultrans.policies.features.observer import Observer
from simultrans.policies.learned import LearnedPolicy
from simultrans.recipes.reading import built_in_recipes

PAIRS = [*toy.pairs(3, 8), ("", ""), *toy.pairs(8, 9)]
METRICS = ("BLEU", "chrF", "waits", "AL", "LAAL", "AP", "DAL", "ATD", "YAAL")


def always_waiting(info, folder):
    observer = Observer(info, "scalars")
    network = PolicyNetwork(
        PolicyShape(vector_size=0, scalar_size=observer.size, actions=2, layers=())
    )
    with torch.no_grad():
        network.scores.bias[0] = 100
    LearnedPolicy(network, observer, "read-write", "dqn").save(folder)
    return folder


@pytest.fixture
def evaluate(cli, toy_model, tmp_path):
    source, reference = toy.write_pairs(tmp_path, "test", PAIRS)

    def run(*policies, source=source, reference=reference, model=toy_model, more=()):
        arguments = ["--model", model, "--source", source, "--out", tmp_path / "out", *more]
        arguments += ["--reference", reference] if reference else []
        return cli(
            "evaluate", *arguments, *(x for policy in policies for x in ("--policy", policy))
        )

    return run


@pytest.mark.parametrize("arguments", [["--help"], ["train-policy", "--help"], ["--version"]])
def test_help_imports_neither_torch_nor_ray(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "simultrans", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout
    assert "typer" in result.stderr and not re.search(r"\| +(torch|ray)$", result.stderr, re.M)


def test_evaluate_score_and_translate_tell_one_story(evaluate, cli, toy_model, tmp_path):
    policies = [
        "wait-k:2",
        "batch",
        "random:0.6",
        "monotone",
        "local-agreement:2",
        "confidence:0.9",
    ]
    assert evaluate(*policies).ok
    scores = json.loads((tmp_path / "out" / "scores.json").read_text())
    assert [row["policy"] for row in scores] == policies
    for row in scores:
        log = tmp_path / "out" / row["log"]
        assert "source_type: text" in (log.parent / "config.yaml").read_text()
        lines = [json.loads(line) for line in log.read_text().splitlines()]
        assert [line["index"] for line in lines] == list(range(len(PAIRS)))
        predictions = [line["prediction"] for line in lines]
        expected = sacrebleu.corpus_bleu(predictions, [[target for _, target in PAIRS]])
        assert row["BLEU"] == pytest.approx(expected.score)
        assert "tok:13a" in row["signatures"]["BLEU"] and row["skipped"]["LAAL"] == 1
        rescored = json.loads(cli("score", log, "--json").out)
        assert [rescored[key] for key in METRICS] == [row[key] for key in METRICS]

        translate = [
            "translate",
            "--model",
            toy_model,
            "--policy",
            row["policy"],
            tmp_path / "test.vf",
        ]
        assert cli(*translate).out.split("\n") == [*predictions, ""]
        assert [
            json.loads(line) for line in cli(*translate, "--format", "jsonl").out.splitlines()
        ] == [
            {"line": line["index"], "word": word, "read": read}
            for line in lines
            for word, read in zip(line["prediction"].split(), line["delays"], strict=True)
        ]
    assert scores[1]["YAAL"] is None and scores[3]["waits"] == 0


def test_evaluate_resumes_and_never_mixes(evaluate, tmp_path):
    first = evaluate("batch", "wait-k:2")
    assert evaluate("batch", "wait-k:2").out == first.out
    assert "policies was" in evaluate("batch", "wait-k:3").error
    assert "lowercase was false" in evaluate("batch", "wait-k:2", more=["--lowercase"]).error
    assert "text differs" in evaluate("batch", "wait-k:2", reference=tmp_path / "test.vf").error


def test_without_references_the_score_is_called_agreement(evaluate, tmp_path):
    result = evaluate("batch", "monotone", reference=None)
    assert re.search(r"policy +agreement.*\nbatch +100\.0", result.out)
    assert "<th>BLEU</th>" not in (tmp_path / "out" / "report.html").read_text()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_keeps_text_as_text(evaluate, translator, cli, tmp_path):
    hostile = '<script>alert("x")</script> & <img src=x> {{ 7*7 }} $a^$'
    source, reference = toy.write_pairs(tmp_path, "odd", [(hostile, hostile), *PAIRS])
    idle = always_waiting(translator.info, tmp_path / "dqn-<marquee>$^$")
    assert evaluate(idle, "wait-k:1", "wait-k:3", source=source, reference=reference).ok
    report = tmp_path / "out" / "report.html"
    page = Page(report.read_text())
    assert not page.tags & {"script", "marquee", "link"} and hostile in page.text
    assert len(page.links) == 3 and all(link.startswith("data:") for link in page.links)
    assert "looks degenerate" in page.text
    for name in ("figures/quality-LAAL.svg", "figures/quality-DAL.png", "tables/scores.csv"):
        assert (tmp_path / "out" / name).stat().st_size
    assert not (tmp_path / "out/tables/gains.csv").exists(), "wait-k's curve ends far sooner."
    report.unlink()
    assert cli("report", tmp_path / "out").ok and Page(report.read_text()).text == page.text


@pytest.mark.parametrize("text", ["", "\n", "\n\nana pan miru ima stop\n \n", "ana\r\n\r\nleo"])
@pytest.mark.parametrize("options", [["--policy", "wait-k:2"], ["--beam", "2"]])
def test_translate_writes_one_line_per_line(cli, toy_model, text, options):
    lines = cli(
        "translate", "--model", toy_model, *options, stdin=text.encode("utf-16")
    ).out.splitlines()
    assert len(lines) == len(text.splitlines())
    assert not any(
        out for out, given in zip(lines, text.splitlines(), strict=True) if not given.strip()
    )


def test_bad_evaluation_input_is_named_and_writes_nothing(evaluate, tmp_path):
    (tmp_path / "short").write_text("one line\n")
    (tmp_path / "long").write_text("a\n" + "word " * 500)
    stranger = ModelInfo("another", "vf-en", "0" * 64, "word", "word", 48, 48)
    foreign = always_waiting(stranger, tmp_path / "dqn")
    for result, message in [
        (evaluate("batch", source=tmp_path / "none"), "none does not exist"),
        (evaluate("batch", source=tmp_path), "Cannot read"),
        (evaluate("batch", reference=tmp_path / "short"), "has 12 lines but .*short has 1"),
        (evaluate("batch", source=tmp_path / "long", reference=None), "long, line 2 has 500 words"),
        (evaluate("batch", model=tmp_path / "none"), "does not exist"),
        (evaluate("batch", model=tmp_path), "not a model folder"),
        (evaluate("batch", more=["--pair", "en-fr"]), "translates vf-en, not en-fr"),
        (evaluate("batch", more=["--pair", "english"]), "not a language pair"),
        (evaluate("batch", more=["sed=1"]), "Unknown config key 'sed'. Did you mean 'seed'"),
        (evaluate("greedy"), "Unknown policy 'greedy'"),
        (evaluate("wait-k:0"), "whole number from 1"),
        (evaluate("random:nan"), "from 0 to 1"),
        (evaluate("batch", foreign), "trained for another model"),
    ]:
        assert re.search(message, result.error) and "\n" not in result.error
    assert not (tmp_path / "out").exists()


def test_an_unknown_hub_name_gets_one_line(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    result = toy.run_process(
        "translate", "--model", "nobody/nothing", "--pair", "en-de", input=b"Hi"
    )
    assert result.returncode == 1 and result.stdout == b""
    assert re.fullmatch(rb"Error: Cannot load the model 'nobody/nothing'[^\n]*\n", result.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wait_penalti=1"], "Did you mean 'wait_penalty'"),
        (["wait_penalty=-0.005"], "greater than or equal to 0"),
        (["steps"], "KEY=VALUE"),
        (["--preset", "paper"], "Unknown preset"),
        (["--name", "../dqn"], "cannot name"),
        (["--name", "pg-1", "learner=dqn"], "cannot name"),
        (["--config", "none.yaml"], "does not exist"),
        (["--source", "text"], "either --corpus"),
        (["warm_start=10", "reward=bleu"], "needs reward=regret"),
    ],
)
def test_bad_training_settings_stop_before_ray(
    cli, toy_model, toy_corpus, tmp_path, arguments, message
):
    common = ["--model", toy_model, "--corpus", toy_corpus.folder, "--out", tmp_path / "run"]
    result = cli("train-policy", *common, *arguments)
    assert message in result.error and "Starting Ray" not in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [("{", "line 1"), ('{"prediction": "a"}', "'delays' is missing"), ("", "no sentences")],
)
def test_a_bad_log_is_named(cli, tmp_path, line, message):
    (tmp_path / "instances.log").write_text(line)
    assert message in cli("score", tmp_path).error


@pytest.mark.parametrize("name", built_in_recipes())
def test_built_in_recipes_are_valid_up_to_their_data(cli, tmp_path, name):
    command = ["run", name, "--out", tmp_path / "run", "needs_gpu=false"]
    error = cli(*command, "--data-dir", tmp_path).error
    assert f"{tmp_path}/" in error and "does not exist" in error
    assert ("drop --data-dir" in error) == (name != "dual-news")  # Which downloads no text.
    assert "'nmt.epoch'" in cli(*command, "nmt.epoch=1").error
