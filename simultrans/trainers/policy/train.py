"""Training one policy, and exporting it."""

from typing import Any

from simultrans.data.sentences import Sentences
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.files import atomic
from simultrans.live.segmentation.linear import learn_segmenter
from simultrans.metrics.significance import level_at
from simultrans.models.support import SupportNetwork
from simultrans.nmt.interface import Translator
from simultrans.nmt.server import RemoteTranslator
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import WaitK
from simultrans.policies.specs import shipped_support
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.loop import Report, train_to_end
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.settings import PolicySettings

_LONGEST_LABELLED = 60  # Labelling costs the square of a sentence's length.


def train_policy(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences,
    paths: RunPaths,
    report: Report | None = None,
    support: SupportNetwork | None = None,
) -> None:
    """Export the policy with the best validation return. Given `support`, none is learnt."""
    translator = RemoteTranslator(server, settings.server_timeout)
    info = translator.info
    if settings.dense_sentences and support is None:
        sources = [s[:_LONGEST_LABELLED] for s in train.split_sources(info.source_unit) if s]
        grid = dense.labelled(
            translator, sources[: settings.dense_sentences], paths.checkpoints / "states"
        )
        start = shipped_support() if settings.dense_start == "auto" else None
        support = dense.fit_support(grid, settings.seed, start)
    config = algorithm_config(settings, server, train, validation, support)
    folder, history = train_to_end(config, settings, paths, report, from_zero=support is not None)
    best = LearnedPolicy.load(folder)
    text = EvaluationSet.prepare(info, validation, lambda: translator)
    exported = max(reversed(history), key=lambda entry: entry["return"])
    gain = _gain_over_wait_k(translator, text, exported)
    if gain < 0:
        say(
            f"Warning: {paths.name} ends {-gain:.1f} behind wait-k on the validation text, at a "
            f"LAAL of {exported['LAAL']:.2f}. Use wait-k, or train on more text or for more steps."
        )
    if best.observer.takes_lag:
        dense.calibrate(translator, best, text, validation.references is not None)
    best.training |= {
        "settings": settings.model_dump(),
        "against": "agreement" if validation.references is None else "references",
        "validation_text": validation.digest(),
        "gain_over_wait_k": gain,
        "history": history,
    }
    with atomic(paths.result) as scratch:
        scratch.mkdir()
        best.write(scratch)
        if segmenter := learn_segmenter(train.sources, info.source_unit):
            segmenter.save(scratch)


def _gain_over_wait_k(translator: Translator, text: EvaluationSet, scores: dict[str, Any]) -> float:
    """At equal LAAL, between the two k that lie either side."""
    curve: dict[int, tuple[float, float]] = {}
    k, longest = max(round(scores["LAAL"]), 1), max(map(len, text.sources))
    while 1 <= k <= max(longest, 1) and k not in curve:
        found = summarise(trace_policy(translator, WaitK(k), text), lowercase=True)
        curve[k] = found["LAAL"] or 0.0, found["BLEU"]
        k += 1 if curve[k][0] < scores["LAAL"] else -1
    return (
        scores["BLEU"] - level_at(scores["LAAL"], *zip(*curve.values(), strict=True))
        if curve
        else 0.0
    )
