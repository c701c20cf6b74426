"""Dual learning's rivals, which are one method with different settings.

continued  More training on the real pairs.
pseudo     Training on those and on the reverse model's translations of monolingual text.
joint      Rounds of that, with each of a beam's translations weighted by its probability.
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from simultrans.data.corpus import Ragged
from simultrans.files import Bundle, atomic
from simultrans.models.hardware import best_device
from simultrans.models.layers import freeze
from simultrans.nmt.folder import NativeModel, describe_model
from simultrans.nmt.search import search
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.dual.inputs import DualInputs, reverse
from simultrans.trainers.dual.settings import RivalSettings
from simultrans.trainers.translation.supervised import Examples, SupervisedTrainer

_NEGLIGIBLE_WEIGHT = 0.05


def train_rival(inputs: DualInputs, settings: RivalSettings, paths: RunPaths) -> None:
    """Write both directions under `paths.result`, each from its best round."""
    rounds: dict[str, list[Path]] = {pair: [] for pair in inputs.models}
    for number in range(1, max(settings.rounds, 1) + 1):
        for pair in inputs.models:
            name = f"{paths.name}/round-{number}/{pair}"
            here = RunPaths(paths.run, name, f"checkpoints/{name}/model")
            if not here.result.exists():
                _train_round(
                    inputs, pair, settings.model_copy(update={"seed": settings.seed + number}), here
                )
            rounds[pair].append(here.result)
            # The other direction learns from this model at once, not a round later.
            if settings.rounds > 1:
                inputs = replace(inputs, models=inputs.models | {pair: Bundle.of(here.result)})
    with atomic(paths.result) as scratch:
        for pair, folders in rounds.items():
            records = [describe_model(folder)["training"] for folder in folders]
            best = np.argmax([max(epoch["BLEU"] for epoch in r["history"]) for r in records])
            training = {
                key: sum(record[key] for record in records) for key in ("seconds", "tokens")
            }
            training |= {"settings": settings.model_dump(), "round": int(best) + 1}
            training["history"] = [epoch for record in records for epoch in record["history"]]
            NativeModel.load(folders[best]).save(scratch / pair, training)


def _train_round(inputs: DualInputs, pair: str, settings: RivalSettings, paths: RunPaths) -> None:
    started, model = time.monotonic(), inputs.model(pair, settings.dropout)
    model.network.to(best_device())
    sources, targets = (
        list(inputs.parallel[side.language]) * settings.repeat_real for side in model[1:]
    )
    real, weights = len(sources), [1.0] * len(sources)
    if settings.rounds:
        for source, target, weight in back_translate(inputs, reverse(pair), settings):
            sources.append(source)
            targets.append(target)
            weights.append(weight)
    examples = Examples(
        Ragged.of(map(model.source.encode, sources)),
        Ragged.of(map(model.target.encode, targets)),
        real,
        np.array(weights, np.float32),
    )
    validation = inputs.validation_for(pair, settings.validation_sentences)
    trainer = SupervisedTrainer(model, examples, validation, settings, paths)
    trainer.progress.seconds += time.monotonic() - started  # Translating is part of the cost.
    trainer.train()


def back_translate(
    inputs: DualInputs, pair: str, settings: RivalSettings
) -> list[tuple[str, str, float]]:
    """Translations under `pair` of its monolingual text, each with its original and a weight."""
    model = inputs.model(pair)
    freeze(model.network.to(best_device()))
    translator, sentences = model.translator(), inputs.short_sentences(model, settings.max_length)
    say(f"Back-translating {len(sentences):,} sentences with the {pair} model.")
    found, pairs = (
        search(translator, sentences, settings.beam, settings.temperature, settings.seed),
        [],
    )
    for sentence, ranked in zip(sentences, found, strict=True):
        # One that ran into the length cap is a loop, not a translation.
        kept = [h for h in ranked if h.tokens and not h.capped]
        kept = kept if settings.keep == "all" else kept[:1]
        scores = np.array([hypothesis.log_probability for hypothesis in kept])
        weights = np.exp(scores - np.logaddexp.reduce(scores))
        pairs += [
            (translator.codec.decode(hypothesis.tokens), sentence, float(weight))
            for hypothesis, weight in zip(kept, weights, strict=True)
            if weight > _NEGLIGIBLE_WEIGHT
        ]
    return pairs
