"""Supervised training of a translator, from scratch or onwards from another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from simultrans.data import units
from simultrans.data.corpus import Corpus, Ragged
from simultrans.data.sentences import Sentences
from simultrans.metrics.quality import corpus_bleu
from simultrans.models.gru import GRUShape, GRUTranslator
from simultrans.models.loss import cross_entropy
from simultrans.models.sublayers import TransformerShape
from simultrans.models.transformer import Transformer
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.search.beam import translate_whole
from simultrans.nmt.translator import LocalTranslator
from simultrans.policies.driver import drive
from simultrans.policies.rules import WaitK
from simultrans.runs import RunPaths
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.prefixes import PrefixBatcher
from simultrans.trainers.translation.settings import NMTSettings, TuningSettings


def new_network(
    settings: NMTSettings, source_vocabulary: int, target_vocabulary: int
) -> GRUTranslator | Transformer:
    common: dict[str, Any] = {
        "source_vocabulary": source_vocabulary,
        "target_vocabulary": target_vocabulary,
        "dim": settings.dim,
        "decoder_layers": settings.decoder_layers,
        "causal": not settings.bidirectional,
        "dropout": settings.dropout,
    }
    if settings.architecture == "gru":
        embedding_dim = settings.embedding_dim or settings.dim
        return GRUTranslator(GRUShape(**common, embedding_dim=embedding_dim))
    shape = TransformerShape(
        **common,
        heads=settings.heads,
        head_dim=settings.dim // settings.heads,
        feed_forward=settings.feed_forward,
        encoder_layers=settings.encoder_layers,
    )
    return Transformer(shape)


def validation_bleu(
    model: TranslationModel, sentences: Sentences, wait: int | None = None
) -> float:
    """Case-insensitive BLEU of the greedy output: of whole sentences, or under wait-k."""
    if wait:
        sources = sentences.split_sources(model.info.source_unit)
        written = drive(LocalTranslator(model), WaitK(wait), sources)
        texts = [units.join(machine.words, model.info.target_unit) for machine in written]
    else:
        texts = translate_whole(model, sentences.sources)
    sides = texts, sentences.references or ()
    found, wanted = ([units.spaced(text, model.info.target_unit) for text in s] for s in sides)
    return corpus_bleu(found, wanted, lowercase=True)[0]


@dataclass(frozen=True)
class Examples:
    sources: Ragged
    targets: Ragged
    # The pairs from here on are synthetic. They have weights, and are trained on whole.
    synthetic_from: int | None = None
    weights: np.ndarray | None = None


class SupervisedTrainer(EpochTrainer):
    metric = "BLEU"
    validation_wait: int | None = None
    origin: dict[str, str] | None = None  # The model that it is tuned from.

    def __init__(
        self,
        model: NativeModel,
        examples: Examples,
        validation: Sentences,
        settings: TuningSettings,
        paths: RunPaths,
    ) -> None:
        self.model = model
        self.examples = examples
        self.validation = validation
        self.label_smoothing = settings.label_smoothing
        self.batcher = PrefixBatcher(*model, settings.prefix_share, settings.max_wait)
        super().__init__(model.network.train(), examples.targets.lengths + 1, settings, paths)

    @classmethod
    def from_scratch(
        cls,
        corpus: Corpus,
        pair: Sequence[str],
        settings: NMTSettings,
        paths: RunPaths,
        device: torch.device,
    ) -> Self:
        source, target = (corpus.tokenizer(language) for language in pair)
        torch.manual_seed(settings.seed)
        network = new_network(settings, len(source.pieces), len(target.pieces)).to(device)
        examples = Examples(corpus.tokens("train", pair[0]), corpus.tokens("train", pair[1]))
        validation = corpus.sentences(pair, "valid", settings.validation_sentences)
        return cls(NativeModel(network, source, target), examples, validation, settings, paths)

    def _loss(self, indices: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        examples = self.examples
        pairs = [(examples.sources[i], examples.targets[i]) for i in indices]
        real = len(self.lengths) if examples.synthetic_from is None else examples.synthetic_from
        whole = indices >= real
        batch = self.batcher(pairs, rng, whole.tolist())
        weights = None
        if examples.weights is not None:
            each = torch.from_numpy(examples.weights[indices]).to(self.device)
            weights = each.repeat_interleave(batch.target.lengths)
            weights = weights / weights.sum()
        logits = self._forward(batch.source, batch.target, batch.visible)
        return cross_entropy(logits, batch.labels, self.label_smoothing, weights)

    def _score(self) -> float:
        return validation_bleu(self.model.translator(), self.validation, self.validation_wait)

    def _export(self, training: dict[str, Any]) -> None:
        self.model.save(
            self.paths.result, training | ({"from": self.origin} if self.origin else {})
        )
