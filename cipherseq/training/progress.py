"""How far a run has come, and how long it will take."""

import math
import time
from typing import Any, cast

from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from cipherseq.terminal import say, terminal
from cipherseq.training.module import Seq2SeqModule

TIMED_STEPS = 10
SLOW_SECONDS = 30 * 60


class TrainingProgress(Callback):
    def __init__(self, recipe_steps: int, show_bar: bool) -> None:
        self.recipe_steps = recipe_steps  # of the whole recipe, even if trainer.max_steps stops it sooner
        columns = (
            "{task.description}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
        )
        self.bar = Progress(*columns, console=terminal(), refresh_per_second=2, disable=not show_bar)
        self.durations: list[float] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task = self.bar.add_task("Training", total=trainer.max_steps, completed=trainer.global_step)
        self.bar.start()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self.started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = cast(Seq2SeqModule, pl_module).latest_loss
        described = "Training" if math.isnan(loss) else f"Training, loss {loss:.4f}"
        self.bar.update(self.task, completed=trainer.global_step, description=described)
        if len(self.durations) < TIMED_STEPS:
            self.durations.append(time.perf_counter() - self.started)
            if len(self.durations) == TIMED_STEPS or trainer.global_step == trainer.max_steps:
                self._estimate(trainer)

    def _estimate(self, trainer: Trainer) -> None:
        step = sorted(self.durations)[(len(self.durations) - 1) // 2] * trainer.accumulate_grad_batches
        if step * self.recipe_steps > SLOW_SECONDS:
            advice = " It is much faster with trainer=gpu." if trainer.strategy.root_device.type == "cpu" else ""
            say(
                f"At {step:.2f} s a step, the recipe's {self.recipe_steps:,} steps would take about "
                f"{step * self.recipe_steps / 3600:.1f} hours on this machine.{advice}"
            )

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.bar.stop()
