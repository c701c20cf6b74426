"""Rooms of versions 1 to 3, as today's events. Each talk was a journal: a header, and then a line
of JSON for each thing that happened."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from simultrans.data import units
from simultrans.data.languages import is_unspaced
from simultrans.errors import UserError

Fields = dict[str, Any]

_ITEM = ("kind", "time", "text", "end", "final", "position", "id")


def journals(folder: Path) -> list[Path]:
    """Of each room's last talk."""
    return sorted([*folder.glob("open/*.jsonl"), *folder.glob("ended/*.jsonl")])


def remove_room(journal: Path) -> None:
    """Its transcripts stay. The journal goes last, as it is what leads to the rest."""
    earlier = _earlier(journal).glob("*.jsonl")
    for path in [*earlier, *journal.parent.glob(f"{journal.stem}.inbox*"), journal]:
        path.unlink()


def _earlier(journal: Path) -> Path:
    return journal.parents[1] / "talks" / journal.stem


def _read(path: Path) -> Fields:
    """The header, and under `records` the rest. A line that a crash cut short is left out."""
    lines = path.read_bytes().split(b"\n")[:-1]
    try:
        header, *records = map(json.loads, lines)
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Mend it, or move it elsewhere.") from None
    journal = header | {"records": records}
    return _from_version_1(journal) if header["format_version"] == 1 else journal


def _last(journal: Fields, key: str) -> Any:
    return next((each[key] for each in reversed(journal["records"]) if key in each), None)


def read_room(path: Path) -> Iterator[Fields]:
    journal = _read(path)
    opened = journal.get("room_opened") or journal["opened"]
    ended = _last(journal, "ended")
    yield {
        "type": "Opened",
        "name": _last(journal, "name") or "",
        "time": opened,
        "clock": _last(journal, "began") or opened,
        "sources": journal.get("sources", [journal["source"]]),
        "targets": list(journal["targets"]),
        "gaps": _gaps(journal),
    }
    for past in _last(journal, "past") or ():
        if (earlier := _earlier(path) / f"{past['talk']}.jsonl").exists():
            yield from _talk(_read(earlier), over=True)
    yield from _talk(journal, over=ended is not None)
    if lag := _last(journal, "lag"):
        yield {"type": "LagSet", "words": lag}
    if (terms := _last(journal, "glossary")) is not None:
        yield {"type": "TermsChanged", "terms": terms, "replaces": True}
    if ended is not None:
        yield {"type": "Closed", "time": ended}
        return
    checkpoint = dict(_last(journal, "checkpoint") or {})
    done = checkpoint.pop("done", 0)
    if _last(journal, "began") is None:
        checkpoint["ahead"] = None
    yield {"type": "Checkpoint", "done": done, "fields": checkpoint}
    yield from _outputs(journal)
    yield from _inbox(path.with_suffix(".inbox"), done)


def _gaps(journal: Fields) -> dict[str, str]:
    return journal["targets"] | {journal["source"]: journal["source_gap"]}


def _talk(journal: Fields, over: bool) -> Iterator[Fields]:
    own = {"talk": journal.get("talk", 1)}
    heard = [line for record in journal["records"] for line in record.get("heard", ())]
    yield own | {"type": "TalkBegan", "time": journal["opened"]}
    if heard:
        yield own | {"type": "TalkStarted", "time": journal["opened"]}
    about = {"title": _last(journal, "title") or "", "context": _last(journal, "context")}
    yield own | {"type": "Described"} | about
    for event in (*_heard(journal, heard), *_translated(journal)):
        yield own | event
    for line in sorted({n for record in journal["records"] for n in record.get("struck", ())}):
        yield own | {"type": "Struck", "line": line}
    if over:
        lines = max((line["line"] + 1 for line in heard if "end" in line), default=0)
        words = sum(len(line["words"]) for line in heard)
        terms = _last(journal, "glossary")
        yield own | {"type": "TalkEnded", "words": words, "lines": lines, "terms": terms}
        for language in journal["targets"]:
            yield own | {"type": "Reached", "language": language, "at_line": lines}


