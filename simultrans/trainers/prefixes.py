"""Teacher-forcing batches in which each target word sees only a prefix of the source."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simultrans.data.batching import random_path
from simultrans.data.tokenizers import BOS, EOS, WORD_START, Tokenizer
from simultrans.models.base import Seq2Seq, Tokens, padded


class Batch(NamedTuple):
    source: Tokens
    target: Tokens
    visible: Tensor  # [B, T]
    labels: Tensor  # [N]


class PrefixBatcher:
    def __init__(
        self, network: Seq2Seq, source: Tokenizer, target: Tokenizer, share: float, max_wait: int
    ) -> None:
        self.network, self.share, self.max_wait = network, share, max_wait
        self.source_starts, self.target_starts = (
            np.array([piece.startswith(WORD_START) for piece in tokenizer.pieces])
            for tokenizer in (source, target)
        )

    def __call__(
        self, pairs: Sequence[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
    ) -> Batch:
        sources, labels, visible = zip(*(self._example(*pair, rng) for pair in pairs), strict=True)
        device = self.network.device
        return Batch(
            Tokens.of(sources, device),
            Tokens.of([np.concatenate([[BOS], tokens[:-1]]) for tokens in labels], device),
            padded(visible, device, fill=1),
            torch.from_numpy(np.concatenate(labels)).to(device),
        )

    def _example(
        self, source: np.ndarray, target: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source tokens, the labels, and how many source tokens each label sees."""
        source, labels = np.append(source, EOS), np.append(target, EOS)
        visible = np.full(len(labels), len(source))
        if rng.random() >= self.share:
            return source, labels, visible
        # The source's end token comes with its last word, and the target's always sees it.
        word_ends = np.append(np.flatnonzero(self.source_starts[source])[1:], len(source))
        word_of_token = np.cumsum(self.target_starts[target]) - 1
        path = random_path(len(word_ends), word_of_token[-1] + 1, self.max_wait, rng)
        visible[:-1] = word_ends[path[word_of_token] - 1]
        if self.network.causal:
            return source, labels, visible
        # A bidirectional encoder would leak unread words, so cut the pair at a point on the path.
        cut = rng.choice(visible)
        kept = visible <= cut
        return source[:cut], labels[kept], np.full(kept.sum(), cut)
