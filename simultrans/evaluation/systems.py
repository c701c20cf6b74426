"""Scoring pairs of translators on whole sentences: both directions, and both round trips."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from simultrans.data import units
from simultrans.data.languages import parse_pair
from simultrans.data.sentences import Sentences
from simultrans.files import write_text, write_versioned
from simultrans.metrics import significance
from simultrans.metrics.quality import bleu_from_statistics, bleu_statistics, corpus_bleu
from simultrans.nmt.language_model import LanguageModel
from simultrans.nmt.loading import open_model, place
from simultrans.nmt.pretrained.tuned import training_record
from simultrans.nmt.search.beam import search, translate_whole
from simultrans.nmt.search.judge import Judge
from simultrans.nmt.search.searcher import stored_weights
from simultrans.progress import progress_bar

SCORES = "systems.json"
MEAN = "mean"
_LENGTH_BINS = 5
_EXAMPLES = 4


def evaluate_systems(
    systems: Mapping[str, Path],
    pair: str,
    sentences: Sentences,
    lowercase: bool,
    beam: int,
    out: Path,
    judged_beam: int | None = None,
    lms: Mapping[str, Path] | None = None,
) -> list[dict[str, Any]]:
    """Write each system's output and `systems.json`. The first system is the others' warm start.

    With `judged_beam`, dual inference is scored too. `lms` are its language models, by language."""
    languages = parse_pair(pair)
    texts = dict(zip(languages, (sentences.sources, sentences.references or ()), strict=True))
    directions = {f"{a}-{b}": (a, b) for a, b in (languages, languages[::-1])}
    weights = significance.resample_weights(len(sentences))
    rows = []
    resampled = {}
    signature = ""
    with progress_bar("Evaluating", len(systems)) as show:
        for number, (name, folder) in enumerate(systems.items()):
            show(number, name)
            models = {direction: place(open_model(folder / direction)) for direction in directions}
            row: dict[str, Any] = {"system": name, "directions": {}}
            for direction, (a, b) in directions.items():
                model = models[direction]
                info = models[direction].info
                there = translate_whole(model, texts[a], beam)
                back = translate_whole(models[f"{b}-{a}"], there, beam)
                write_text(out / name / f"{direction}.txt", "\n".join(there) + "\n")
                write_text(out / name / f"{direction}-{a}.txt", "\n".join(back) + "\n")
                outward = _spaced(info.target_unit, there, texts[b])
                counts = bleu_statistics(*outward, lowercase)
                resampled[name, direction] = significance.resample_bleu(counts, weights)
                bleu, signature = corpus_bleu(*outward, lowercase)
                returned = _spaced(info.source_unit, back, texts[a])
                lengths = np.array([len(text.split()) for text in returned[1]])
                row["directions"][direction] = {
                    "BLEU": bleu,
                    "reconstruction": corpus_bleu(*returned, lowercase)[0],
                    "by_length": _by_length(counts, lengths),
                    "examples": list(zip(texts[a][:_EXAMPLES], there, back, strict=False)),
                    "training": training_record(folder / direction),
                }
                if judged_beam and number:
                    lm = LanguageModel.load(lms[b]) if lms and b in lms else None
                    judge = Judge(model, models[f"{b}-{a}"], lm)
                    searched = _beam_and_judged(judge, folder / direction, texts[a], judged_beam)
                    for way, (found, seconds) in searched.items():
                        write_text(out / name / f"{direction}.{way}.txt", "\n".join(found) + "\n")
                        counts = bleu_statistics(
                            *_spaced(info.target_unit, found, texts[b]), lowercase
                        )
                        bleus = significance.resample_bleu(counts, weights)
                        resampled[f"{name} {way}", direction] = bleus
                        row["directions"][direction][way] = {"BLEU": bleus[0], "seconds": seconds}
            row["BLEU by pair"] = {d: row["directions"][d]["BLEU"] for d in directions}
            rows.append(row | {"BLEU": fmean(row["BLEU by pair"].values())})
    for name in {name for name, _ in resampled}:
        resampled[name, MEAN] = np.mean([resampled[name, d] for d in directions], axis=0)
    groups = _by_seed(rows)
    ways = [*directions, MEAN]

    def gains_of(names: Sequence[str], rivals: Sequence[str]) -> Iterator[dict[str, Any]]:
        for way in ways:
            ours, theirs = (np.array([resampled[n, way] for n in each]) for each in (names, rivals))
            paired = len(ours) == len(theirs)
            leads = ours - theirs if paired else (ours[:, None] - theirs).mean(int(len(ours) > 1))
            yield {"direction": way} | significance.mean_gain(list(leads))._asdict()

    first, *others = groups
    contests = [(name, first) for name in others]
    duals = [name for name in others if name.startswith("dual")]
    contests += [(a, b) for i, a in enumerate(duals) for b in others if b not in duals[i:]]
    gains = [
        {"system": name, "over": rival} | gain
        for name, rival in contests
        for gain in gains_of(groups[name], groups[rival])
    ]
    gains += [
        {"system": f"{name} with dual inference", "over": f"its plain beam of {judged_beam}"} | gain
        for name in (others if judged_beam else ())
        for gain in gains_of(*([f"{n} {way}" for n in groups[name]] for way in ("judged", "beam")))
    ]
    fields = {"pair": pair, "sentences": len(sentences), "beam": beam, "signature": signature}
    write_versioned(out / SCORES, "dual-evaluation", fields | {"systems": rows, "gains": gains})
    return rows


def _beam_and_judged(
    judge: Judge, folder: Path, sentences: Sequence[str], beam: int
) -> dict[str, tuple[list[str], float]]:
    """The translations of each, and its seconds. The judge's include the beam's."""
    started = time.process_time()
    found = search(judge.forward, sentences, beam)
    plain = [judge.forward.codec.decode(ranked[0].tokens) if ranked else "" for ranked in found]
    searched = time.process_time() - started
    judged = judge.choose(sentences, found, stored_weights(folder, judge))
    return {"beam": (plain, searched), "judged": (judged, time.process_time() - started)}


def _by_seed(rows: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """The systems' names, with those that differ only in their seed under one label."""
    groups: dict[str, list[str]] = {}
    seen = set()
    for row in rows:
        settings = dict(next(iter(row["directions"].values()))["training"].get("settings", {}))
        seed = settings.pop("seed", None)
        stem = re.sub(r"-\d+$", "", row["system"])
        settings["start"] = re.sub(r"-\d+$", "", settings.get("start") or "")
        key = json.dumps([stem, settings], sort_keys=True)
        groups.setdefault(row["system"] if (key, seed) in seen else key, []).append(row["system"])
        seen.add((key, seed))
    return {
        f"{names[0]} ({len(names)} seeds)" if names[1:] else names[0]: names
        for names in groups.values()
    }


def _spaced(unit: units.Unit, *sides: Sequence[str]) -> tuple[list[str], list[str]]:
    found, wanted = ([units.spaced(text, unit) for text in side] for side in sides)
    return found, wanted


def _by_length(counts: np.ndarray, lengths: np.ndarray) -> list[dict[str, float]]:
    """BLEU in bins of source length that hold about equally many sentences."""
    edges = np.unique(np.quantile(lengths, np.arange(1, _LENGTH_BINS) / _LENGTH_BINS))
    bins = np.searchsorted(edges, lengths)
    return [
        {
            "length": float(lengths[bins == i].mean()),
            "BLEU": bleu_from_statistics(counts[bins == i].sum(axis=0).tolist()),
        }
        for i in np.unique(bins)
    ]
