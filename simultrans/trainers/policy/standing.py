"""How a trained policy stands beside others, on its validation text."""

from pathlib import Path
from typing import Any

from simultrans.evaluation.companions import AUTO_LAGS, CURVE_LAGS, Companion, companions
from simultrans.evaluation.comparison import resample_traces
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.standings import ITS_START
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.metrics.significance import Resampled, curve_lead, gain_over_curve, level_at
from simultrans.nmt.interface import Translator
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import WaitK
from simultrans.policies.specs import for_translator, shipped


def _resampled(
    translator: Translator, text: EvaluationSet, policy: LearnedPolicy
) -> dict[str, Resampled]:
    traces = trace_policy(translator, for_translator(policy, "", translator.info), text)
    return resample_traces(traces, lowercase=True)


def gain_over_auto(
    translator: Translator, text: EvaluationSet, policy: LearnedPolicy
) -> float | None:
    """Along its whole curve, at equal LAAL. None if the two curves share no latency."""
    own = list(map(policy.at_lag, CURVE_LAGS)) if policy.observer.takes_lag else [policy]
    curves = (
        [_resampled(translator, text, point)["LAAL"] for point in points]
        for points in (own, map(shipped().at_lag, AUTO_LAGS))
    )
    lead = curve_lead(*curves)
    return None if lead is None else float(lead[0])


def gains_over_companions(
    translator: Translator, text: EvaluationSet, policy: LearnedPolicy, start: Path
) -> list[dict[str, Any]]:
    """On the validation text, as a report's table has them."""

    def run(companion: Companion) -> float:
        over = ITS_START if companion.start_of else companion.policy.family
        curves.setdefault(over, []).append(scores := _resampled(translator, text, companion.policy))
        return float(scores["LAAL"].latency[0])

    own = _resampled(translator, text, policy)
    curves = dict[str, list[dict[str, Resampled]]]()
    for companion in companions("policy", policy, start):
        companion.run_around(float(own["LAAL"].latency[0]), run)
    return [
        {"over": over, "at_equal": axis, "rule": over} | gain._asdict()
        for axis in ("LAAL", "DAL")
        for over, curve in curves.items()
        if (gain := gain_over_curve(own[axis], [point[axis] for point in curve]))
    ]


def gain_over_wait_k(translator: Translator, text: EvaluationSet, scores: dict[str, Any]) -> float:
    """At equal LAAL, between the two k that lie either side."""
    curve: dict[int, tuple[float, float]] = {}
    k = max(round(scores["LAAL"]), 1)
    longest = max(map(len, text.sources))
    while 1 <= k <= max(longest, 1) and k not in curve:
        found = summarise(trace_policy(translator, WaitK(k), text), lowercase=True)
        curve[k] = found["LAAL"] or 0.0, found["BLEU"]
        k += 1 if curve[k][0] < scores["LAAL"] else -1
    return (
        float(scores["BLEU"] - level_at(scores["LAAL"], *zip(*curve.values(), strict=True)))
        if curve
        else 0.0
    )
