"""Gradients through a frozen translator, with the kernels that inference has on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn

from simultrans.models.layers import Head, Kernel


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Kernel, transposed: Kernel) -> Tensor:
        context.transposed = transposed
        return kernel(x.flatten(0, -2)).view(*x.shape[:-1], -1).clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (gradient,) = gradients
        found = context.transposed(gradient.flatten(0, -2).contiguous())
        return found.view(*gradient.shape[:-1], -1), None, None


def speed_up(network: nn.Module, int8: bool) -> None:
    """In place. The output layer stays in floats, as its gradients are mostly tiny."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            rounded = int8 and not isinstance(layer, Head)
            kernel = Kernel(layer.weight, layer.bias, rounded)
            transposed = Kernel(layer.weight.T.contiguous(), None, rounded)
            layer.forward = lambda input, a=kernel, b=transposed: _Product.apply(input, a, b)  # type: ignore[method-assign,misc]
