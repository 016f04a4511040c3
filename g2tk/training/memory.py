"""Control when glibc returns freed heap memory to the system. Elsewhere these functions do nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def retain_freed_memory() -> None:
    """Keep freed memory in the heap, because every update allocates the same amount again."""
    if _GLIBC:
        for option, size in ((_M_TRIM_THRESHOLD, 1 << 30), (_M_TOP_PAD, 1 << 26), (_M_MMAP_THRESHOLD, 1 << 25)):
            _GLIBC.mallopt(option, size)


def trim_heap() -> None:
    """Return freed memory to the system. Training, validation and saving cannot reuse each other's."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
