"""Training one policy, and exporting it."""

from simultrans.data.sentences import Sentences
from simultrans.runs import Place
from simultrans.streaming.learned import LearnedPolicy
from simultrans.streaming.segmenter import learn_segmenter
from simultrans.trainers.configure import algorithm_config
from simultrans.trainers.loop import Report, train_to_end
from simultrans.trainers.policy_settings import PolicySettings


def train_policy(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences,
    place: Place,
    report: Report | None = None,
) -> None:
    """Export the policy with the best validation return."""
    config = algorithm_config(settings, server, train, validation)
    folder, history = train_to_end(config, settings, place, report)
    best = LearnedPolicy.load(folder)
    best.segmenter = learn_segmenter(train.sources, best.observer.info.source_unit)
    best.training |= {
        "settings": settings.model_dump(),
        "against": "agreement" if validation.references is None else "references",
        "validation_text": validation.digest(),
        "history": history,
    }
    best.save(place.result)
