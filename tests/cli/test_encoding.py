"""A file in the encoding that `--encoding` names reads as it does in UTF-8."""

import json

import pytest

T5 = "--model google-t5/t5-small --pair en-de"
FILES = {
    "text.en": "The café is near the sea.\n",
    "text.de": "Das Café liegt an der Küste.\n",
    "terms.csv": "en,de\nsea,Küste\n",
    "film.srt": "1\n00:00:01,000 --> 00:00:03,000\nThe café is near the sea.\n",
    "talk.yaml": json.dumps([{"wav": "a", "offset": 1, "duration": 2}]),
}
SCORED = f"evaluate {T5} --policy wait-k:3 --reference text.de --out out"
COMMANDS = {
    f"translate {T5} text.en --glossary terms.csv": None,
    f"translate {T5} --stream film.srt --glossary terms.csv": None,
    f"subtitle {T5} film.srt --glossary terms.csv --out out.srt": "out.srt",
    f"{SCORED} --source text.en --glossary terms.csv": "out/logs/00-wait-k-3/instances.log",
    f"{SCORED} --source film.srt --segments talk.yaml timed=false": "out/scores.json",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_cp1252_gives_what_utf_8_gives(cli, tmp_path, monkeypatch, command):
    results = []
    for encoding in ("utf-8", "cp1252"):
        (folder := tmp_path / encoding).mkdir()
        monkeypatch.chdir(folder)
        for name, text in FILES.items():
            (folder / name).write_text(text, encoding)
        if encoding == "cp1252":
            assert "--encoding cp1252" in cli(*command.split()).error
        result = cli(*command.split(), "--encoding", encoding)
        assert result.ok, result.error
        written = COMMANDS[command]
        results.append((folder / written).read_text("utf-8") if written else result.out)
    assert results[0] == results[1] != ""


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused_by_name(cli, name):
    assert f"Unknown encoding '{name}'" in cli("translate", *T5.split(), "--encoding", name).error
