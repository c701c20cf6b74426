"""Label-smoothed cross-entropy, without torch's five float32 copies of the logits."""

from typing import Any

import torch
from torch import Tensor

_VALUES_PER_CHUNK = 1 << 18  # Small enough for a CPU's cache.


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        count, vocabulary = logits.shape
        rows = max(1, _VALUES_PER_CHUNK // vocabulary) if logits.is_cpu else count
        gradient, total = torch.empty_like(logits), torch.zeros((), device=logits.device)
        chunks = (x.split(rows) for x in (logits, labels[:, None], gradient))
        for chunk, label, out in zip(*chunks, strict=True):
            chances = chunk.softmax(dim=1)
            log_sum = chunk.amax(dim=1).float() - chances.amax(dim=1).float().log()
            wanted = (1 - smoothing) * chunk.gather(1, label)[:, 0].float()
            total += (log_sum - wanted - smoothing * chunk.mean(dim=1).float()).sum()
            chances.scatter_(1, label, chances.gather(1, label) - (1 - smoothing))
            torch.add(
                chances.new_tensor(-smoothing / vocabulary / count),
                chances,
                alpha=1 / count,
                out=out,
            )
        ctx.save_for_backward(gradient)
        return total / count

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (gradient,) = ctx.saved_tensors
        return gradient if upstream == 1 else gradient * upstream, None, None


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """logits: [N, vocabulary].  labels: [N].  The mean over N."""
    return _CrossEntropy.apply(logits, labels, smoothing)
