"""Whatever a parser is given, it returns a result or raises a UserError."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simultrans import LiveTranslator
from simultrans.config import build, parse_overrides, read_yaml
from simultrans.data.languages import parse_pair
from simultrans.data.readers import read_rows
from simultrans.errors import UserError
from simultrans.evaluation.logs import read_log
from simultrans.evaluation.scores import summarise
from simultrans.live.formats.parsers import PARSERS
from simultrans.live.text.glossary import Glossary
from simultrans.offline.talks import read_talks
from simultrans.policies.specs import load_policy
from simultrans.printing import printable
from simultrans.trainers.policy.settings import PolicySettings, policy_settings
from simultrans.trainers.translation.settings import NMTSettings

many = settings(max_examples=80)

KEYS = """text word start end final is_final partial result segments words offsets from to timestamp
channel alternatives transcript transcription prediction delays reference source_length index en de
translation wav offset duration draft cost results channels type format_version"""
SCRAPS = [
    *'\n\r\t ,;|"\\{}[]:&*!-<>\x00\x1b\ufeff\u2028',
    *["en", "de", "German (DE)", "a: ", "- ", "&a ", "*a", "<<: ", "!!set ", "1e308", "9" * 400],
    *["WEBVTT\n\n", "00:00:01,000", " --> ", "00:02.5", "\n\n", "ana", "日本", "[" * 3000],
    *["[Script Info]\n[Events]\n", "Dialogue: 0,0:00:01.00,", "0:00:02.00,,,0,0,0,,"],
]
scraps = st.lists(st.sampled_from(SCRAPS), max_size=16).map("".join)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | scraps | st.just("\ud800")
keys = st.sampled_from(KEYS.split())
values = st.recursive(
    leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v), max_leaves=8
)
records = st.lists(st.dictionaries(keys, values).map(json.dumps), max_size=3).map("\n".join)
contents = (scraps | records).map(str.encode) | st.binary(max_size=40)

READERS = {
    **{
        name: lambda path: list(read_rows([path], ("en", "de")))
        for name in ("a.csv", "a.tsv", "a.jsonl", "a.parquet", "a.csv.gz")
    },
    "terms.csv": lambda path: Glossary.of(path, ("en", "de"), "word"),
    "a.yaml": read_yaml,
    "talks.yaml": lambda path: read_talks(path, path),
    "instances.log": lambda path: summarise(read_log(path), False),
}


@pytest.mark.parametrize("name", READERS)
@many
@given(content=contents)
def test_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    try:
        READERS[name](tmp_path / name)
    except UserError as error:
        assert name in str(error) and len(str(error)) < 2000


@pytest.fixture(scope="module")
def live(toy_model):
    return LiveTranslator(toy_model, "wait-k:2")


@pytest.mark.parametrize("kind", PARSERS)
@many
@given(text=scraps | records)
def test_live_input(kind, text, live):
    parser, stream, words = PARSERS[kind]("input", "word"), live.stream(), []
    with suppress(UserError):
        for each in (*parser.feed(text, 0), *parser.finish(0)):
            words += stream.take(each)
    words += stream.flush()
    assert all(printable(word) == word for word in words)
    assert [word.time for word in words] == sorted(word.time for word in words)


@many
@given(st.data(), scraps | leaves.map(json.dumps))
def test_settings(data, value):
    for kind, make in (
        (NMTSettings, lambda v: build(NMTSettings, v)),
        (PolicySettings, policy_settings),
    ):
        key = data.draw(st.sampled_from([*kind.model_fields, "preset"]))
        with suppress(UserError):
            assert isinstance(make(parse_overrides([f"{key}={value}"])), kind)


@many
@given(st.sampled_from(["", "auto:", "wait-k:", "confidence:0.5:", "alignatt:", "en-"]), scraps)
def test_names(start, rest):
    rest = rest[:60]  # It may be a file's name.
    with suppress(UserError):
        assert load_policy(start + rest).family
    with suppress(UserError):
        assert len(parse_pair(start + rest)) == 2