def _heard(journal: Fields, heard: list[Fields]) -> Iterator[Fields]:
    language = "mul" if len(journal.get("sources", ())) > 1 else journal["source"]
    for line in heard:
        spoken = line.get("language", "")
        gap = _gaps(journal)[spoken or journal["source"]]
        if words := [(gap + units.spell(word), time) for word, time in line["words"]]:
            fields = {"line": line["line"], "language": language, "words": words, "spoken": spoken}
            yield {"type": "Said"} | fields
        if "end" in line:
            bare, marked = line["end"]
            yield {"type": "LineEnded", "line": line["line"], "bare": bare, "marked": marked}


def _translated(journal: Fields) -> Iterator[Fields]:
    reached: dict[str, Fields] = {}
    for record in journal["records"]:
        for line in record.get("lines", ()):
            fields = {key: line[key] for key in ("line", "words", "source")}
            yield {"type": "Said", "language": record["language"]} | fields
        if new := record.get("progress"):
            old = reached.get(record["language"], {"written": [], "model": ""})
            reached[record["language"]] = {
                "at_line": new["line"],
                "start": new["start"],
                "written": old["written"][: new["kept"]] + new["written"],
                "model": new.get("model", old["model"]),
            }
    for language, fields in reached.items():
        yield {"type": "Reached", "language": language} | fields


def _outputs(journal: Fields) -> Iterator[Fields]:
    """Their places were not kept, so each goes on with the next word."""
    outputs: dict[str, Fields] = {}
    words = Counter[str]()
    heard = "mul" if len(journal.get("sources", ())) > 1 else journal["source"]
    for record in journal["records"]:
        for line in (*record.get("heard", ()), *record.get("lines", ())):
            words[record.get("language", heard)] += len(line["words"])
        for service, fields in record.get("outputs", {}).items():
            outputs[service] = {} if fields is None else outputs.get(service, {}) | fields
    for service, fields in outputs.items():
        if "url" in fields:
            place = {"talk": journal.get("talk", 1), "after": words[fields["language"]]}
            yield {"type": "Output", "service": service} | fields | place


def _inbox(path: Path, done: int) -> Iterator[Fields]:
    """Its row 0 held the senders."""
    rows = []
    if path.exists():
        try:
            with closing(sqlite3.connect(path)) as database:
                rows = database.execute("SELECT * FROM items ORDER BY id").fetchall()
        except sqlite3.Error as error:
            raise UserError(
                f"{path} is damaged ({error}). Move it elsewhere to go on without the input in it."
            ) from None
    senders: Fields = next((json.loads(fields) for id, fields, _ in rows if id == 0), {})
    last_id = max(senders.get("last_id", 0), done)
    yield {"type": "SendersChanged", "fields": senders | {"last_id": last_id}}
    for id, fields, samples in rows:
        if id > done:
            item = dict(zip(_ITEM, json.loads(fields), strict=True))
            yield {"type": "Item", "samples": samples} | item


def _from_version_1(journal: Fields) -> Fields:
    """It had no source transcript. Each line's source stood beside its translated words."""
    unit: units.Unit = "char" if is_unspaced(journal["source"]) else "word"
    sources: dict[int, tuple[str, float]] = {}
    records = []
    for record in journal["records"]:
        if "words" in record:
            language = record.pop("language")
            text, time = sources.get(record["line"], ("", record["words"][0][1]))
            sources[record["line"]] = max(text, record["source"], key=len), time
            record = {"language": language, "lines": [record]}
        records.append(record)
    heard = [
        {"line": line, "words": [[w, time] for w in units.split(text, unit)], "end": [False, True]}
        for line, (text, time) in sorted(sources.items())
    ]
    whole = {"line": max(sources, default=-1) + 1, "start": 0, "kept": 0, "written": []}
    records += [{"language": tag, "lines": [], "progress": whole} for tag in journal["targets"]]
    records.append({"heard": heard, "checkpoint": {}})
    return journal | {"source_gap": " " if unit == "word" else "", "records": records}
