"""Training one policy, and exporting it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simultrans.checkpoints import newest_whole
from simultrans.data.sentences import Sentences
from simultrans.envs.labels import Grid
from simultrans.envs.passages import Passage
from simultrans.errors import UserError
from simultrans.evaluation.companions import Companion, companions
from simultrans.evaluation.comparison import resample_traces
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.standings import ITS_START
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.files import atomic
from simultrans.live.segmentation.linear import learn_segmenter
from simultrans.metrics.significance import Resampled, gain_over_curve, level_at
from simultrans.nmt.interface import Translator
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.policies.learned import START_FOLDER, LearnedPolicy
from simultrans.policies.rules import WaitK
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.loop import Report, train_to_end, training_curve
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.trainers.policy.start import prepare_start


def train_policy(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences,
    paths: RunPaths,
    report: Report | None = None,
    passages: Sequence[Passage] = (),
    more: Sequence[Grid] = (),
) -> None:
    """Export the policy with the best validation return, and beside it the one that the run began
    with. `passages` and `more` grids are played with the text."""
    translator = RemoteTranslator(server, settings.server_timeout)
    info = translator.info
    start = None
    if settings.features == "live":
        start = prepare_start(settings, server, train, paths.run / "grids", passages, more)
    config = algorithm_config(settings, server, train, validation, start)
    # A run that resumes keeps its network, which an earlier release may have built differently.
    if latest := newest_whole(paths.checkpoints, set_aside=True):
        shape = LearnedPolicy.load(latest / "policy").network.shape
        config.model_config["shape"].update(shape.model_dump())
    elif settings.dense_sentences and start is None:
        raise UserError(
            f"{paths.name} was to correct support-rule, which is no longer done, and has no "
            "checkpoint to resume. Train it under another --name."
        )
    from_zero = start is not None and start.is_policy
    folder, history = train_to_end(config, settings, paths, report, from_zero, keep_start=True)
    best = LearnedPolicy.load(folder)
    text = EvaluationSet.prepare(info, validation, lambda: translator)
    exported = max(reversed(history), key=lambda entry: entry["return"])
    gain = _gain_over_wait_k(translator, text, exported)
    if gain < 0:
        say(
            f"Warning: {paths.name} ends {-gain:.1f} behind wait-k on the validation text, at a "
            f"LAAL of {exported['LAAL']:.2f}. Use wait-k, or train on more text or for more steps."
        )
    if not exported["steps"] and settings.steps:
        say(
            f"Warning: no step of {settings.learner} beat the policy that {paths.name} started "
            f"from, so that one is exported, as '{best.family}'."
        )
    if best.observer.takes_lag:
        dense.calibrate(translator, best, text, validation.references is not None)
    best.training |= {
        "settings": settings.model_dump(),
        "against": "agreement" if validation.references is None else "references",
        "validation_text": validation.digest(),
        "gain_over_wait_k": gain,
        "history": history,
        "curve": training_curve(paths),
    }
    first = paths.checkpoints / START_FOLDER
    best.training["gains"] = _gains_over_companions(translator, text, best, first)
    with atomic(paths.result) as scratch:
        scratch.mkdir()
        best.write(scratch)
        if exported["steps"] and first.is_dir():
            LearnedPolicy.load(first).save(scratch / START_FOLDER)
        if segmenter := learn_segmenter(train.sources, info.source_unit):
            segmenter.save(scratch)


def _gains_over_companions(
    translator: Translator, text: EvaluationSet, policy: LearnedPolicy, start: Path
) -> list[dict[str, Any]]:
    """On the validation text, as a report's table has them."""

    def resampled(policy: LearnedPolicy) -> dict[str, Resampled]:
        return resample_traces(trace_policy(translator, policy, text), lowercase=True)

    def run(companion: Companion) -> float:
        over = ITS_START if companion.start_of else companion.policy.family
        curves.setdefault(over, []).append(scores := resampled(companion.policy))
        return float(scores["LAAL"].latency[0])

    own = resampled(policy)
    curves = dict[str, list[dict[str, Resampled]]]()
    for companion in companions("policy", policy, start):
        companion.run_around(float(own["LAAL"].latency[0]), run)
    return [
        {"over": over, "at_equal": axis, "rule": over}
        | gain_over_curve(own[axis], [point[axis] for point in curve])._asdict()
        for axis in ("LAAL", "DAL")
        for over, curve in curves.items()
    ]


def _gain_over_wait_k(translator: Translator, text: EvaluationSet, scores: dict[str, Any]) -> float:
    """At equal LAAL, between the two k that lie either side."""
    curve: dict[int, tuple[float, float]] = {}
    k = max(round(scores["LAAL"]), 1)
    longest = max(map(len, text.sources))
    while 1 <= k <= max(longest, 1) and k not in curve:
        found = summarise(trace_policy(translator, WaitK(k), text), lowercase=True)
        curve[k] = found["LAAL"] or 0.0, found["BLEU"]
        k += 1 if curve[k][0] < scores["LAAL"] else -1
    return (
        scores["BLEU"] - level_at(scores["LAAL"], *zip(*curve.values(), strict=True))
        if curve
        else 0.0
    )
