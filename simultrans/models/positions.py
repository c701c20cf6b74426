"""How a Transformer tells where a token stands."""

import math

import torch
from torch import Tensor


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    """[N] to [N, dim]: sines, then cosines, as Marian lays them out."""
    rates = 10_000 ** (-torch.arange(0, dim, 2, device=positions.device) / dim)
    angles = positions[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def relative_buckets(offset: Tensor, buckets: int, reach: int, two_sided: bool) -> Tensor:
    """T5's bucket for each key-minus-query offset: exact when near, logarithmic up to `reach`."""
    if two_sided:
        buckets //= 2
        side = torch.where(offset > 0, buckets, 0)
        distance = offset.abs()
    else:
        side = torch.zeros_like(offset)
        distance = (-offset).clamp(min=0)
    near = buckets // 2
    share = (distance.clamp(min=near) / near).log() / math.log(reach / near)
    far = (near + (share * (buckets - near)).long()).clamp(max=buckets - 1)
    return side + torch.where(distance < near, distance, far)
