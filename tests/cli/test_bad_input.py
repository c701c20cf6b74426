"""Mistakes, damage and excess: each gets one message, and nothing is silently wrong."""

import gzip
import json
import shutil

import pyarrow
import pyarrow.parquet
import pytest

from simultrans.checkpoints import checkpoints
from simultrans.data import parquet
from simultrans.data.readers import read_rows
from simultrans.data.sentences import SAMPLE_SENTENCES
from simultrans.errors import UserError
from simultrans.runs import sole_writer

GERMAN = "Der Zug nach Hamburg hat heute leider {} Minuten Verspätung, und wir müssen warten."
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.fixture
def prepare(cli, tmp_path):
    english = SAMPLE_SENTENCES.read_text("utf-8").splitlines()[:60]
    rows = [f"{GERMAN.format(i)}\t{text}\n" for i, text in enumerate(english)]

    def run(header, *more, encoding="utf-8"):
        (tmp_path / "a.tsv").write_text(header + "".join(rows), encoding)
        options = ["--pair=en-de", "--train", tmp_path / "a.tsv", "--out", tmp_path / "corpus"]
        return cli("prepare", *options, "max_ratio=10", *more)

    return run


def test_swapped_sides_are_noticed_and_a_header_puts_them_right(prepare, tmp_path):
    assert "given as English looks like German" in prepare("").err
    shutil.rmtree(tmp_path / "corpus")
    assert "looks like" not in prepare("German (DE)\tEnglish (EN)\n").err
    train = pyarrow.parquet.read_table(tmp_path / "corpus/train.parquet")
    assert all("Hamburg" in text for text in train["de_text"].to_pylist())


@pytest.mark.parametrize("header", ["Kunde DE\tQuelle EN\n", "French\tEnglish\n"])
def test_an_unsure_header_names_columns(prepare, header):
    assert "'columns'" in prepare(header).error


def test_a_second_writer_is_told(prepare, tmp_path):
    with sole_writer(tmp_path / ".corpus.lock", "preparing"):
        assert "Another process" in prepare("de\ten\n").error
    assert not (tmp_path / "corpus").exists()


def test_each_command_gives_a_remedy_for_cp1252_that_it_accepts(prepare, cli, toy_model, tmp_path):
    assert "--encoding cp1252" in prepare("de\ten\n", encoding="cp1252").error
    assert prepare("de\ten\n", "--encoding=cp1252", encoding="cp1252").ok
    command = ["translate", "--model", toy_model, tmp_path / "a.tsv"]
    assert "--encoding cp1252" in cli(*command).error and cli(*command, "--encoding=cp1252").ok


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("vocabulary: 100\nvocabulary: 200\n", "given twice, on lines 1 and 2"),
        (ALIASES, "with aliases spelt out"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("vocabulary: 100000000000\n", "'vocabulary'"),
    ],
    ids=["twice", "aliases", "deep", "huge"],
)
def test_bad_yaml(prepare, tmp_path, content, message):
    (tmp_path / "a.yaml").write_text(content)
    error = prepare("", "--config", tmp_path / "a.yaml").error
    assert message in error and len(error) < 1000


@pytest.mark.parametrize(
    "setting",
    ["envs_per_runner=1000000", f"seed={2**70}", "layers=[1000000]", "learner_gpus=0.5"],
)
def test_excess_is_refused_before_ray_starts(cli, toy_model, toy_corpus, tmp_path, setting):
    options = ["--model", toy_model, "--corpus", toy_corpus.folder, "--out", tmp_path]
    result = cli("train-policy", *options, "learner=pg", "learners=2", setting)
    assert setting.partition("=")[0] in result.error and "Starting Ray" not in result.err


def test_extreme_search_options(cli, toy_model):
    def translate(*options):
        return cli("translate", "--model", toy_model, *options, stdin=b"ana pan miru ima stop\n")

    assert translate("--temperature=1e-45").out == translate().out != ""
    assert "--temperature" in translate("--temperature=inf").error
    assert "128" in translate("--beam=1000000").err


def test_parquet_that_unpacks_hugely(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_UNPACKED_BYTES", 1 << 20)
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress(bytes(2 << 20)))
    repeated = pyarrow.DictionaryArray.from_arrays([0] * 1000, ["a" * 1_000_000])
    table = pyarrow.table({"en": repeated, "de": repeated})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", store_schema=False)
    for name, message in (("a.parquet.gz", "unpacks to more"), ("a.parquet", "too large")):
        with pytest.raises(UserError, match=message):
            list(read_rows([tmp_path / name], ("en", "de")))


@pytest.mark.parametrize("content", [b"", b"[" * 100_000, b'{"format": "model"}'], ids=len)
def test_any_damaged_file_of_a_model_or_a_policy_is_named(
    cli, toy_model, toy_policy, tmp_path, content
):
    model, policy = (shutil.copytree(f, tmp_path / f.name) for f in (toy_model, toy_policy))
    for file in (*model.iterdir(), *policy.iterdir()):
        whole = file.read_bytes()
        file.write_bytes(content)
        result = cli("translate", "--stream", "--model", model, "--policy", policy, stdin=b"ana\n")
        assert str(file.parent) in result.error, file
        file.write_bytes(whole)


def test_a_truncated_checkpoint_falls_back_to_the_one_before(cli, toy_corpus, tmp_path):
    options = ["train-lm", "--corpus", toy_corpus.folder, "--language=en", "--out", tmp_path]
    options += ["dim=8", "epochs=3"]
    assert cli(*options).ok
    weights = (tmp_path / "lm/en/lm.safetensors").read_bytes()
    older, newer = checkpoints(tmp_path / "checkpoints/lm-en")
    for file in [file for file in newer.rglob("*") if file.is_file()]:
        shutil.rmtree(tmp_path / "lm")
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        if file.suffix not in (".json", ".safetensors", ".pt"):
            file.write_bytes(b"")
        assert f"{older.name} is used instead" in cli(*options).err, file
        assert (tmp_path / "lm/en/lm.safetensors").read_bytes() == weights


def test_simulevals_log_in_characters_is_scored(cli, tmp_path):
    fields = {"prediction": "你好世界", "reference": "你好世界", "source": "hello big world"}
    fields |= {"index": 0, "delays": [1, 1, 3, 3], "source_length": 3}
    (tmp_path / "instances.log").write_text(json.dumps(fields))
    scores = json.loads(cli("score", tmp_path, "--json").out)
    assert scores["AL"] == pytest.approx((1 + 0.25 + 1.5) / 3) and scores["BLEU"] > 99


@pytest.mark.parametrize("format", ["text", "jsonl", "srt", "vtt"])
def test_control_characters_reach_no_output(cli, toy_model, format):
    source = "\x1b[31mana\x1b]0;title\x07 pan\x9b2J \u202emiru stop\n".encode()
    shown = ["--show-source"] * (format in ("srt", "vtt"))
    options = ["--stream", "--model", toy_model, f"--format={format}", *shown]
    result = cli("translate", *options, stdin=source)
    assert result.out and not set(result.out + result.err) & set("\x1b\x07\x9b\u202e")
    assert "\\u001b" not in result.out
