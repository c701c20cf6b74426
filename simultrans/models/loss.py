"""Label-smoothed cross-entropy, without torch's five float32 copies of the logits."""

from typing import Any

import torch
from torch import Tensor

from simultrans.models.base import Tokens

_VALUES_PER_CHUNK = 1 << 18  # Small enough for a CPU's cache.


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, smoothing: float, weights: Tensor) -> Any:
        count, vocabulary = logits.shape
        rows = max(1, _VALUES_PER_CHUNK // vocabulary) if logits.is_cpu else count
        gradient = torch.empty_like(logits)
        total = torch.zeros((), device=logits.device)
        chunks = (x.split(rows) for x in (logits, labels[:, None], weights, gradient))
        for chunk, label, weight, out in zip(*chunks, strict=True):
            chances = chunk.softmax(dim=1)
            log_sum = chunk.amax(dim=1).float() - chances.amax(dim=1).float().log()
            wanted = (1 - smoothing) * chunk.gather(1, label)[:, 0].float()
            total += ((log_sum - wanted - smoothing * chunk.mean(dim=1).float()) * weight).sum()
            chances.scatter_(1, label, chances.gather(1, label) - (1 - smoothing))
            scale = weight.to(chances.dtype)[:, None]
            torch.addcmul(scale * (-smoothing / vocabulary), chances, scale, out=out)
        ctx.save_for_backward(gradient)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        (gradient,) = ctx.saved_tensors
        return gradient if upstream == 1 else gradient * upstream, None, None, None


def cross_entropy(
    logits: Tensor, labels: Tensor, smoothing: float, weights: Tensor | None = None
) -> Tensor:
    """logits: [N, vocabulary].  labels, weights: [N].  The mean over N, or the weighted sum."""
    if weights is None:
        weights = torch.full(labels.shape, 1 / len(labels), device=labels.device)
    return _CrossEntropy.apply(logits, labels, smoothing, weights)


def sentence_log_probabilities(logits: Tensor, labels: Tensor, tokens: Tokens) -> Tensor:
    """[B], from the logits [N, vocabulary] and the labels [N] of `tokens`."""
    each = logits.float().log_softmax(dim=1).gather(1, labels[:, None])
    return tokens.pad(each).sum(dim=(1, 2))
