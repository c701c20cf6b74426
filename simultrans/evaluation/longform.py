"""Running the live session over whole talks, and scoring it in seconds."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.evaluation.companions import Companion, companions, describe
from simultrans.evaluation.evaluate import (
    EvaluationSettings,
    Placement,
    companion_folder,
    digests,
    log_folder,
    own_scores,
    with_settings,
)
from simultrans.evaluation.points import RULES
from simultrans.files import parse_json, sha256, write_json, write_text, write_versioned
from simultrans.live.inputs import Input
from simultrans.live.session import LiveTranslator
from simultrans.live.text.context import recogniser_prompt
from simultrans.live.text.glossary import Glossary
from simultrans.metrics import significance
from simultrans.metrics.fidelity import Translated
from simultrans.metrics.longform import resegment, word_lags
from simultrans.metrics.quality import bleu_statistics, corpus_bleu, corpus_chrf
from simultrans.nmt.loading import Model
from simultrans.offline.replay import Commit, replay_together, with_silences
from simultrans.offline.talks import (
    MAX_TALK_UNITS,
    Speech,
    Talk,
    context_of,
    read_inputs,
    recognise,
    recordings,
)
from simultrans.policies.base import Policy
from simultrans.policies.features.observer import DEFAULT_LAG
from simultrans.progress import progress_bar
from simultrans.runs import open_step
from simultrans.upgrades.digests import TALK_FORMS, stable_digest

LATENCIES = {"LongYAAL": "delays", "LongYAAL-CA": "elapsed"}


def interpret(live: LiveTranslator, inputs: Iterable[Input], about: str = "") -> Iterator[Commit]:
    """One worker recognises and translates, so input that comes while it is busy has to wait."""
    stream = live.stream(about)
    free = 0.0
    for given, now in with_silences(inputs, live.silence):
        started = time.perf_counter()
        words = stream.take(given)
        free = max(free, now) + given.cost + time.perf_counter() - started
        yield from (Commit(word, now, free) for word in words)


def _log_line(talk: Talk, commits: Iterable[Commit], unit: Unit) -> str:
    """As OmniSTEval reads it, in milliseconds. A word is out when its late mark is."""
    timed: list[tuple[str, Commit]] = []
    for commit in commits:
        before = timed.pop()[0] if commit.word.joins and unit == "word" and timed else ""
        timed.append((before + commit.word.strip(), commit))
    if unit == "char":
        timed = [(char, commit) for text, commit in timed for char in text]
    fields = {
        "source": talk.name,
        "prediction": units.gap(unit).join(text for text, _ in timed),
        "delays": [round(1000 * commit.heard) for _, commit in timed],
        "elapsed": [round(1000 * commit.elapsed) for _, commit in timed],
        "source_length": round(1000 * talk.end),
    }
    return json.dumps(fields) + "\n"


def _units(text: str, unit: Unit) -> list[str]:
    return text.split() if unit == "word" else list("".join(text.split()))


def _segment_rows(talk: Talk, logged: dict[str, Any], unit: Unit) -> Iterator[dict[str, Any]]:
    words = _units(logged["prediction"], unit)
    references = [_units(reference, unit) for reference in talk.references]
    owners = resegment(words, references)
    for index, (segment, reference) in enumerate(zip(talk.segments, references, strict=True)):
        own = [i for i, owner in enumerate(owners) if owner == index]
        row: dict[str, Any] = {"talk": talk.name, "offset": segment.offset}
        row |= {"prediction": " ".join(words[i] for i in own), "reference": " ".join(reference)}
        length = talk.lengths[index] if unit == "word" else len(reference)
        for name, key in LATENCIES.items():
            times = [logged[key][i] / 1000 - segment.offset for i in own]
            lags = word_lags(times, segment.duration, length, talk.end - segment.offset)
            row[name] = fmean(lags) if lags else None
            row[f"{key}_lags"] = lags
        yield row


def _texts(rows: list[dict[str, Any]]) -> tuple[list[str], list[str]]:
    return [row["prediction"] for row in rows], [row["reference"] for row in rows]


def _score(rows: list[dict[str, Any]], settings: EvaluationSettings) -> dict[str, Any]:
    bleu, chrf = (score(*_texts(rows), settings.lowercase) for score in (corpus_bleu, corpus_chrf))
    scores: dict[str, Any] = {"BLEU": bleu[0], "chrF": chrf[0]}
    for key in LATENCIES:
        known = [row[key] for row in rows if row[key] is not None]
        scores[key] = fmean(known) if known else None
    lags = [lag for row in rows for lag in row["elapsed_lags"]]
    scores["median-CA"] = median(lags) if lags else None
    if not settings.timed:
        scores["LongYAAL-CA"] = scores["median-CA"] = None
    return scores | {"signatures": {"BLEU": bleu[1], "chrF": chrf[1]}}


def resample_segments(rows: list[dict[str, Any]], lowercase: bool) -> significance.Resampled:
    weights = significance.resample_weights(len(rows))
    return significance.Resampled(
        significance.resample_bleu(bleu_statistics(*_texts(rows), lowercase), weights),
        significance.resample_mean([row["LongYAAL"] for row in rows], weights),
    )


def _play(
    placement: Placement,
    policies: dict[Path, tuple[str, Policy]],
    heard: list[list[Input]],
    settings: EvaluationSettings,
    terms: dict[str, str] | None,
    contexts: list[str],
) -> Iterator[tuple[Path, Sequence[Iterable[Commit]]]]:
    """Each log's words, by talk."""
    session = partial(LiveTranslator, glossary=terms, verbatim=settings.verbatim)
    ends = [max((given.time or 0 for given in inputs), default=0) for inputs in heard]
    if policies and not settings.timed:
        sessions = [session(placement.shared(), policy) for _, policy in policies.values()]
        with progress_bar("Interpreting", round(sum(ends))) as show:
            played = replay_together(
                sessions, heard, lambda done: show(int(done), "seconds"), contexts
            )
        yield from zip(policies, played, strict=True)
        return
    for log, (name, policy) in policies.items():
        # With empty caches, or each policy would be timed on the work of those before it.
        live = session(placement.fresh(), policy)
        commits = []
        with progress_bar(f"Interpreting under {name}", round(sum(ends))) as show:
            for number, inputs in enumerate(heard):
                show(int(sum(ends[:number])), "seconds")
                commits.append(list(interpret(live, inputs, contexts[number])))
        del live
        yield log, commits


