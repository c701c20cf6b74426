"""Corpus-level scores of one policy's traces."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from simultrans.envs.task import Task
from simultrans.evaluation.logs import Trace
from simultrans.metrics.latency import LATENCY_METRICS
from simultrans.metrics.quality import SentenceBLEU, corpus_bleu, corpus_chrf

_LATENCY_SIGNATURE = "unit:word|reference-length:yes|as:simuleval-1.1.4,omnisteval-0.1.10"


def texts(traces: Sequence[Trace]) -> tuple[list[str], list[str]]:
    """The predictions and the references."""
    return [" ".join(t.words) for t in traces], [" ".join(t.reference) for t in traces]


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def summarise(traces: Sequence[Trace], lowercase: bool, task: Task | None = None) -> dict[str, Any]:
    """Means skip the sentences where a metric is undefined, and `skipped` counts them.

    The mean return is included if there is a `task` to define it.
    """
    bleu, bleu_signature = corpus_bleu(*texts(traces), lowercase)
    chrf, chrf_signature = corpus_chrf(*texts(traces), lowercase)
    latencies = [trace.latency() for trace in traces]
    defined = {
        key: [v for row in latencies if (v := row[key]) is not None] for key in LATENCY_METRICS
    }
    signatures = {"BLEU": bleu_signature, "chrF": chrf_signature, "latency": _LATENCY_SIGNATURE}
    scores = {
        "BLEU": bleu,
        "chrF": chrf,
        "waits": _mean([t.waits for t in traces if t.waits is not None]),
        **{key: _mean(values) for key, values in defined.items()},
    }
    if task is not None:
        returns = [
            SentenceBLEU(t.reference)(t.words)
            - task.latency_cost(t.delays, t.source_length, len(t.reference))
            for t in traces
            if t.source_length
        ]
        scores["return"] = _mean(returns)
        signatures["return"] = f"bleu:add-1,lc|wait_penalty:{task.wait_penalty}|cost:{task.latency}"
    skipped = {key: len(traces) - len(values) for key, values in defined.items()}
    return scores | {"sentences": len(traces), "skipped": skipped, "signatures": signatures}


def degeneracy(traces: Sequence[Trace], yaal: float | None) -> str | None:
    """Why a policy's scores may mislead, if they may."""
    written = sum(len(t.words) for t in traces)
    early = sum(delay < t.source_length for t in traces for delay in t.delays) / max(written, 1)
    ratio = written / max(sum(len(t.reference) for t in traces), 1)
    if yaal is None or early < 0.05:
        return "It writes next to nothing before the source ends."
    if not 0.7 <= ratio <= 1.3:
        return f"Its output is {ratio:.2f} times as long as the references."
    # OmniSTEval's test: a few hasty words can buy a low latency for what is really batch output.
    expected = sum(max(t.source_length - yaal, 0) for t in traces) / sum(
        t.source_length for t in traces
    )
    if abs(expected - early) > 0.2:
        return (
            f"It writes {early:.0%} of its words before the source ends, "
            f"where its latency implies {expected:.0%}."
        )
    return None
