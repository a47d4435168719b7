"""How far a run has come, and how long it will take."""

import math
import time
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from cipherseq.terminal import say, terminal
from cipherseq.training.module import Seq2SeqModule

TIMED_STEPS = 10
SLOW_SECONDS = 30 * 60
LINES, MOST_SECONDS_APART = 10, 60


class TrainingProgress(Callback):
    """A bar on a terminal, and plain lines in a notebook or a log."""

    def __init__(self, recipe_steps: int, shown: bool) -> None:
        self.recipe_steps = recipe_steps  # of the whole recipe, even if trainer.max_steps stops it sooner
        columns = (
            "{task.description}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
        )
        in_a_bar, self.in_lines = shown and terminal().is_terminal, shown and not terminal().is_terminal
        self.bar = Progress(*columns, console=terminal(), refresh_per_second=2, disable=not in_a_bar)
        self.durations: list[float] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task = self.bar.add_task("Training", total=trainer.max_steps, completed=trainer.global_step)
        self.bar.start()
        self.said_step, self.said_at = trainer.global_step, time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self.started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = cast(Seq2SeqModule, pl_module).latest_loss
        described = "Training" if math.isnan(loss) else f"Training, loss {loss:.4f}"
        self.bar.update(self.task, completed=trainer.global_step, description=described)
        if self.in_lines and self._line_is_due(trainer.global_step, trainer.max_steps):
            self.said_step, self.said_at = trainer.global_step, time.monotonic()
            say(f"{described}: step {trainer.global_step:,} of {trainer.max_steps:,}")
        if len(self.durations) < TIMED_STEPS:
            self.durations.append(time.perf_counter() - self.started)
            if len(self.durations) == TIMED_STEPS or trainer.global_step == trainer.max_steps:
                self._estimate(trainer)

    def _line_is_due(self, step: int, steps: int) -> bool:
        has_advanced = step * LINES // steps > self.said_step * LINES // steps
        return has_advanced or time.monotonic() - self.said_at > MOST_SECONDS_APART

    def _estimate(self, trainer: Trainer) -> None:
        step = sorted(self.durations)[(len(self.durations) - 1) // 2] * trainer.accumulate_grad_batches
        if step * self.recipe_steps > SLOW_SECONDS:
            gpu_is_idle = trainer.strategy.root_device.type == "cpu" and torch.cuda.is_available()
            advice = " It is much faster with trainer=gpu." if gpu_is_idle else ""
            say(
                f"At {step:.2f} s a step, the recipe's {self.recipe_steps:,} steps would take about "
                f"{step * self.recipe_steps / 3600:.1f} hours on this machine.{advice}"
            )

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.bar.stop()
