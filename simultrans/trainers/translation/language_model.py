"""Training a language model."""

from typing import Any

import numpy as np
import torch

from simultrans.data.corpus import Corpus
from simultrans.models.language import LMNetwork, LMShape
from simultrans.models.loss import cross_entropy
from simultrans.nmt.language_model import LanguageModel
from simultrans.runs import RunPaths
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.settings import LMSettings


class LMTrainer(EpochTrainer):
    metric = "perplexity"
    larger_is_better = False

    def __init__(
        self,
        corpus: Corpus,
        language: str,
        settings: LMSettings,
        paths: RunPaths,
        device: torch.device,
    ) -> None:
        tokenizer = corpus.tokenizer(language)
        self.sentences = corpus.tokens("train", language)
        self.validation = corpus.texts("valid", language, settings.validation_sentences)
        sizes = settings.model_dump(include={"dim", "layers", "dropout"})
        torch.manual_seed(settings.seed)
        network = LMNetwork(LMShape(vocabulary=len(tokenizer.pieces), **sizes)).to(device)
        self.model = LanguageModel(network, tokenizer)
        super().__init__(network, self.sentences.lengths + 1, settings, paths)

    def _loss(self, indices: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        tokens, labels = self.model.teacher_forcing([self.sentences[i].tolist() for i in indices])
        return cross_entropy(self._forward(tokens), labels, 0.0)

    def _score(self) -> float:
        return self.model.perplexity(self.validation)

    def _export(self, training: dict[str, Any]) -> None:
        self.model.save(self.paths.result, training)
