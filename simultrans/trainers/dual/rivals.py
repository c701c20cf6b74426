"""Dual learning's rivals, which are one method with different settings.

continued  More training on the real pairs.
pseudo     Training on those and on the reverse model's translations of monolingual text.
joint      Rounds of that, with each of a beam's translations weighted by its probability.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from simultrans.data.corpus import Ragged
from simultrans.data.languages import parse_pair
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import atomic
from simultrans.models.hardware import best_device
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.pretrained.tuned import copy_model, training_record
from simultrans.nmt.search.beam import search
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.judging import store_weights
from simultrans.trainers.dual.players import reverse
from simultrans.trainers.dual.settings import RivalSettings
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.supervised import Examples, SupervisedTrainer, validation_bleu

_NEGLIGIBLE_WEIGHT = 0.05


def train_rival(inputs: DualInputs, settings: RivalSettings, paths: RunPaths) -> None:
    """Write both directions under `paths.result`, each from its best round."""
    given = inputs
    count = settings.validation_sentences
    validation = {pair: inputs.validation_for(pair, count) for pair in inputs.models}
    rounds: dict[str, list[Path]] = {pair: [] for pair in inputs.models}
    for number in range(1, max(settings.rounds, 1) + 1):
        for pair in given.models:
            name = f"{paths.name}/round-{number}/{pair}"
            here = RunPaths(paths.run, name, f"checkpoints/{name}/model")
            if not here.result.exists():
                _train_round(inputs, pair, validation[pair], settings, number, here)
            rounds[pair].append(here.result)
            # The other direction learns from this model at once, not a round later.
            if settings.rounds > 1:
                inputs = inputs.with_model(pair, here.result)
    with atomic(paths.result) as scratch:
        for pair, folders in rounds.items():
            records = list(map(training_record, folders))
            scores = [max(epoch["BLEU"] for epoch in record["history"]) for record in records]
            best = int(np.argmax(scores))
            training: dict[str, Any] = {
                key: sum(record[key] for record in records) for key in ("seconds", "tokens")
            }
            training |= {"settings": settings.model_dump(), "round": best + 1}
            training["history"] = [epoch for record in records for epoch in record["history"]]
            # The model may be better than anything that this text can teach it.
            if scores[best] < validation_bleu(given.model(pair).translator(), validation[pair]):
                say(f"No round improves on the {pair} model, so it stays as it was.")
                given.model(pair).save(scratch / pair, training | {"round": 0})
            else:
                copy_model(folders[best], scratch / pair, training)
        store_weights(given, scratch, count)


def _train_round(
    inputs: DualInputs,
    pair: str,
    validation: Sentences,
    settings: RivalSettings,
    number: int,
    paths: RunPaths,
) -> None:
    started = time.monotonic()
    settings = settings.model_copy(update={"seed": settings.seed + number})
    synthetic = back_translate(inputs, reverse(pair), settings, number) if settings.rounds else []
    sources, targets = (inputs.parallel[x] * settings.repeat_real for x in parse_pair(pair))
    sources += tuple(row[0] for row in synthetic)
    targets += tuple(row[1] for row in synthetic)
    weights = [row[2] for row in synthetic]
    real = len(sources) - len(synthetic)
    model = inputs.model(pair, settings.dropout, settings.lora_rank, settings.seed)
    model.network.to(best_device())
    trainer: EpochTrainer
    if isinstance(model, NativeModel):
        examples = Examples(
            Ragged.of(map(model.source.encode, sources)),
            Ragged.of(map(model.target.encode, targets)),
            real,
            np.array([1.0] * real + weights, np.float32),
        )
        trainer = SupervisedTrainer(model, examples, validation, settings, paths)
    else:
        from simultrans.trainers.translation.pretrained import PretrainedTrainer

        train = Sentences(sources, targets, "the training pairs")
        trainer = PretrainedTrainer(model, train, validation, settings, paths, weights)
    trainer.progress.seconds += time.monotonic() - started  # Translating is part of the cost.
    trainer.train()


def back_translate(
    inputs: DualInputs, pair: str, settings: RivalSettings, number: int
) -> list[tuple[str, str, float]]:
    """Translations under `pair` of its monolingual text, each with its original and a weight."""
    translator = inputs.translator(pair)
    sentences = inputs.short_sentences(pair, settings.max_length)
    if (size := settings.round_sentences) and size < len(sentences):
        order = np.random.default_rng(settings.seed - number).permutation(len(sentences))
        share = order.take(range((number - 1) * size, number * size), mode="wrap")
        sentences = [sentences[i] for i in share]
    say(f"Back-translating {len(sentences):,} sentences with the {pair} model.")
    found = search(translator, sentences, settings.beam, settings.temperature, settings.seed)
    pairs = []
    for sentence, ranked in zip(sentences, found, strict=True):
        # One that ran into the length cap is a loop, not a translation.
        kept = [h for h in ranked if translator.codec.decode(h.tokens) and not h.capped]
        kept = kept if settings.keep == "all" else kept[:1]
        scores = np.array([hypothesis.log_probability for hypothesis in kept])
        weights = np.exp(scores - np.logaddexp.reduce(scores))
        pairs += [
            (translator.codec.decode(hypothesis.tokens), sentence, float(weight))
            for hypothesis, weight in zip(kept, weights, strict=True)
            if weight > _NEGLIGIBLE_WEIGHT
        ]
    if not pairs and not any(inputs.parallel.values()):
        raise UserError(f"The {pair} model writes nothing for this text. Check its --prompt.")
    return pairs
