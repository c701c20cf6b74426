"""Stand-ins for torch layers whose stock CPU kernels dominate the profile."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from simultrans.models.int8 import Int8Weight

Layers = Any  # An nn.ModuleList, whose members a type checker cannot see.


def _pack(weight: Tensor) -> Tensor | None:
    """A weight laid out for oneDNN, twice as fast as MKL on AMD CPUs. None without oneDNN."""
    usable = torch.backends.mkldnn.is_available() and weight.is_cpu
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if usable and x86 and weight.dtype == torch.float32:
        return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 64)
    return None


class Kernel:
    """A frozen linear map, [N, inputs] to [N, outputs], in the quickest form that there is."""

    def __init__(self, weight: Tensor, bias: Tensor | None, int8: bool = False) -> None:
        self.bias = None if bias is None else bias.detach()
        self.int8 = Int8Weight(weight) if int8 else None
        self._packed = None if int8 else _pack(weight)
        self._weight = weight.detach() if self.int8 is None and self._packed is None else None

    def __call__(self, x: Tensor) -> Tensor:
        if self.int8 is not None:
            return self.int8(x, self.bias)
        if self._weight is not None:
            return functional.linear(x, self._weight, self.bias)
        # oneDNN compiles a kernel for each number of rows, so that number is rounded up a little.
        rows = x.shape[0]
        if spare := -rows % max(1, 1 << rows.bit_length() >> 4):
            x = torch.cat([x, x[:spare]])
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")[:rows]

    def added_to(self, residual: Tensor, x: Tensor) -> Tensor:
        if self.int8 is None or self.bias is not None:
            return self(x).add_(residual)
        return torch.addcmul(residual, *self.int8.unscaled(x))


class Linear(nn.Linear):
    kernel: Kernel | None = None

    def freeze(self, int8: bool) -> None:
        self.kernel = Kernel(self.weight, self.bias, int8)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) if self.kernel is None else self.kernel(input)


class Head(Linear):
    """The output layer, which plain rounding to eight bits spoils more than all others together.

    A few inputs are huge, and meet weights that hardly differ between tokens. So the mean row is
    applied apart, in floats, and each input is scaled by how much its weights do differ.
    """

    _int8: tuple[Int8Weight, Tensor, Tensor] | None = None

    def freeze(self, int8: bool) -> None:
        self._int8 = None
        if not int8:
            return super().freeze(int8)
        mean = self.weight.detach().mean(dim=0)
        rest = self.weight.detach() - mean
        spread = torch.linalg.vector_norm(rest, dim=0).clamp_min_(1e-12)
        self._int8 = Int8Weight(rest.div_(spread)), spread, mean

    def forward(self, input: Tensor) -> Tensor:
        if self._int8 is None:
            return super().forward(input)
        weight, spread, mean = self._int8
        logits, scale = weight.unscaled(input * spread)
        shared = (input * mean).sum(dim=1, keepdim=True)
        torch.addcmul(shared, logits, scale, out=logits)
        return logits if self.bias is None else logits.add_(self.bias)


class RMSNorm(nn.RMSNorm):
    """Frozen on a CPU, it passes over its input three times where torch's does six."""

    _frozen: tuple[Tensor, Tensor] | None = None
    _int8 = False

    def freeze(self, int8: bool) -> None:
        size = len(self.weight)
        if self.weight.is_cpu and self.weight.dtype == torch.float32 and self.eps:
            self._frozen = self.weight.detach() * size**0.5, torch.tensor(self.eps * size).sqrt()
            self._int8 = int8

    def forward(self, x: Tensor) -> Tensor:
        if self._frozen is None:
            return super().forward(x)
        weight, floor = self._frozen
        norm = torch.linalg.vector_norm(x, 2, -1, True)
        # The last bit of a `hypot` depends on the row's place in its batch.
        return (x * weight).div_(norm.clamp_min_(floor) if self._int8 else norm.hypot_(floor))


