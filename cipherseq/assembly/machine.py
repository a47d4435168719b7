"""Process-wide settings for training, and a description of the hardware."""

import ctypes
import platform
from pathlib import Path

import psutil
import torch

from cipherseq.records import Record

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_torch(threads: int | None) -> None:
    torch.set_flush_denormal(True)  # a converged model is full of denormals, which are slow on a CPU
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every shape, and ours keep changing
    if threads:
        torch.set_num_threads(threads)
    if platform.libc_ver()[0] == "glibc":
        # By default every step hands its activations back to the kernel, and the next faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def hardware(device: torch.device, ranks: int = 1) -> Record:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else processor_name()
    return {"device": name, "threads": torch.get_num_threads(), "cores": psutil.cpu_count(), "ranks": ranks}
