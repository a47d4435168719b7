"""What a training step costs: its arithmetic, its time and its memory."""

import math
import time
from contextlib import ExitStack
from statistics import fmean
from typing import Any, cast

import numpy as np
import psutil
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from cipherseq.data.samplers import Sampler
from cipherseq.protocol import pad_rows
from cipherseq.training.datamodule import Batch
from cipherseq.training.module import Seq2SeqModule, evaluating
from cipherseq.training.objectives import Inputs

TIMED_STEPS = 10  # are timed together, since some systems count processor time in hundredths of a second
COUNTED_BATCHES = 4  # or one for every hundred steps of a shorter run
MOST_SCORES = 2**25  # of one head: written-out attention on longer lines may not fit in memory
PASSES = 3  # the backward pass has two matrix products for each one of the forward pass


def batch_arithmetic(module: Seq2SeqModule, sampler: Sampler) -> float | None:
    """The operations in a batch's matrix products, padding included. Under the counter, the written-out forms run."""
    counts, weights = [], {name: weight.detach() for name, weight in module.model.named_parameters()}

    def logits(source: Tensor, target_in: Tensor) -> Tensor:
        return torch.func.functional_call(module.model, weights, (source, target_in))

    for number in range(min(COUNTED_BATCHES, math.ceil(module.trainer.max_steps / 100))):
        sources, targets, _ = zip(*sampler.draw(number), strict=True)
        source, target = (pad_rows(list(side), module.device) for side in (sources, targets))
        if len(source) * max(source.shape[1], target.shape[1]) ** 2 > MOST_SCORES:
            return None
        batch = Inputs(source, target[:, :-1], target[:, 1:], 0.0)
        with evaluating(module.model), FlopCounterMode(display=False) as counter:
            module.optimisation.objective(logits, batch)  # it may run the model more than once
        counts.append(PASSES * counter.get_total_flops())
    return fmean(counts)


class Cost(Callback):
    """On a CPU, a step's time is the processor's, which stands still while other programs have the core.

    Both measures of memory are sampled. Peak memory is what torch allocated on a GPU, or else the size of the
    process, which is mostly libraries. Tensor memory is the weights, their gradients, the optimiser's state and all
    that is kept for the backward pass.
    """

    def __init__(self, sampler: Sampler, sample_every: int = 10) -> None:
        self.sampler, self.sample_every = sampler, sample_every
        self.state: dict[str, Any] = dict.fromkeys(("seconds", "tokens", "characters", "peak_bytes", "tensor_bytes"), 0)
        self.state["spans"] = []  # for every few steps: their batches, their seconds, and those of the processor
        self.process = psutil.Process()
        self.clocks: tuple[float, float] | None = None
        self.watching = ExitStack()
        self.kept: dict[int, int] = {}  # bytes by address, so that views of one tensor count once

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state |= state_dict

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if self.clocks is None:  # the stream draws its batches between two steps, so that time counts too
            self.clocks = time.perf_counter(), time.thread_time()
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
        now, spans = (time.perf_counter(), time.thread_time()), self.state["spans"]
        passed, worked = (end - start for start, end in zip(self.clocks or now, now, strict=True))
        if not spans or spans[-1][0] == TIMED_STEPS * trainer.accumulate_grad_batches:
            spans.append([0, 0.0, 0.0])
        spans[-1] = [total + more for total, more in zip(spans[-1], (1, passed, worked), strict=True)]
        self.state["seconds"] += passed
        self.state["tokens"] += batch.tokens * trainer.world_size
        self.state["characters"] += batch.characters * trainer.world_size
        self.clocks = now

    def pause(self, device: torch.device) -> None:
        """What happens before the next step is no part of its cost."""
        if self.clocks:
            if device.type == "cuda":  # the steps have only queued their work, and what is left of it is theirs
                torch.cuda.synchronize(device)
                queued = time.perf_counter() - self.clocks[0]
                self.state["seconds"] += queued
                self.state["spans"][-1][1] += queued
            self._sample_memory(device)
        self.clocks = None

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.pause(pl_module.device)
        cast(Seq2SeqModule, pl_module).record({"train_seconds": self.state["seconds"]})

    def _sample_memory(self, device: torch.device) -> None:
        used = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else self.process.memory_info().rss
        self.state["peak_bytes"] = max(self.state["peak_bytes"], used)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, steps, parts = cast(Seq2SeqModule, pl_module), trainer.global_step, trainer.accumulate_grad_batches
        seconds, cost = self.state["seconds"], module.results["cost"]
        module.results |= {"train_seconds": seconds, "steps": steps}
        if operations := batch_arithmetic(module, self.sampler):  # only now, since a router learns how much to run
            cost["step_gflop"] = operations * parts * trainer.world_size / 1e9
        if self.state["spans"]:
            batches, passed, worked = np.array(self.state["spans"]).T
            alone = trainer.strategy.root_device.type == "cpu" and trainer.world_size == 1 and worked.all()
            times = np.quantile((worked if alone else passed) / batches * parts, (0.1, 0.5, 0.9)).tolist()
            cost |= dict(zip(("step_seconds_low", "step_seconds", "step_seconds_high"), times, strict=True))
            cost |= {"waiting_share": max(0.0, float(1 - worked.sum() / passed.sum()))} if alone else {}
            seconds = cost["step_seconds"] * steps
        cost |= {
            "seconds_per_epoch": seconds / steps * module.optimisation.steps_per_epoch,
            "tokens_per_second": self.state["tokens"] / seconds,
            "characters_per_second": self.state["characters"] / seconds,
            "peak_memory_mb": self.state["peak_bytes"] / 1e6,
        } | ({"tensor_memory_mb": self.state["tensor_bytes"] / 1e6} if self.state["tensor_bytes"] else {})
