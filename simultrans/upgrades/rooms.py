"""A room's journal: its header's fields, and under `records` the lines that follow."""

from typing import Any

from simultrans.data import units
from simultrans.data.languages import is_unspaced

Fields = dict[str, Any]


def from_version_1(journal: Fields) -> Fields:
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
