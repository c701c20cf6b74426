"""Training one policy, and exporting it."""

from typing import Any

from simultrans.checkpoints import newest_whole
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.evaluation.traces import EvaluationSet
from simultrans.files import atomic, read_versioned
from simultrans.live.segmentation.linear import learn_segmenter
from simultrans.nmt.remote.client import WholePool
from simultrans.plugins import read_code
from simultrans.policies.dial import exported_step
from simultrans.policies.learned import START_FOLDER, LearnedPolicy
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.loop import Report, train_to_end, training_curve
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.prepare import Prepared, prepare
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.trainers.policy.standing import gain_over_wait_k, gains_over_companions
from simultrans.trainers.policy.start import goes_on


def train_policy(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences,
    paths: RunPaths,
    report: Report | None = None,
    prepared: Prepared | None = None,
) -> None:
    """Export the policy with the best validation return, and beside it the one that the run began
    with."""
    translator = WholePool(server, settings.server_timeout)
    info = translator.info
    if prepared is None:
        code = read_code(settings.own_classes)
        prepared = prepare(settings, server, train, paths.run / "grids", code)
    config = algorithm_config(settings, server, train, validation, prepared)
    # A run that resumes keeps its network, which an earlier release may have built differently.
    if latest := newest_whole(paths.checkpoints, set_aside=True):
        stored = read_versioned(latest / "policy/policy.json", "policy")
        config.model_config["shape"].update(stored["shape"])
    elif settings.dense_sentences and not settings.is_live:
        raise UserError(
            f"{paths.name} was to correct support-rule, which is no longer done, and has no "
            "checkpoint to resume. Train it under another --name."
        )

    def build() -> Any:
        algorithm = config.build_algo()
        if config.table_path and prepared.table:
            algorithm.table = prepared.table.stored
        return algorithm

    from_zero = goes_on(settings, prepared.earlier)
    folder, history = train_to_end(build, settings, paths, report, from_zero, keep_start=True)
    best = LearnedPolicy.load(folder, trust_code=True)
    text = EvaluationSet.prepare(info, validation, lambda: translator)
    exported = exported_step(history)
    warnings = []
    if (gain := gain_over_wait_k(translator, text, exported)) < 0:
        warnings.append(
            f"{paths.name} ends {-gain:.1f} behind wait-k on the validation text, at a "
            f"LAAL of {exported['LAAL']:.2f}. Use wait-k, or train on more text or for more steps."
        )
    if not exported["steps"] and settings.steps:
        warnings.append(
            f"no step of {settings.learner} beat the policy that {paths.name} started "
            f"from, so that one is exported, as '{best.family}'."
        )
    has_references = validation.references is not None
    if best.observer.takes_lag and (
        fault := dense.calibrate(translator, best, text, has_references)
    ):
        warnings.append(f"{paths.name} {fault}")
    for warning in warnings:
        say(f"Warning: {warning}")
    best.training |= {
        "settings": settings.model_dump(),
        "against": "references" if has_references else "agreement",
        "validation_text": validation.digest(),
        "gain_over_wait_k": gain,
        "history": history,
        "curve": training_curve(paths),
        "warnings": warnings,
    }
    first = paths.checkpoints / START_FOLDER
    best.training["gains"] = gains_over_companions(translator, text, best, first)
    with atomic(paths.result) as scratch:
        scratch.mkdir()
        best.write(scratch)
        if exported["steps"] and first.is_dir():
            LearnedPolicy.load(first, trust_code=True).save(scratch / START_FOLDER)
        if segmenter := learn_segmenter(train.sources, info.source_unit):
            segmenter.save(scratch)
