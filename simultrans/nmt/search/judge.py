"""Dual inference: ranking a sentence's translations by how well a reverse model recovers it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from simultrans.data import units
from simultrans.metrics.quality import bleu_statistics
from simultrans.nmt.language_model import Scorer
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.search.beam import Hypothesis
from simultrans.nmt.teacher_forcing import log_probabilities

Candidates = Sequence[Sequence[Hypothesis]]  # For each sentence.

_FITTING_STEPS = 200
_FITTING_RATE = 0.05
_SHRINKAGE = 20.0  # In BLEU times sentences. It keeps the weights near where they began.


class Weights(NamedTuple):
    """Of what joins a translation's own log-probability in its score."""

    reverse: float  # log P(sentence | translation)
    lm: float  # log P(translation)
    length: float  # Its tokens.


# For models that come with none of their own. They were chosen on validation text.
DEFAULT_WEIGHTS = Weights(0.3, 0.0, 0.4)
DEFAULT_WEIGHTS_WITH_LM = Weights(0.7, 0.45, 1.2)


def recovery(
    reverse: TranslationModel, sentences: Sequence[str], translations: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each log P(sentence | translation), and the tokens that it sums over."""
    codec = reverse.codec
    known = {text: codec.labels(text) for text in set(sentences)}
    sources = list(map(codec.sentence, translations))
    labels = [known[text] for text in sentences]
    scores = log_probabilities(reverse.network, codec.start, sources, labels, len(codec.pieces))
    return scores, np.array(list(map(len, labels)))


class Judge(NamedTuple):
    forward: TranslationModel
    reverse: TranslationModel
    lm: Scorer | None = None  # Of the target language.

    @property
    def default_weights(self) -> Weights:
        return DEFAULT_WEIGHTS_WITH_LM if self.lm else DEFAULT_WEIGHTS

    def evidence(self, sentences: Sequence[str], found: Candidates) -> list[np.ndarray]:
        """For each sentence, [candidates, 4]: the forward score, and what `Weights` multiply."""
        flat = [(s, h) for s, group in zip(sentences, found, strict=True) for h in group]
        rows = np.zeros((len(flat), 4))
        rows[:, 0] = [h.log_probability for _, h in flat]
        rows[:, 3] = [len(h.tokens) for _, h in flat]
        if flat:
            texts = [self.forward.codec.decode(h.tokens) for _, h in flat]
            rows[:, 1] = recovery(self.reverse, [sentence for sentence, _ in flat], texts)[0]
            rows[:, 2] = self.lm.score(texts)[0] if self.lm else 0
        return np.split(rows, np.cumsum(list(map(len, found)))[:-1]) if found else []

    def choose(self, sentences: Sequence[str], found: Candidates, weights: Weights) -> list[str]:
        found = list(map(usable, found))
        open_ = [i for i, group in enumerate(found) if len(group) > 1]
        rows = self.evidence([sentences[i] for i in open_], [found[i] for i in open_])
        best = {
            i: int((each @ (1, *weights)).argmax()) for i, each in zip(open_, rows, strict=True)
        }
        return [
            self.forward.codec.decode(group[best.get(i, 0)].tokens) if group else ""
            for i, group in enumerate(found)
        ]

    def fit(
        self, sentences: Sequence[str], references: Sequence[str], found: Candidates
    ) -> Weights:
        """The weights under which BLEU is best, if candidates are drawn by their scores. That is
        smoother than the BLEU of the first choice, so a few hundred sentences are enough."""
        found = list(map(usable, found))
        unit = self.forward.info.target_unit
        width = max(map(len, found), default=0)
        if width < 2:
            return self.default_weights
        evidence = np.zeros((len(found), width, 4))
        counts = np.zeros((len(found), width, 10))
        absent = np.arange(width) >= np.array([max(len(group), 1) for group in found])[:, None]
        for i, rows in enumerate(self.evidence(sentences, found)):
            texts = [units.spaced(self.forward.codec.decode(h.tokens), unit) for h in found[i]]
            wanted = [units.spaced(references[i], unit)] * len(texts)
            evidence[i, : len(rows)] = rows
            counts[i, : len(rows)] = bleu_statistics(texts, wanted, True).reshape(-1, 10)
        tensor = torch.from_numpy
        return _maximise(tensor(evidence), tensor(counts), tensor(absent), self.default_weights)


def usable(group: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Each once. One that is empty, or ran into the length cap, only if there is no other."""
    distinct = list({tuple(h.tokens): h for h in group}.values())
    return [h for h in distinct if h.tokens and not h.capped] or distinct[:1]


@torch.enable_grad()
def _maximise(
    evidence: torch.Tensor, counts: torch.Tensor, absent: torch.Tensor, start: Weights
) -> Weights:
    first = torch.tensor(start, dtype=evidence.dtype)
    weights = first.clone().requires_grad_()
    optimizer = torch.optim.Adam([weights], _FITTING_RATE)
    for _ in range(_FITTING_STEPS):
        # The scores keep one scale, or the weights would grow only to sharpen the draw.
        every = torch.cat([weights.new_ones(1), weights])
        scores = evidence @ (every * 2 / every[:3].abs().sum())
        chances = scores.masked_fill(absent, -torch.inf).softmax(dim=1)
        length, wanted, *ngrams = (chances[:, :, None] * counts).sum(dim=(0, 1)) + 1
        precision = (torch.stack(ngrams[:4]) / torch.stack(ngrams[4:])).log().mean()
        bleu = 100 * (precision + (1 - wanted / length).clamp(max=0)).exp()
        optimizer.zero_grad()
        (_SHRINKAGE / len(counts) * (weights - first).square().sum() - bleu).backward()
        optimizer.step()
    return Weights(*(round(value, 3) for value in weights.tolist()))
