"""A moving average of the weights (Polyak and Juditsky, 1992), which is less noisy than the weights of any one step."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor


class WeightAveraging(Callback):
    """Validation and every checkpoint get the average. Training goes on from its own weights."""

    def __init__(self, decay: float) -> None:
        self.decay = decay
        self.weights: list[Tensor] = []
        self.averages: list[Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return {"weights": [weight.detach() for weight in self.weights]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.averages = state_dict["weights"]  # and the model has loaded the averages, so the two must be swapped

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.weights = list(pl_module.parameters())
        self.averages = [held.detach().to(pl_module.device, copy=True) for held in self.averages or self.weights]
        self._swap()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            # It remembers no more than about the last tenth of the steps so far, so the random start is soon forgotten.
            share = max(1 - self.decay, 10 / (9 + trainer.global_step))
            for average, weight in zip(self.averages, self.weights, strict=True):
                average.lerp_(weight.detach(), share)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._swap()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._swap()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        average_of = dict(zip(self.weights, self.averages, strict=True))
        for name, weight in pl_module.named_parameters(remove_duplicate=False):
            checkpoint["state_dict"][name] = average_of[weight]

    @torch.no_grad()
    def _swap(self) -> None:
        for average, weight in zip(self.averages, self.weights, strict=True):
            held = weight.clone()
            weight.copy_(average)
            average.copy_(held)
