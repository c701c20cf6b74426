"""Traces: what a policy wrote and when. On disk they are SimulEval's `instances.log`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simultrans.data import units
from simultrans.data.text import raw_lines
from simultrans.errors import UserError
from simultrans.files import atomic, parse_json
from simultrans.metrics.latency import idle_steps, sentence_latency
from simultrans.policies.machine import Refusal

_WAITS = "waits.jsonl"
_MAX_LOG_LINE = 1_000_000
_MOST = 1e12  # Of a delay, in words or milliseconds.


@dataclass(frozen=True)
class Trace:
    index: int
    source: list[str]
    source_length: float
    words: list[str]
    delays: Sequence[float]
    reference: list[str]
    refusals: Sequence[Refusal] = ()

    def latency(self) -> dict[str, float | None]:
        return sentence_latency(self.delays, self.source_length, len(self.reference))

    @property
    def waits(self) -> float | None:
        return idle_steps(self.delays, self.source_length) if self.source_length else None


def write_log(folder: Path, traces: Sequence[Trace]) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        (scratch / "config.yaml").write_text("source_type: text\ntarget_type: text\n")
        with (scratch / "instances.log").open("w", encoding="utf-8", newline="\n") as log:
            for trace in traces:
                fields = {
                    "index": trace.index,
                    "prediction": " ".join(trace.words),
                    "delays": trace.delays,
                    "prediction_length": len(trace.words),
                    "reference": " ".join(trace.reference),
                    "source": " ".join(trace.source),
                    "source_length": trace.source_length,
                }
                log.write(json.dumps(fields) + "\n")
        waits = (json.dumps([each._asdict() for each in trace.refusals]) for trace in traces)
        (scratch / _WAITS).write_text("".join(f"{line}\n" for line in waits))


def with_refusals(traces: Sequence[Trace], log: Path) -> list[Trace]:
    """From beside their log, if its release stored them."""
    if not (path := log.with_name(_WAITS)).exists():
        return list(traces)
    lines = map(parse_json, path.read_bytes().splitlines())
    return [
        replace(trace, refusals=[Refusal(**fields) for fields in line])
        for trace, line in zip(traces, lines, strict=True)
    ]


def read_log(path: Path) -> list[Trace]:
    """Read our own log or SimulEval's, given the file or its folder."""
    path = path / "instances.log" if path.is_dir() else path
    lines = [
        (n, text) for n, text in enumerate(raw_lines(path, limit=_MAX_LOG_LINE), 1) if text.strip()
    ]
    if not lines:
        raise UserError(f"{path} holds no sentences. Give an instances.log.")
    # A log does not say its unit. If it fits neither, the one that got further names the fault.
    failures = []
    for unit in ("word", "char"):
        traces: list[Trace] = []
        try:
            for _, line in lines:
                fields = parse_json(line.lstrip("\ufeff"), strict=False)
                traces.append(_parse(fields, len(traces), unit))
            return traces
        except ValueError as error:
            failures.append((lines[len(traces)][0], error))
    number, reason = max(failures, key=lambda failure: failure[0])
    raise UserError(
        f"{path}, line {number}: {reason}. Each line must be a JSON object with prediction, "
        "delays, reference and source_length."
    )


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= _MOST


def _parse(fields: Any, position: int, unit: str) -> Trace:
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    delays = fields.get("delays")
    sound = {
        "prediction": isinstance(fields.get("prediction"), str),
        "delays": isinstance(delays, list) and all(map(_is_amount, delays)),
        "reference": isinstance(fields.get("reference"), str),
        "source_length": _is_amount(fields.get("source_length")),
    }
    if bad := [key for key, good in sound.items() if not good]:
        raise ValueError(f"'{bad[0]}' is missing or of the wrong kind")
    source, words, reference = (
        units.split(str(fields.get(key, "")), "word")
        for key in ("source", "prediction", "reference")
    )
    if unit == "char":  # As SimulEval counts them: the reference's spaces too.
        words = list(fields["prediction"].replace(" ", ""))
        reference = list(fields["reference"].strip())
    if len(words) != len(fields["delays"]):
        raise ValueError(f"{len(words)} predicted {unit}s but {len(fields['delays'])} delays")
    index = fields.get("index", position)
    return Trace(index, source, fields["source_length"], words, fields["delays"], reference)
