"""Scoring pairs of translators on whole sentences: both directions, and both round trips."""

from collections.abc import Mapping, Sequence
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
from simultrans.nmt.backends.tuned import training_record
from simultrans.nmt.loading import open_model, place
from simultrans.nmt.search import translate_whole
from simultrans.progress import progress_bar

SCORES = "systems.json"
_LENGTH_BINS = 5
_EXAMPLES = 4


def evaluate_systems(
    systems: Mapping[str, Path],
    pair: str,
    sentences: Sentences,
    lowercase: bool,
    beam: int,
    out: Path,
) -> list[dict[str, Any]]:
    """Write each system's output and `systems.json`. The first system is the others' warm start."""
    languages = parse_pair(pair)
    texts = dict(zip(languages, (sentences.sources, sentences.references or ()), strict=True))
    directions = {f"{a}-{b}": (a, b) for a, b in (languages, languages[::-1])}
    weights = significance.resample_weights(len(sentences))
    rows, resampled, signature = [], {}, ""
    with progress_bar("Evaluating", len(systems)) as show:
        for number, (name, folder) in enumerate(systems.items()):
            show(number, name)
            models = {direction: place(open_model(folder / direction)) for direction in directions}
            row: dict[str, Any] = {"system": name, "directions": {}}
            for direction, (a, b) in directions.items():
                model, info = models[direction], models[direction].info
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
            row["BLEU by pair"] = {d: row["directions"][d]["BLEU"] for d in directions}
            rows.append(row | {"BLEU": fmean(row["BLEU by pair"].values())})
    first, *others = systems
    contests = [(name, first) for name in others]
    contests += [
        (name, rival)
        for name in others
        for rival in others
        if name in ("dual", "dual-refined") and rival not in (name, "dual-refined")
    ]
    gains = [
        {"system": name, "over": rival, "direction": direction}
        | significance.paired_gain(resampled[name, direction], resampled[rival, direction])
        for name, rival in contests
        for direction in directions
    ]
    fields = {"pair": pair, "sentences": len(sentences), "beam": beam, "signature": signature}
    write_versioned(out / SCORES, "dual-evaluation", fields | {"systems": rows, "gains": gains})
    return rows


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
