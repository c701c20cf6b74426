"""Running dual learning, and exporting its two translators."""

from collections.abc import Mapping

from simultrans.files import atomic
from simultrans.nmt.pretrained.tuned import copy_model, training_record
from simultrans.runs import RunPaths
from simultrans.trainers.dual.algorithm import dual_config
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.judging import store_weights
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.loop import Report, train_to_end

_COSTS = ("seconds", "tokens")


def train_dual(
    settings: DualSettings,
    inputs: DualInputs,
    paths: RunPaths,
    report: Report | None = None,
    spent: Mapping[str, Mapping[str, float]] | None = None,
) -> None:
    """Export each direction as it was at its best validation BLEU. `spent` has, by pair, the
    costs to add to its own."""
    config = dual_config(settings, inputs)
    best, history = train_to_end(config.build_algo, settings, paths, report, from_zero=True)
    with atomic(paths.result) as scratch:
        for pair in inputs.models:
            # The two are trained together, so each is charged half.
            cost = {
                key: history[-1][key] / 2 + (spent[pair][key] if spent else 0) for key in _COSTS
            }
            training = training_record(best / pair) | cost | {"history": history}
            copy_model(best / pair, scratch / pair, training)
        store_weights(inputs, scratch, settings.validation_sentences)
