"""Linear layers in eight bits on an x86 CPU, through torch's FBGEMM kernels."""

import warnings
from functools import cache

import torch
from torch import Tensor

from simultrans.errors import UserError


@cache
def _levels() -> int:
    """Steps either side of zero. Without VNNI, sums overflow unless inputs have seven bits."""
    if "fbgemm" not in torch.backends.quantized.supported_engines:
        raise UserError("int8 needs an x86 CPU, and a torch built with FBGEMM. Leave it out.")
    return 127 if getattr(torch.cpu, "_is_vnni_supported", bool)() else 63


class Int8Weight:
    """Each row of the weight, and each row of an input, has a scale of its own. So one token's
    outliers cannot coarsen another's values, and a result does not depend on its batch."""

    def __init__(self, weight: Tensor) -> None:
        self._levels = _levels()
        scales = weight.detach().abs().amax(dim=1).clamp(min=1e-12).double() / 127
        zeros = torch.zeros(len(scales), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # That quantised tensors are deprecated.
            rounded = torch.quantize_per_channel(weight.detach(), scales, zeros, 0, torch.qint8)
            self._packed = torch.ops.quantized.linear_prepack(rounded, None)
        self._kernel = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def __call__(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """[N, inputs] to [N, outputs]."""
        largest = x.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12)
        output = self._kernel(x / largest, 1 / self._levels, self._levels + 1, self._packed)
        return output.mul_(largest) if bias is None else torch.addcmul(bias, output, largest)
