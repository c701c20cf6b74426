"""Training one policy, and exporting it."""

from simultrans.data.sentences import Sentences
from simultrans.files import atomic
from simultrans.live.segmenter import learn_segmenter
from simultrans.policies.learned import LearnedPolicy
from simultrans.runs import RunPaths
from simultrans.trainers.loop import Report, train_to_end
from simultrans.trainers.policy.config import algorithm_config
from simultrans.trainers.policy.settings import PolicySettings


def train_policy(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences,
    paths: RunPaths,
    report: Report | None = None,
) -> None:
    """Export the policy with the best validation return."""
    config = algorithm_config(settings, server, train, validation)
    folder, history = train_to_end(config, settings, paths, report)
    best = LearnedPolicy.load(folder)
    segmenter = learn_segmenter(train.sources, best.observer.info.source_unit)
    best.training |= {
        "settings": settings.model_dump(),
        "against": "agreement" if validation.references is None else "references",
        "validation_text": validation.digest(),
        "history": history,
    }
    with atomic(paths.result) as scratch:
        scratch.mkdir()
        best.write(scratch)
        if segmenter:
            segmenter.save(scratch)
