"""Teacher-forcing batches in which each target word sees only a prefix of the source."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simultrans.data import units
from simultrans.data.batching import random_path
from simultrans.data.tokenizers import BOS, EOS, WORD_START, Tokenizer
from simultrans.models.base import Seq2Seq, Tokens, padded
from simultrans.nmt.codec import Codec
from simultrans.nmt.teacher_forcing import Ids


class PrefixBatch(NamedTuple):
    source: Tokens
    target: Tokens
    visible: Tensor  # [B, T]
    labels: Tensor  # [N]


class Example(NamedTuple):
    source: np.ndarray  # With the end token, as are the labels, unless they are cut short.
    labels: np.ndarray
    visible: np.ndarray  # How many source tokens each label sees.

    @classmethod
    def of(cls, source: Ids, labels: Ids) -> "Example":
        """Every label sees all of `source`."""
        sides = np.asarray(source, np.int64), np.asarray(labels, np.int64)
        return cls(*sides, np.full(len(labels), len(source)))

    @classmethod
    def whole(cls, source: Ids, target: Ids) -> "Example":
        """From the tokens of our own tokenisers, which have no end token yet."""
        return cls.of(np.append(source, EOS), np.append(target, EOS))


def cut_at_random(
    codec: Codec, source: str, labels: Ids, share: float, max_wait: int, rng: np.random.Generator
) -> Example:
    """For a pretrained model. A `share` of pairs is cut at a point of a random read/write path.
    Those have no end token, so the model learns to go on from a prefix and not to close it."""
    words = units.split(source, codec.source_unit)
    labels = np.asarray(labels)
    if rng.random() < share and len(labels) > 1:
        opens = [True, *(codec.opens[token] for token in labels[1:-1])]
        reads = random_path(len(words), sum(opens), max_wait, rng)[np.cumsum(opens) - 1]
        if (cut := rng.choice(reads)) < len(words):
            words = words[:cut]
            labels = labels[:-1][reads <= cut]
    return Example.of(codec.source(tuple(words)).ids, labels)


def collate(examples: Sequence[Example], device: torch.device) -> PrefixBatch:
    sources, labels, visible = zip(*examples, strict=True)
    return PrefixBatch(
        Tokens.of(sources, device),
        Tokens.of([np.concatenate([[BOS], tokens[:-1]]) for tokens in labels], device),
        padded(visible, device, fill=1),
        torch.from_numpy(np.concatenate(labels)).to(device),
    )


class PrefixBatcher:
    def __init__(
        self, network: Seq2Seq, source: Tokenizer, target: Tokenizer, share: float, max_wait: int
    ) -> None:
        self.network = network
        self.share = share
        self.max_wait = max_wait
        self.source_starts, self.target_starts = (
            np.array([piece.startswith(WORD_START) for piece in tokenizer.pieces])
            for tokenizer in (source, target)
        )

    def __call__(
        self, pairs: Sequence[tuple[Ids, Ids]], rng: np.random.Generator, whole: Sequence[bool] = ()
    ) -> PrefixBatch:
        """`whole` marks the pairs that are never put on a path."""
        examples = [
            Example.whole(*pair) if whole and whole[i] else self.example(*pair, rng)
            for i, pair in enumerate(pairs)
        ]
        return collate(examples, self.network.device)

    def example(self, source: Ids, target: Ids, rng: np.random.Generator) -> Example:
        source, labels, visible = example = Example.whole(source, target)
        if rng.random() >= self.share:
            return example
        # The source's end token comes with its last word, and the target's always sees it.
        word_ends = np.append(np.flatnonzero(self.source_starts[source])[1:], len(source))
        word_of_token = np.cumsum(self.target_starts[target]) - 1
        path = random_path(len(word_ends), word_of_token[-1] + 1, self.max_wait, rng)
        visible[:-1] = word_ends[path[word_of_token] - 1]
        if self.network.causal:
            return example
        # A bidirectional encoder would leak unread words, so cut the pair at a point on the path.
        cut = rng.choice(visible)
        kept = visible <= cut
        return Example(source[:cut], labels[kept], np.full(kept.sum(), cut))