def outside_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """For a GRU. Under any autocast cuDNN runs one in float16, whose gradients would underflow."""
    return torch.autocast("cuda", enabled=False) if device.type == "cuda" else nullcontext()


class GRU(nn.GRU):
    """One layer, batch first."""

    _kernels: tuple[Kernel, Kernel] | None = None

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def freeze(self, int8: bool) -> None:
        weights = dict(self.named_parameters())
        if weights["weight_ih_l0"].is_cpu:
            from_input, from_hidden = (
                Kernel(weights[f"weight_{side}_l0"], weights[f"bias_{side}_l0"], int8)
                for side in ("ih", "hh")
            )
            self._kernels = from_input, from_hidden

    def continue_from(self, x: Tensor, hidden: Tensor | None, lengths: np.ndarray) -> Tensor:
        """x: [B, T, inputs].  hidden: [B, size], or None to start afresh.  Returns [B, T, size],
        which past each row's length holds nothing of use."""
        if self._kernels is None:
            with outside_autocast(x.device):
                first = None if hidden is None else hidden[None].to(self.dtype).contiguous()
                return self(x.to(self.dtype), first)[0]
        from_input, from_hidden = self._kernels
        if hidden is None:
            hidden = x.new_zeros(len(x), self.hidden_size)
        if x.shape[1] == 1:
            return _cell(from_input(x[:, 0]), from_hidden(hidden), hidden)[:, None]
        # One more word and the rest of a sentence share a batch, which is then mostly padding.
        real = pack_padded_sequence(x, lengths.tolist(), batch_first=True, enforce_sorted=False)
        hidden = hidden[real.sorted_indices]
        states = []
        for fed in from_input(real.data).split(real.batch_sizes.tolist()):
            hidden = hidden[: len(fed)]
            hidden = _cell(fed, from_hidden(hidden), hidden)
            states.append(hidden)
        return pad_packed_sequence(real._replace(data=torch.cat(states)), batch_first=True)[0]


def _cell(fed: Tensor, kept: Tensor, hidden: Tensor) -> Tensor:
    """A GRU's new state, from its three gates' shares [B, 3 * size] of the input and the state."""
    size = hidden.shape[1]
    gates = (fed[:, : 2 * size] + kept[:, : 2 * size]).sigmoid_()
    new = torch.addcmul(fed[:, 2 * size :], gates[:, :size], kept[:, 2 * size :])
    # tanh(x) = 2 sigmoid(2x) - 1, and torch's own tanh takes several times as long on a CPU.
    return new.mul_(2).sigmoid_().mul_(2).sub_(1).lerp_(hidden, gates[:, size:])


class Dropout(nn.Dropout):
    """Dropout that draws eight mask bytes per random number, with `p` rounded to 1/256."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0 or input.device.type != "cpu":
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        dropped = min(round(self.p * 256), 255)
        keep = words.view(torch.uint8)[: input.numel()].view(input.shape) >= dropped
        return input * keep.view(torch.uint8).to(input.dtype).mul_(256 / (256 - dropped))


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    """Unlike `eval`, this leaves cuDNN's GRUs able to give gradients."""
    active = [m for m in model.modules() if isinstance(m, nn.Dropout) and m.training]
    for module in active:
        module.eval()
    try:
        yield
    finally:
        for module in active:
            module.train()


@runtime_checkable
class Freezes(Protocol):
    def freeze(self, int8: bool) -> None: ...


def freeze(model: nn.Module, int8: bool = False) -> None:
    """Prepare a model for inference alone. If its weights change, freeze it again."""
    model.eval().requires_grad_(False)
    freeze_layers(model, int8)


def freeze_layers(module: nn.Module, int8: bool) -> None:
    """A module with a `freeze` of its own sees to its parts."""
    if isinstance(module, Freezes):
        module.freeze(int8)
    else:
        for child in module.children():
            freeze_layers(child, int8)
