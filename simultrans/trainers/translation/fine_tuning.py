"""`train-nmt --from`: its text, and the trainer that suits the model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch

from simultrans.data.corpus import Corpus, Ragged
from simultrans.data.languages import parse_pair
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import is_native, read_json, write_json
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.loading import open_model, place
from simultrans.nmt.model import ModelInfo, TranslationModel
from simultrans.nmt.search.beam import translate_whole
from simultrans.progress import progress_bar
from simultrans.runs import RunPaths
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.settings import FineTuningSettings
from simultrans.trainers.translation.supervised import Examples, SupervisedTrainer

_SHARD = 512


@dataclass(frozen=True)
class FineTuning:
    start: ModelInfo
    train: Sentences
    validation: Sentences
    settings: FineTuningSettings

    @classmethod
    def plan(
        cls, corpus: Corpus, name: str, start: ModelInfo, settings: FineTuningSettings, kept: Path
    ) -> Self:
        """Where the corpus has only source text, the model's own whole-sentence output is the
        target. That is `kept`, so a rerun goes on where it stopped."""
        limits = {"train": settings.train_sentences, "valid": settings.validation_sentences}
        texts = {key: corpus.sentences(parse_pair(start.pair), key, n) for key, n in limits.items()}
        if texts["train"].references is None:
            model = place(open_model(name, start.pair, start.prompt))
            texts = {split: _translated(model, text, kept / split) for split, text in texts.items()}
        train, validation = (text.select(text.complete()) for text in texts.values())
        if not (train and validation):
            raise UserError(f"{name} writes nothing for this text. Check --pair and --prompt.")
        return cls(start, train, validation, settings)

    def trainer(self, folder: Path | str, paths: RunPaths, device: torch.device) -> EpochTrainer:
        """`folder` holds the model, or is its Hugging Face name."""
        train = self.train
        validation = self.validation
        settings = self.settings
        if not is_native(folder):
            from simultrans.trainers.translation.pretrained import PretrainedTrainer
            from simultrans.trainers.translation.tunable import PretrainedModel

            opened = PretrainedModel(
                str(folder), self.start, settings.lora_rank, settings.dropout, settings.seed
            )
            opened.network.to(device)
            tuner = PretrainedTrainer(opened, train, validation, settings, paths)
            tuner.validation_wait = settings.validation_wait
            return tuner
        model = NativeModel.load(Path(folder), settings.dropout)
        model.network.to(device)
        sides = (model.source, train.sources), (model.target, train.references or ())
        sources, targets = (Ragged.of(map(side.encode, texts)) for side, texts in sides)
        trainer = SupervisedTrainer(model, Examples(sources, targets), validation, settings, paths)
        trainer.validation_wait = settings.validation_wait
        trainer.origin = self.start.origin
        return trainer


def _translated(model: TranslationModel, text: Sentences, folder: Path) -> Sentences:
    targets: list[str] = []
    with progress_bar(f"Translating {text.origin}", len(text)) as show:
        for first in range(0, len(text), _SHARD):
            show(first, "")
            if not (path := folder / f"{first:09d}.json").exists():
                write_json(path, translate_whole(model, text.sources[first : first + _SHARD]))
            targets += read_json(path)
    return replace(text, references=tuple(targets))
