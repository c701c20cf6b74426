"""Fitting the weights of dual inference for a run's two models, and storing them there."""

from pathlib import Path

from simultrans.data.languages import parse_pair
from simultrans.nmt.pretrained.tuned import add_to_training
from simultrans.nmt.search.beam import search
from simultrans.nmt.search.judge import Judge
from simultrans.nmt.search.searcher import weights_key
from simultrans.nmt.search.settings import JUDGED_BEAM
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.players import reverse


def store_weights(inputs: DualInputs, folder: Path, sentences: int) -> None:
    """`folder` has a model for each pair. With no parallel text there is nothing to fit on."""
    if not inputs.aligned:
        return
    for pair in inputs.models:
        inputs = inputs.with_model(pair, folder / pair)
    models = {pair: inputs.translator(pair) for pair in inputs.models}
    for pair, model in models.items():
        text = inputs.validation_for(pair, sentences)
        judge = Judge(model, models[reverse(pair)])
        found = search(model, text.sources, JUDGED_BEAM)
        judges = (
            [judge, judge._replace(lm=inputs.lm(parse_pair(pair)[1]))] if inputs.lms else [judge]
        )
        fitted = {
            weights_key(each): each.fit(text.sources, text.references or (), found)._asdict()
            for each in judges
        }
        add_to_training(folder / pair, {"judge": fitted})