def evaluate(
    model: Model,
    policies: list[tuple[str, Policy]],
    talks: list[Talk],
    source: Path,
    speech: Speech | None,
    settings: EvaluationSettings,
    out: Path,
    glossary: Glossary | None = None,
    context: Path | None = None,
    encoding: str = "utf-8",
) -> list[dict[str, Any]]:
    """Write `scores.json`, and each named policy's logs. A rerun reuses the finished logs."""
    info = model.info
    unit = model.info.target_unit
    for talk in talks:
        if len(units.split(" ".join(talk.references), unit)) > MAX_TALK_UNITS:
            raise UserError(f"{talk.name} has over {MAX_TALK_UNITS:,} {unit}s. Cut it in two.")
    data = digests(info, policies, glossary, settings.ending)
    terms = dict(glossary.pairs) if glossary else None
    contexts = [context_of(talk, context, encoding) for talk in talks]
    if info.takes_background and any(contexts):
        data["context"] = hashlib.sha256(repr(contexts).encode()).hexdigest()
    heard: list[list[Input]] = []
    if speech:
        prompts = [recogniser_prompt(about, [glossary] if glossary else []) for about in contexts]
        files = list(zip(recordings(talks, source), prompts, strict=True))
        timing = f"the audio, as {speech.asr} hears it"
        given = [
            talks,
            speech.asr,
            speech.full_window,
            [(sha256(f), prompt) for f, prompt in files],
        ]
        data["speech"] = hashlib.sha256(repr(given).encode()).hexdigest()
    else:
        heard, timing = read_inputs(talks, source, info, encoding)
        data["text"] = stable_digest([talks, heard], TALK_FORMS)
    config = settings.fixed | {"policies": [n for n, _ in policies]}
    metrics = settings.load_metrics()
    beside = {
        point.name: point
        for name, policy in (policies if settings.companions else ())
        for companion in companions(name, policy)
        for point in companion.near(policy.lag or DEFAULT_LAG)
        if point.name not in dict(policies)
    }
    folders = [log_folder(out, i, name) for i, (name, _) in enumerate(policies)]
    folders += (companion_folder(out, name) for name in beside)
    every = [*policies, *((point.name, point.policy) for point in beside.values())]
    every = [(name, with_settings(policy, settings)) for name, policy in every]
    logs = {folder / "talks.jsonl": each for folder, each in zip(folders, every, strict=True)}
    scores = []
    resampled = []
    with open_step(out, "evaluate", config, data):
        placement = Placement(model, settings.precision, policies, out)
        missing = {log: each for log, each in logs.items() if not log.exists()}
        if speech and missing:
            heard = recognise(talks, files, speech, info, out / "guesses")
        for log, played in _play(placement, missing, heard, settings, terms, contexts):
            write_text(log, "".join(map(partial(_log_line, unit=unit), talks, played)))
        if not any(text for talk in talks for text in talk.references):
            return [
                {"policy": name, "log": log.relative_to(out).as_posix()}
                for log, (name, _) in logs.items()
            ]
        for log, (name, _) in logs.items():
            logged = zip(talks, map(parse_json, log.read_text().splitlines()), strict=True)
            rows = [row for talk, line in logged for row in _segment_rows(talk, line, unit)]
            dealt = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            write_text(log.with_name("segments.jsonl"), dealt)
            named = {"policy": name, "log": log.relative_to(out).as_posix()}
            # A talk's source is not dealt to its segments.
            own = own_scores(
                metrics, [Translated("", *pair) for pair in zip(*_texts(rows), strict=True)]
            )
            scores.append(named | _score(rows, settings) | own | placement.of(named["log"]))
            resampled.append(resample_segments(rows, settings.lowercase))
        scores, others = scores[: len(policies)], scores[len(policies) :]
        _add_gains(scores, resampled[: len(policies)])
        described: dict[str, Any] = {"model": asdict(info), "settings": settings.model_dump()}
        described |= {"talks": len(talks), "timing": timing}
        described["policies"] = [describe(*each, settings.pacing) for each in policies]
        described["companions"] = list(map(Companion.described, beside.values(), others))
        write_versioned(out / "talks.json", "talk-evaluation", described)
        write_json(out / "scores.json", scores)
    return scores


def _add_gains(scores: list[dict[str, Any]], resampled: list[significance.Resampled]) -> None:
    """Of each policy that is no rule, over the curve of each rule that has two points or more."""
    families = [re.sub(r":[^+]*", "", row["policy"]) for row in scores]
    curves = {
        rule: [point for point, family in zip(resampled, families, strict=True) if family == rule]
        for rule in RULES
        if families.count(rule) > 1
    }
    for row, point, family in zip(scores, resampled, families, strict=True):
        row["gains"] = {
            rule: gain._asdict()
            for rule, curve in curves.items()
            if family.partition("+")[0] not in (*RULES, "batch", "monotone")
            and (gain := significance.gain_over_curve(point, curve))
        }
