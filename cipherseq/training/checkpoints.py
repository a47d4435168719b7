"""Keeps a run safe: best and last checkpoints, early stopping, signals and non-finite losses."""

import io
import math
import signal
import threading
import time
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from cipherseq.config.schema import CheckpointSettings
from cipherseq.errors import STOP_SIGNALS, Diverged, Interrupted, require
from cipherseq.metrics.summary import METRICS
from cipherseq.runs import records
from cipherseq.runs.loading import load_checkpoint, read_checkpoint
from cipherseq.storage import write_file
from cipherseq.training.module import Seq2SeqModule


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temp folder, where a full disk can destroy the old file."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_file(Path(path), buffer.getvalue())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return load_checkpoint(Path(path))


class Checkpoints(Callback):
    def __init__(self, folder: Path, monitor: str, patience: int | None, settings: CheckpointSettings) -> None:
        self.folder, self.monitor, self.patience, self.settings = folder, monitor, patience, settings
        self.state = dict.fromkeys(("best", "best_loss", "latest", "latest_loss"), math.inf)
        self.state |= {"best_step": 0, "validated_step": 0, "stale": 0}
        self.signal_number, self.has_trained = 0, False
        self.saved_at = time.monotonic()
        self.handlers: dict[signal.Signals, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state |= state_dict
        if self.monitor == "val/loss":  # the run may have begun under a score, whose place the loss has since taken
            self.state |= {
                name: state_dict[f"{name}_loss"] for name in ("best", "latest") if f"{name}_loss" in state_dict
            }

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        require(
            not self.state["best_step"] or not trainer.is_global_zero or (self.folder / records.BEST).exists(),
            f"Cannot resume {self.folder}: {records.BEST} is missing. Restore it, or start a new run.",
        )
        self._stop_if_stale(trainer)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.has_trained = True
        if threading.current_thread() is threading.main_thread():
            self.handlers = {number: signal.signal(number, self._note_signal) for number in STOP_SIGNALS}

    def _note_signal(self, number: int, frame: object) -> None:
        """Only a note: saving waits for the end of the step, when the weights are whole."""
        if number == self.signal_number == signal.SIGINT:
            advice = f"To go on from its last checkpoint:\n{records.resume_command(self.folder)}"
            raise Interrupted(f"Stopped at once by a second SIGINT, without saving. {advice}", number)
        self.signal_number = self.signal_number or number

    def _restore_signals(self) -> None:
        while self.handlers:
            signal.signal(*self.handlers.popitem())

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restore_signals()
        self._raise_if_signalled(trainer, self.signal_number)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_signals()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        module = cast(Seq2SeqModule, pl_module)
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # this makes Lightning validate the last step, whatever the interval
        validates = (batch_idx + 1) % cast(int, trainer.val_check_batch) == 0 or trainer.should_stop
        if validates:
            module.read_back()
        due = time.monotonic() - self.saved_at >= self.settings.every_seconds
        broken, due, signal_number = self._agree(module, module.diverged_at, due, self.signal_number)
        if broken:
            raise self._diverged(trainer)
        # A step that validates is saved after it, so that resuming never skips a validation.
        if (due or signal_number) and not (validates and trainer.enable_validation):
            self._save(trainer, module, records.LAST)
            self._raise_if_signalled(trainer, signal_number)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step <= self.state["validated_step"]:
            return
        module = cast(Seq2SeqModule, pl_module)
        point = module.curves[trainer.global_step]
        value = (
            -point[self.monitor] if METRICS[self.monitor.removeprefix("val/")].higher_is_better else point[self.monitor]
        )
        if not math.isfinite(value):
            raise self._diverged(trainer)
        self.state["validated_step"] = trainer.global_step
        # A score such as BLEU can stay at 0, or at 100, while the model still learns. The loss then decides.
        standing, best = (value, point["val/loss"]), (self.state["best"], self.state["best_loss"])
        stuck_but_learning = value == self.state["latest"] and standing[1] < self.state["latest_loss"]
        self.state["stale"] = 0 if standing < best else self.state["stale"] + (not stuck_but_learning)
        self.state |= {"latest": value, "latest_loss": standing[1]}
        if standing <= best:
            self.state |= {"best": value, "best_loss": standing[1], "best_step": trainer.global_step}
            self._save(trainer, module, records.BEST)
        if self.settings.keep_last:
            self._keep(trainer, module)
        self._save(trainer, module, records.LAST)
        self._stop_if_stale(trainer)
        self._raise_if_signalled(trainer, *self._agree(module, self.signal_number))

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, step = cast(Seq2SeqModule, pl_module), int(self.state["best_step"])
        point = module.curves[step].items() if step else ()
        scores = {name.removeprefix("val/"): value for name, value in point if name[:4] == "val/"}
        module.results["validation"] = {"step": step} | scores if step else {}
        if trainer.is_global_zero:
            records.write_curves(self.folder, list(module.curves.values()))

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.state["best_step"] and not math.isfinite(cast(Seq2SeqModule, pl_module).results["test"]["loss"]):
            raise self._diverged(trainer)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Test the best weights, or the last if none were validated. Only the first rank is sure to see the folder."""
        if not self.state["best_step"] and self.has_trained:  # else it resumed after its last step, without the average
            return
        weights = None
        if trainer.is_global_zero:
            weights = read_checkpoint(self.folder / (records.BEST if self.state["best_step"] else records.LAST)).weights
        cast(Seq2SeqModule, pl_module).model.load_state_dict(cast(dict[str, Any], trainer.strategy.broadcast(weights)))

    def _keep(self, trainer: Trainer, module: Seq2SeqModule) -> None:
        self._save(trainer, module, records.KEPT.format(trainer.global_step))
        if trainer.is_global_zero:
            for path in records.kept_checkpoints(self.folder)[: -self.settings.keep_last]:
                path.unlink()

    def _stop_if_stale(self, trainer: Trainer) -> None:
        if self.patience is not None and self.state["stale"] >= self.patience:
            trainer.should_stop = True

    def _agree(self, module: Seq2SeqModule, *flags: int) -> list[Any]:
        """The largest of each flag over the ranks, so that they all save or stop at the same step."""
        if module.trainer.world_size == 1:
            return list(flags)
        shared = torch.tensor([int(flag) for flag in flags], device=module.device)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return shared.tolist()

    def _save(self, trainer: Trainer, module: Seq2SeqModule, name: str) -> None:
        module.read_back()
        (broken,) = self._agree(module, module.diverged_at)
        if broken or not all(parameter.isfinite().all() for parameter in module.parameters()):
            raise self._diverged(trainer)
        trainer.save_checkpoint(self.folder / name, weights_only=False)
        if trainer.is_global_zero and name == records.LAST:
            records.write_curves(self.folder, list(module.curves.values()))
        self.saved_at = time.monotonic()

    def _diverged(self, trainer: Trainer) -> Diverged:
        module, last = cast(Seq2SeqModule, trainer.lightning_module), self.folder / records.LAST
        module.read_back()
        step = module.diverged_at or trainer.global_step
        kept = f"The last good checkpoint is {last}." if last.exists() else "No checkpoint had been saved yet."
        return Diverged(
            f"Training diverged: the loss or the weights are not finite at step {step}. "
            f"{kept} Try a lower recipe.optimizer.lr."
        )

    def _raise_if_signalled(self, trainer: Trainer, number: int) -> None:
        if number:
            message = f"Stopped by {signal.Signals(number).name} and saved at step {trainer.global_step}. To go on:"
            raise Interrupted(f"{message}\n{records.resume_command(self.folder)}", number)
