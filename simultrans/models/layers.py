"""Stand-ins for torch layers whose stock CPU kernels dominate the profile."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from simultrans.models.int8 import Int8Weight

Layers = Any  # An nn.ModuleList, whose members a type checker cannot see.


def _pack(weight: Tensor) -> Tensor | None:
    """A weight laid out for oneDNN, twice as fast as MKL on AMD CPUs. None without oneDNN."""
    usable = torch.backends.mkldnn.is_available() and weight.is_cpu
    if usable and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 64)
    return None


def _packed_linear(x: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    # oneDNN compiles a kernel for each number of rows, so that number is rounded up a little.
    rows = len(x)
    if spare := -rows % max(1, 1 << rows.bit_length() >> 4):
        x = torch.cat([x, x[:spare]])
    return torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")[:rows]


class Linear(nn.Linear):
    _packed: Tensor | None = None
    _int8: Int8Weight | None = None

    def freeze(self, int8: bool = False) -> None:
        if int8:
            self._int8 = Int8Weight(self.weight)
        else:
            self._packed = _pack(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        if self._int8 is not None:
            return self._int8(input, self.bias)
        if self._packed is None:
            return super().forward(input)
        return _packed_linear(input, self._packed, self.bias)


class GRU(nn.GRU):
    """One layer, batch first."""

    _packed: tuple[Tensor | None, Tensor | None] = (None, None)

    def freeze(self) -> None:
        weights = dict(self.named_parameters())
        self._packed = _pack(weights["weight_ih_l0"]), _pack(weights["weight_hh_l0"])
        self._biases = weights["bias_ih_l0"].detach(), weights["bias_hh_l0"].detach()

    def continue_from(self, x: Tensor, hidden: Tensor | None, lengths: Tensor) -> Tensor:
        """x: [B, T, inputs].  hidden: [B, size], or None to start afresh.  Returns [B, T, size],
        which past each row's length holds nothing of use."""
        from_input, from_hidden = self._packed
        if from_input is None or from_hidden is None:
            return self(x, None if hidden is None else hidden[None].contiguous())[0]
        if hidden is None:
            hidden = x.new_zeros(len(x), self.hidden_size)
        if x.shape[1] == 1:
            fed = _packed_linear(x[:, 0], from_input, self._biases[0])
            return self._cell(fed, hidden, from_hidden)[:, None]
        # One more word and the rest of a sentence share a batch, which is then mostly padding.
        real = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        hidden, states = hidden[real.sorted_indices], []
        all_fed = _packed_linear(real.data, from_input, self._biases[0])
        for fed in all_fed.split(real.batch_sizes.tolist()):
            hidden = self._cell(fed, hidden[: len(fed)], from_hidden)
            states.append(hidden)
        return pad_packed_sequence(real._replace(data=torch.cat(states)), batch_first=True)[0]

    def _cell(self, fed: Tensor, hidden: Tensor, from_hidden: Tensor) -> Tensor:
        fed = fed.unflatten(1, (3, -1))
        kept = _packed_linear(hidden, from_hidden, self._biases[1]).unflatten(1, (3, -1))
        reset, update = (fed[:, :2] + kept[:, :2]).sigmoid_().unbind(1)
        return torch.addcmul(fed[:, 2], reset, kept[:, 2]).tanh_().lerp_(hidden, update)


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


def freeze(model: nn.Module, int8: bool = False) -> None:
    """Prepare a model for inference alone. If its weights change, freeze it again."""
    model.eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, Linear):
            module.freeze(int8)
        elif isinstance(module, GRU):
            module.freeze()
