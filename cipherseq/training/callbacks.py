"""What watches a run: its progress, its decoded lines and its cost."""

import time
from contextlib import ExitStack
from typing import Any, cast

import psutil
import torch
from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from torch import Tensor

from cipherseq.config.schema import DecodeSettings
from cipherseq.data.corpus import references_of
from cipherseq.terminal import say, terminal
from cipherseq.training.datamodule import Batch, HeldOut
from cipherseq.training.module import Seq2SeqModule
from cipherseq.unknown_key.scores import MAIN_SET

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
        loss = cast(Seq2SeqModule, pl_module).latest_loss / batch.tokens
        self.bar.update(self.task, completed=trainer.global_step, description=f"Training, loss {loss:.4f}")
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


class DecodeMetrics(Callback):
    """Greedy decoding always, and beam search as well if `beam` is above 1."""

    def __init__(self, settings: DecodeSettings) -> None:
        self.validation_lines, self.validation_beam = settings.validation_lines, settings.validation_beam
        self.beam, self.samples, self.stepwise = settings.beam, settings.samples, settings.stepwise

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: HeldOut, *_: Any, **__: Any
    ) -> None:
        module = cast(Seq2SeqModule, pl_module)
        pairs = batch.pairs[: self.validation_lines]
        if not pairs:
            return
        greedy = module.evaluator.decode(pairs, 1, self.stepwise)
        scores = {"val": module.evaluator.score(pairs, greedy)}
        if self.validation_beam and self.beam > 1:
            scores["val_beam"] = module.evaluator.score(pairs, module.evaluator.decode(pairs, self.beam, self.stepwise))
        module.record({f"{stage}/{name}": value for stage in scores for name, value in scores[stage].items()})
        self._show(trainer, module, scores["val"], references_of(pairs), [output.text for output in greedy])

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: HeldOut, *_: Any, **__: Any
    ) -> None:
        module = cast(Seq2SeqModule, pl_module)
        if module.config.score_test != "all":
            return
        evaluator, results, references = module.evaluator, module.results, references_of(batch.pairs)
        started = time.perf_counter()
        greedy = evaluator.decode(batch.pairs, 1, self.stepwise)
        results["cost"]["decode_seconds"] = time.perf_counter() - started
        results["test"] |= evaluator.score(batch.pairs, greedy)
        results["diagnostics"]["wrong_length_outputs"] = sum(output.wrong_length for output in greedy)
        results["predictions"] = [
            {"reference": reference, "prediction": output.text, "cut": output.cut}
            for reference, output in zip(references, greedy, strict=True)
        ]
        if self.beam > 1:
            wide = evaluator.decode(batch.pairs, self.beam, self.stepwise)
            results["test_beam"] = {"beam": self.beam, **evaluator.score(batch.pairs, wide)}
            for row, output in zip(results["predictions"], wide, strict=True):
                row["beam_prediction"] = output.text
        module.outputs = {MAIN_SET: [output.data for output in greedy]}
        for name, pairs in batch.test_sets.items():
            further = evaluator.decode(pairs, 1, self.stepwise)
            results["test_sets"][name] |= evaluator.score(pairs, further)
            module.outputs[name] = [output.data for output in further]
        self._show(trainer, module, results["test"], references, [output.text for output in greedy])

    def _show(
        self,
        trainer: Trainer,
        module: Seq2SeqModule,
        scores: dict[str, float],
        references: list[str],
        texts: list[str],
    ) -> None:
        if not trainer.is_global_zero:
            return
        stage = "Test" if trainer.testing else f"Step {trainer.global_step:,}"
        lines = [
            f"{stage}: {scores['sequence_accuracy']:.1%} of {scores['lines']:,} lines exact, "
            f"edit distance {scores['levenshtein']:.2f}, BLEU {scores['bleu']:.1f}"
        ]
        samples = list(zip(references, texts, strict=True))[: self.samples]
        for reference, text in samples:
            lines += [f"  wanted {reference[:200]!r}", f"  got    {text[:200]!r}"]
        terminal().print("\n".join(lines), no_wrap=True, overflow="ellipsis")
        for logger in module.loggers:
            if samples and hasattr(logger, "log_samples"):
                pairs = (f"wanted {reference}\ngot    {text}" for reference, text in samples)
                logger.log_samples("\n\n".join(pairs), trainer.global_step)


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

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, seconds = cast(Seq2SeqModule, pl_module), self.state["seconds"]
        module.results |= {"train_seconds": seconds, "steps": trainer.global_step}
        module.results["cost"] |= {
            "seconds_per_epoch": seconds / (trainer.global_step / module.optimisation.steps_per_epoch),
            "tokens_per_second": self.state["tokens"] / seconds,
            "characters_per_second": self.state["characters"] / seconds,
            "peak_memory_mb": self.state["peak_bytes"] / 1e6,
        } | ({"tensor_memory_mb": self.state["tensor_bytes"] / 1e6} if self.state["tensor_bytes"] else {})
