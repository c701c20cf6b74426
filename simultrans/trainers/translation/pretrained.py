"""Fine-tuning a transformers translator, in full or with LoRA, on sentences and their prefixes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from simultrans.data.corpus import Ragged
from simultrans.data.sentences import Sentences
from simultrans.models.loss import cross_entropy
from simultrans.nmt.teacher_forcing import Ids, forced_logits
from simultrans.runs import RunPaths
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.prefixes import Example, cut_at_random
from simultrans.trainers.translation.settings import TuningSettings
from simultrans.trainers.translation.supervised import validation_bleu
from simultrans.trainers.translation.tunable import PretrainedModel


class TeacherForced(nn.Module):
    """A module, so that DistributedDataParallel can wrap it."""

    def __init__(self, network: Any, start: Sequence[int]) -> None:
        super().__init__()
        self.network = network
        self.start = start

    def forward(self, sources: Sequence[Ids], labels: Sequence[Ids]) -> Tensor:
        return forced_logits(self.network, self.start, sources, labels)


class PretrainedTrainer(EpochTrainer):
    metric = "BLEU"
    settings: TuningSettings
    validation_wait: int | None = None

    def __init__(
        self,
        model: PretrainedModel,
        train: Sentences,
        validation: Sentences,
        settings: TuningSettings,
        paths: RunPaths,
        synthetic_weights: Sequence[float] = (),
    ) -> None:
        """The last pairs may be synthetic. They have weights, and are trained on whole."""
        self.model = model
        self.codec = model.codec
        self.sources = train.sources
        self.validation = validation
        self.targets = Ragged.of(map(self.codec.labels, train.references or ()))
        self.real = len(train) - len(synthetic_weights)
        self.weights = np.concatenate([np.ones(self.real), synthetic_weights], dtype=np.float32)
        forced = TeacherForced(model.network, self.codec.start)
        super().__init__(forced.train(), self.targets.lengths, settings, paths)

    @property
    def trained(self) -> nn.Module:
        return nn.ParameterList(p for p in self.network.parameters() if p.requires_grad)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        share = self.settings.prefix_share if index < self.real else 0.0
        source = self.sources[index]
        labels = self.targets[index]
        return cut_at_random(self.codec, source, labels, share, self.settings.max_wait, rng)

    def _loss(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        sources, labels, _ = zip(*(self.example(index, rng) for index in indices), strict=True)
        each = self.weights[indices].repeat(list(map(len, labels)))
        wanted, weights = (
            torch.from_numpy(x).to(self.device) for x in (np.concatenate(labels), each / each.sum())
        )
        logits = self._forward(sources, labels)
        return cross_entropy(logits, wanted, self.settings.label_smoothing, weights)

    def _score(self) -> float:
        return validation_bleu(self.model.translator(), self.validation, self.validation_wait)

    def _export(self, training: dict[str, Any]) -> None:
        self.model.save(self.paths.result, training)
