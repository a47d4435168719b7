"""What training cost. The clock stops during validation."""

import time
from contextlib import ExitStack
from typing import Any, cast

import psutil
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from cipherseq.training.datamodule import Batch
from cipherseq.training.module import Seq2SeqModule


class Cost(Callback):
    """Two measures of memory, both sampled.

    Peak memory is what torch allocated on a GPU, or else the size of the process, which is mostly libraries.
    Tensor memory is the weights, their gradients, the optimiser's state and all that is kept for the backward pass.
    """

    def __init__(self, sample_every: int = 10) -> None:
        self.sample_every = sample_every
        self.state = {"seconds": 0.0, "tokens": 0, "characters": 0, "peak_bytes": 0, "tensor_bytes": 0}
        self.process = psutil.Process()
        self.clock: float | None = None
        self.watching = ExitStack()
        self.kept: dict[int, int] = {}  # bytes by address, so that views of one tensor count once

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state |= state_dict

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if self.clock is None:
            self.clock = time.perf_counter()
            if pl_module.device.type == "cuda":
                torch.cuda.reset_peak_memory_stats(pl_module.device)
        if trainer.global_step % self.sample_every == 0:
            self.watching.enter_context(torch.autograd.graph.saved_tensors_hooks(self._keep, lambda tensor: tensor))

    def _keep(self, tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            self.kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        if trainer.global_step % self.sample_every == 0:  # all activations are alive now
            self.watching.close()
            self._sample_memory(pl_module.device)
            self._sample_tensors(trainer, pl_module)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.watching.close()

    def _sample_tensors(self, trainer: Trainer, module: LightningModule) -> None:
        states = [value for state in trainer.optimizers[0].state.values() for value in state.values()]
        for tensor in (*module.parameters(), *(value for value in states if isinstance(value, Tensor))):
            self._keep(tensor)
        gradients = sum(parameter.nbytes for parameter in module.parameters() if parameter.requires_grad)
        self.state["tensor_bytes"] = max(self.state["tensor_bytes"], sum(self.kept.values()) + gradients)
        self.kept.clear()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        now = time.perf_counter()
        self.state["seconds"] += now - (self.clock or now)
        self.state["tokens"] += batch.tokens * trainer.world_size
        self.state["characters"] += batch.characters * trainer.world_size
        self.clock = now

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._sample_memory(pl_module.device)
        self.clock = None
        cast(Seq2SeqModule, pl_module).record({"train_seconds": self.state["seconds"]})

    def _sample_memory(self, device: torch.device) -> None:
        used = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else self.process.memory_info().rss
        self.state["peak_bytes"] = max(self.state["peak_bytes"], used)

    def figures(self, epochs: float) -> dict[str, float]:
        seconds = self.state["seconds"]
        return {
            "seconds_per_epoch": seconds / epochs,
            "tokens_per_second": self.state["tokens"] / seconds,
            "characters_per_second": self.state["characters"] / seconds,
            "peak_memory_mb": self.state["peak_bytes"] / 1e6,
        } | ({"tensor_memory_mb": self.state["tensor_bytes"] / 1e6} if self.state["tensor_bytes"] else {})
