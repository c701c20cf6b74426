"""Choosing a device and a precision."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from simultrans.errors import UserError

Precision = Literal["auto", "float32", "bfloat16"]  # Of training.

_CPU_BATCH_BYTES = 96 << 20  # A larger batch only falls out of the processor's caches.
_GPU_BATCH_SHARE = 8  # A batch's state is copied a few times on its way through the layers.
_WIDEST_ON_ONE_THREAD = 512
_LOAD_SECONDS = 0.5
_FREE_SHARE = 0.65  # A core counts as free if it was for this share of those seconds.
_ANY_SHAPE = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def named_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, RuntimeError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0][:120]
        raise UserError(f"Cannot use the device '{name}' ({reason}). Try cpu or cuda.") from None


def batch_bytes(device: torch.device) -> int:
    """The most network state, or scores, that one pass of a decoder should hold."""
    if device.type != "cuda":
        return _CPU_BATCH_BYTES
    free, _ = torch.cuda.mem_get_info(device)
    return free // _GPU_BATCH_SHARE


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def mixed_precision(device: torch.device, precision: Precision) -> torch.autocast:
    enabled = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled)


def attention_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """All but cuDNN's, which torch prefers in half precision on recent GPUs. That one builds a plan
    for each new shape, and nearly every step here has a new shape."""
    return sdpa_kernel(_ANY_SHAPE) if device.type == "cuda" else nullcontext()


def use_threads(count: int) -> None:
    """For this thread's operations, and at least one. A new thread starts with the count that
    another set last."""
    if torch.get_num_threads() != max(count, 1):
        torch.set_num_threads(max(count, 1))


class FreeCores:
    """How many cores other programs leave to this one. Threads wait for each other at every
    operation, so one that must share its core makes them all slower than one thread alone."""

    def __init__(self, most: int) -> None:
        self._most = self._count = most
        self._since = self._clocks()

    @staticmethod
    def _clocks() -> tuple[float, float]:
        """The time, and the CPU time that other programs did not take."""
        now = time.monotonic()
        machine = psutil.cpu_times()
        others = machine.user + machine.system - time.process_time()
        return now, now * (os.cpu_count() or 1) - others

    def __call__(self) -> int:
        now = self._clocks()
        seconds, free = (after - before for after, before in zip(now, self._since, strict=True))
        if seconds >= _LOAD_SECONDS:
            self._since = now
            self._count = min(max(int(free / seconds + 1 - _FREE_SHARE), 1), self._most)
        return self._count


@contextmanager
def live_threads(dim: int) -> Iterator[None]:
    """A narrow model's live step is thousands of tiny operations, and waking a second thread for
    each takes longer than doing it. So the caller works alone, unless the user has chosen."""
    threads = torch.get_num_threads()
    if dim <= _WIDEST_ON_ONE_THREAD and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
