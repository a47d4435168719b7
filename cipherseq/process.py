"""How Python and the C library handle memory. That holds for a whole process, so only one of our own is changed."""

import atexit
import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def tune_memory() -> None:
    # A third of the time that torch and Lightning take to import goes to searching their objects for garbage.
    gc.set_threshold(5_000, 10, 100)
    atexit.register(gc.freeze)  # or Python searches them all once more as it exits
    if platform.libc_ver()[0] == "glibc":
        # By default every batch hands its activations back to the kernel, and the next faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(M_MMAP_MAX, 0)
