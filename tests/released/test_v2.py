"""The two promises, against what release 2 (commit ab7fc46) wrote and offered."""

import importlib
import inspect
import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from serving import ended, read_until, receive, send, server, text_of
from speech import SPEECH

ARCHIVE = Path(__file__).with_name("v2.tar.xz")
with tarfile.open(ARCHIVE) as packed:
    EXPECTED = json.load(packed.extractfile("expected.json"))

# Each name, and its parameters: those before "*" in this order, and the others by keyword.
API = {
    "simultrans:LiveTranslator": "model policy pair * prompt glossary lag max_lag segment "
    "max_words sentences silence precision int8 cache_mb seed",
    "simultrans:LiveTranslator.push_many": "self texts end * time",
    "simultrans:Stream.push": "self text end * final time start",
    "simultrans.live.simuleval_agent:SimulTransAgent": "args",
    "simultrans.nmt.loading:load_translator": "model pair cache_mb int8 * prompt precision",
    "simultrans.plugins:Progress": "",
    "simultrans.plugins:State": "",
    "simultrans.web.ray_serve:build": "arguments",
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as packed:
        packed.extractall(tmp_path, filter="data")
    shutil.copy(SPEECH, tmp_path / "speech.opus")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("name", "parameters"), API.items())
def test_what_the_manual_offered_still_imports_and_takes_its_arguments(name, parameters):
    module, _, path = name.partition(":")
    if "simuleval" in module:
        pytest.importorskip("simuleval")
    found = importlib.import_module(module)
    for part in path.split("."):
        found = getattr(found, part)
    if parameters:
        ordered, _, keywords = (part.split() for part in parameters.partition("*"))
        signature = inspect.signature(found)
        assert list(signature.parameters)[: len(ordered)] == ordered
        signature.bind(*ordered, **dict.fromkeys(keywords))


def test_a_stream_and_its_words_keep_their_attributes(translator):
    from simultrans import LiveTranslator

    stream = LiveTranslator(translator, "wait-k:2").stream()
    (word,) = stream.push("ana pan", time=1.5)
    assert (word, word.line, word.read, word.time, word.joins) == ("ann", 0, 2, 1.5, False)
    assert (stream.line, stream.heard, stream.lag) == (0, 2, 1)


@pytest.mark.parametrize("command", EXPECTED["printed"])
def test_a_tuned_model_a_policy_and_a_log_give_what_they_gave(stored, cli, command):
    assert cli(*command.split()).out == EXPECTED["printed"][command] != ""


@pytest.mark.parametrize("command", EXPECTED["finished"], ids=lambda c: c.split("--out ")[1][:11])
def test_finished_work_is_reused(stored, cli, command):
    kinds = ("*.safetensors", "*.parquet", "*.log", "talks.jsonl")
    before = {path: path.stat().st_mtime_ns for kind in kinds for path in stored.rglob(kind)}
    result = cli(*command.split())
    assert result.ok, result.error
    assert {path: path.stat().st_mtime_ns for path in before} == before


@pytest.mark.parametrize("folder", ["evaluation", "talk-text", "talk-speech"])
def test_an_evaluation_gives_its_report(stored, cli, folder):
    assert cli("report", folder).ok
    page = Path(folder, "report.html").read_text()
    for row in json.loads(Path(folder, "scores.json").read_text()):
        assert f"{row['BLEU']:.{1 + ('talk' in folder)}f}" in page


@pytest.mark.slow
def test_rooms_open_whole_and_the_open_one_goes_on(stored):
    rooms = EXPECTED["rooms"]
    over, going = (
        SimpleNamespace(**rooms[name], path=f"/v1/rooms/{rooms[name]['room']}")
        for name in ("ended", "open")
    )
    with server(*rooms["serve"].split(), secret=None) as api:
        assert f"{going.room}#{going.key}" in api.printed
        assert api.call("GET", over.path).json()["state"] == "ended"
        for room in (over, going):
            assert {name: api.transcript(room, name) for name in room.downloads} == room.downloads
        with api.listen(going, "language=de") as listener, api.speak(going) as speaker:
            send(speaker, "text", text="The garden is closed today.", end=True)
            status = receive(speaker, lambda message: message["state"] == "live")
            assert (status["wanted_lag"], status["terms"]) == (4, 1)
            send(speaker, "end")
            read_until(listener, lines := {}, ended)
    earlier, _, added = text_of(lines).partition(going.downloads["de.txt"])
    assert list(lines) == [0, 1, 2, 3] and not earlier and "Schlosspark" in added
    assert Path(f"rooms/ended/{going.room}.de.txt").read_text() == text_of(lines)
