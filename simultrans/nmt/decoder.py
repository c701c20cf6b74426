"""What a back end computes: next-token scores for a batch of token prefixes. It knows no words."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simultrans.models.base import on_device
from simultrans.models.ending import Ending
from simultrans.nmt.codec import Codec, SourceTokens


class Query(NamedTuple):
    source: SourceTokens
    target: tuple[int, ...]  # The codec's start tokens, then the translation so far.
    # Only for a decoder that follows the path: the source tokens that each written token saw.
    path: tuple[int, ...] = ()
    positions: int = 1  # Scores are wanted after each of this many last tokens.


class Prediction(NamedTuple):
    """A row for each of the N positions wanted, query by query."""

    logits: Tensor  # [N, vocabulary]
    # The rest are given when the step is to be described.
    output: Tensor | None = None  # [N, dim], the decoder's
    context: Tensor | None = None  # [N, dim], the state of the last source word
    attention: Tensor | None = None  # [N, layers, S], averaged over heads. A model may have none.


class Decoder(ABC):
    """It may keep state for any prefix, and must give the same scores whatever it has kept."""

    device: torch.device
    vocabulary_size: int
    embeddings: Tensor  # [vocabulary, embedding_dim], of the target
    bytes_per_token: int  # Of stored state, by which batches are sized.
    cached_tokens: int  # Of sources, with their translations, that its cache can hold.
    # Earlier target positions keep the source that they saw, so a read invalidates nothing.
    follows_path = False
    # Or a read makes the whole target be decoded again, and a guess at its next tokens comes cheap.
    redecodes = True
    ending: Ending | None = None  # A source may then hold its tokens, which are negative.

    @abstractmethod
    def predict(
        self, queries: Sequence[Query], describe: bool
    ) -> list[tuple[list[int], Prediction]]:
        """One or more passes of the model: which queries each took, and its result."""

    def history(self, query: Query) -> tuple[int, ...]:
        """The tokens that a rule against repetition looks back on."""
        return query.target


def processed(codec: Codec, decoder: Decoder, queries: Iterable[Query], logits: Tensor) -> Tensor:
    """Logits [N, vocabulary] in float32, under the model's own rules for decoding."""
    logits = logits.float()
    for row, query in enumerate(queries if codec.processors else ()):
        ids = on_device(np.array([[t for t in decoder.history(query) if t >= 0]]), decoder.device)
        for processor in codec.processors:
            logits[row] = processor(ids, logits[row, None])[0]
    return logits
