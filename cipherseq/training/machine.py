"""What the machine is, and the settings that hold for a whole process."""

import io
import logging
import os
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch
from torch import nn

from cipherseq.errors import require
from cipherseq.kernels.linear import processor_name
from cipherseq.kernels.tf32 import without_tf32
from cipherseq.kernels.threads import THREADS
from cipherseq.process import tune_memory
from cipherseq.runs.folder import Hardware

# Advice from Lightning that does not apply: batches come from memory, and resume by their number.
IRRELEVANT = (
    r".*LeafSpec.*",
    r".*does not support code generation for complex operators.*",
    r".*GPU available but not used.*",
    r".*resuming from a checkpoint that ended before the epoch ended.*",
    r".*There is a wandb run already in progress.*",
    r".*`srun` command is available.*",
    r".*`broadcast_buffers` is deprecated.*",  # its successor is not in every torch that we support
    r".*Using `DistributedSampler` with the dataloaders.*",
)


def tune_process() -> None:
    """Speed-ups that cannot be undone, so only a process of our own gets them."""
    # A converged model is full of denormals, which are slow on a CPU. Threads inherit this as they start.
    torch.set_flush_denormal(True)
    tune_memory()


def restore_environment(earlier: dict[str, str]) -> None:
    for name in os.environ.keys() - earlier.keys():
        del os.environ[name]
    os.environ.update(earlier)


@contextmanager
def training_settings(threads: int | None) -> Iterator[None]:
    """Whatever a run sets, here or through Lightning, is put back at its end."""
    with ExitStack() as undo:
        undo.callback(restore_environment, dict(os.environ))
        undo.enter_context(torch.random.fork_rng(devices=[]))
        undo.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
        undo.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every shape, and ours keep changing
        undo.enter_context(without_tf32())
        undo.enter_context(THREADS.held(threads))
        THREADS.fit()
        for logger in map(logging.getLogger, ("lightning", "lightning.pytorch", "lightning.fabric")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        if isinstance(sys.stdout, io.TextIOWrapper):  # a sample may hold a letter that the terminal lacks
            undo.callback(sys.stdout.reconfigure, errors=sys.stdout.errors)
            sys.stdout.reconfigure(errors="backslashreplace")
        undo.enter_context(warnings.catch_warnings())
        for message in IRRELEVANT:
            warnings.filterwarnings("ignore", message)
        if threading.current_thread() is threading.main_thread() and (handler := signal.getsignal(signal.SIGINT)):
            undo.callback(signal.signal, signal.SIGINT, handler)
        try:
            yield
        except SystemExit as stop:  # what Lightning makes of Ctrl-C, which would end a notebook's kernel
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise stop.__context__ from None
            raise


def notices_on_idle_gpu() -> Iterator[str]:
    """For a run on the CPU."""
    if torch.cuda.is_available():
        yield "This run uses the CPU, and this machine has a GPU. To use it, add trainer=gpu."
    elif torch.backends.mps.is_available():
        yield "This run uses the CPU, and this Mac has a GPU. To try it, add trainer.accelerator=mps."
    elif not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        yield (
            "This machine has NVIDIA's driver, but this PyTorch is built for the CPU alone. To use a GPU, run "
            "`python tools/install.py --torch cuda`, and then add trainer=gpu."
        )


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
