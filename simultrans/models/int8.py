"""Linear layers in eight bits on an x86 CPU, through torch's FBGEMM kernels.

torch has deprecated the call that packs their weights. Its kept kernels are slower without VNNI:
on one token, oneDNN's took five times as long and `_int_mm` ten.
"""

import logging
import warnings
from functools import cache

import torch
from torch import Tensor

_LEVELS = 127  # Steps either side of zero.

log = logging.getLogger("simultrans")


@cache
def has_int8() -> bool:
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    try:
        Int8Weight(torch.ones(2, 2))(torch.ones(1, 2), None)
    except (AttributeError, RuntimeError):
        log.warning("torch %s lacks the calls for int8. float32 is slower.", torch.__version__)
        return False
    return True


class Int8Weight:
    """Each row of the weight, and each row of an input, has a scale of its own. So one token's
    outliers cannot coarsen another's values, and a result does not depend on its batch."""

    def __init__(self, weight: Tensor) -> None:
        # Without VNNI, sums overflow unless one factor has seven bits. The inputs have outliers and
        # need all eight: with seven, t5-small strays three times as far from float32.
        levels = _LEVELS if getattr(torch.cpu, "_is_vnni_supported", bool)() else _LEVELS // 2
        weight = weight.detach().float()
        largest = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1))
        scales = largest.clamp(min=1e-12).double() / levels
        zeros = torch.zeros(len(scales), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # That quantised tensors are deprecated.
            rounded = torch.quantize_per_channel(weight, scales, zeros, 0, torch.qint8)
            self._packed = torch.ops.quantized.linear_prepack(rounded, None)
        kernel = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
        self._linear = getattr(kernel, "_op", kernel)

    def _kernel(self, x: Tensor, step: float, zero: int) -> Tensor:
        # Asking the packed weights for an override takes longer than a small product does.
        with torch._C.DisableTorchFunction():
            return self._linear(x, step, zero, self._packed)

    def unscaled(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[N, inputs] to [N, outputs], and the [N, 1] that it has yet to be multiplied by."""
        spare = x.abs()
        largest = spare.amax(1, True).clamp_min_(1e-12)
        return self._kernel(torch.div(x, largest, out=spare), 1 / _LEVELS, _LEVELS + 1), largest

    def after_relu(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """As `unscaled(relu(x))`, and spoils `x`. No level is needed below zero,
        so the values that pass have twice the levels."""
        largest = x.amax(1, True).clamp_min_(1e-12)
        # Rounding to levels that start at zero is itself the ReLU.
        return self._kernel(x.div_(largest), 1 / (2 * _LEVELS + 1), 0), largest

    def __call__(self, x: Tensor, bias: Tensor | None) -> Tensor:
        output, scale = self.unscaled(x)
        return output.mul_(scale) if bias is None else torch.addcmul(bias, output, scale)
