"""Stand-ins for torch layers whose stock CPU kernels dominate the profile."""

import torch
from torch import Tensor, nn


class Linear(nn.Linear):
    """A linear layer that can switch to oneDNN for inference: twice MKL's speed on AMD CPUs."""

    _packed: Tensor | None = None

    def freeze(self) -> None:
        """Call once the weights are final. Does nothing where oneDNN is not to be had."""
        usable = torch.backends.mkldnn.is_available() and self.weight.device.type == "cpu"
        if usable and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), 64)

    def forward(self, input: Tensor) -> Tensor:
        if self._packed is None:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self._packed, self.bias, "none", [], "")


class Dropout(nn.Dropout):
    """Dropout that draws eight mask bytes per random number, with `p` rounded to 1/256."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0 or input.device.type != "cpu":
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        dropped = min(round(self.p * 256), 255)
        keep = words.view(torch.uint8)[: input.numel()].view(input.shape) >= dropped
        return input * keep.view(torch.uint8).to(input.dtype).mul_(256 / (256 - dropped))


def freeze(model: nn.Module) -> None:
    """Prepare a model for inference alone."""
    model.eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, Linear):
            module.freeze()
