"""What the machine is, and whether a model fits it."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from torch import nn

from cipherseq.errors import require
from cipherseq.store.schema import Hardware


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def hardware(device: torch.device, ranks: int = 1, precision: str | None = None) -> Hardware:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else processor_name()
    return Hardware(
        device=name, threads=torch.get_num_threads(), cores=psutil.cpu_count(), ranks=ranks, precision=precision
    )


@contextmanager
def within_memory() -> Iterator[None]:
    """Stops the building of a model once its weights and their gradients could not fit this machine."""
    memory, sizes = psutil.virtual_memory().total, {}

    def count(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        if parameter is not None and not nn.parameter.is_lazy(parameter):
            sizes[id(parameter)] = 2 * parameter.nbytes
        require(
            sum(sizes.values()) <= memory,
            f"The model and its gradients need more than this machine's {memory / 1e9:.0f} GB of memory. "
            "Lower model.width, model.feedforward or the number of layers.",
        )

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield
