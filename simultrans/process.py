"""Memory and thread settings for our own processes. Commands and actors apply them."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_OMP_PAUSE_SOFT = 1
_GLIBC = platform.libc_ver()[0] == "glibc"


def tune_memory() -> None:
    """Call before importing torch. Child processes inherit the environment variables."""
    # Sentences give every batch new shapes, and the default cache of kernels fragments the heap.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "384")
    # OpenMP's threads spin while they wait for each other. When another program has one of their
    # cores, every small operation then lasts a whole time slice. So they spin briefly, and sleep.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")
    # The caches hold many small objects and no cycles, so frequent full collections only cost time.
    gc.set_threshold(50_000, 20, 20)
    if _GLIBC:
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        # By default each large tensor goes back to the kernel, only to be faulted in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 29)


def release_threads() -> None:
    """End the calling thread's OpenMP helpers, once others are to do the computing. While GNU's
    runtime has more threads than cores, idle ones too, each sleeps after every operation."""
    if _GLIBC and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        pause(_OMP_PAUSE_SOFT)
