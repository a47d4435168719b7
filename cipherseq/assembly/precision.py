"""The precision that a run trains in on this machine."""

from typing import Any

import torch
from lightning.pytorch.plugins import MixedPrecision

from cipherseq.config.schema import TrainerSettings

NO_BF16 = "This GPU has no bf16 of its own, so the run uses fp16 with loss scaling (trainer.precision=16-mixed)."


def uses_cuda(trainer: TrainerSettings) -> bool:
    return trainer.accelerator in ("cuda", "gpu", "auto") and torch.cuda.is_available()


def precision_here(trainer: TrainerSettings) -> str:
    """Cards before Ampere, such as the T4, only emulate bf16, which is slower than fp32."""
    if trainer.precision == "bf16-mixed" and uses_cuda(trainer) and not torch.cuda.is_bf16_supported(False):
        return "16-mixed"
    return str(trainer.precision)


def precision_plugins(trainer: TrainerSettings) -> list[Any]:
    """Lightning scales the loss only on a GPU. On a CPU it would put bf16 in the place of fp16."""
    on_cpu = trainer.accelerator == "cpu" or not (uses_cuda(trainer) or torch.backends.mps.is_available())
    if trainer.precision == "16-mixed" and on_cpu:
        return [MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))]
    return []
