"""Teacher forcing, for our own networks and for any of transformers'."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simultrans.models.base import Seq2Seq, Tail, Tokens

Ids = Sequence[int] | np.ndarray

_LOGITS_PER_PASS = 1 << 24


def forced_logits(
    network: Any,
    start: Sequence[int],
    sources: Sequence[Ids],
    labels: Sequence[Ids],
    visible: Tensor | None = None,
    counts: Sequence[int] = (),
) -> Tensor:
    """[N, vocabulary], for each label, or each one's last `counts`. `start` is what the decoder is
    given first. Only our own networks take `visible` [B, T], the source tokens each label sees."""
    tokens = partial(Tokens.of, device=network.device)
    counts = counts or list(map(len, labels))
    if not (isinstance(network, Seq2Seq) or network.config.is_encoder_decoder):
        # Padding is on the right, where no label looks.
        given = tokens([[*a, *b[:-1]] for a, b in zip(sources, labels, strict=True)])
        return _of_tail(network, given, counts, input_ids=given.ids)
    source = tokens(sources)
    given = tokens([[*start, *ids[:-1]] for ids in labels])
    if isinstance(network, Seq2Seq):
        visible = source.lengths[:, None].expand_as(given.ids) if visible is None else visible
        return Tail(given, counts).of_packed(network(source, given, visible))
    mask = (source.positions < source.lengths[:, None]).long()
    inputs = {"input_ids": source.ids, "attention_mask": mask, "decoder_input_ids": given.ids}
    return _of_tail(network, given, counts, **inputs)


def _of_tail(network: Any, given: Tokens, counts: Sequence[int], **inputs: Tensor) -> Tensor:
    """Only the positions that have a label reach the output layer."""
    tail = Tail(given, counts)
    head = network.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, x: tail.of_packed(given.pack(x[0]))[None]):
        return network(**inputs, use_cache=False).logits[0]


@torch.no_grad()
def log_probabilities(
    network: Any,
    start: Sequence[int],
    sources: Sequence[Ids],
    labels: Sequence[Ids],
    vocabulary: int,
) -> np.ndarray:
    """Of each sequence of labels, given its source."""
    sizes = np.array(list(map(len, labels)))
    totals = np.zeros(len(labels), np.float32)
    order = sizes.argsort(kind="stable")
    passes = sizes[order].cumsum() * vocabulary // _LOGITS_PER_PASS
    for rows in np.split(order, np.flatnonzero(np.diff(passes)) + 1):
        wanted = [labels[row] for row in rows]
        logits = forced_logits(network, start, [sources[row] for row in rows], wanted).float()
        flat = torch.from_numpy(np.concatenate(wanted)).to(logits.device)
        each = logits.log_softmax(dim=1).gather(1, flat[:, None])[:, 0].cpu().numpy()
        totals[rows] = np.add.reduceat(each, sizes[rows].cumsum() - sizes[rows])
    return totals
