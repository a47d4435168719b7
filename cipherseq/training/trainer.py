"""From a config to Lightning's objects."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import WeightAveraging
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from cipherseq.config.components import foreign_targets, instantiate, is_component, misspelling
from cipherseq.config.schema import Config, TrainerSettings
from cipherseq.data.corpus import references_of
from cipherseq.data.samplers import Sampler
from cipherseq.errors import CipherseqError
from cipherseq.metrics.text import text_metrics
from cipherseq.nn.stack import Stack
from cipherseq.training.callbacks import DecodeMetrics, ValidationCurve
from cipherseq.training.checkpoints import AtomicCheckpointIO, Checkpoints
from cipherseq.training.cost import Cost
from cipherseq.training.datamodule import InputNoise
from cipherseq.training.machine import notices_on_idle_gpu
from cipherseq.training.module import Optimisation
from cipherseq.training.progress import TrainingProgress
from cipherseq.training.ranks import is_first_rank
from cipherseq.training.setup import Setup

FEW_EPOCHS = 4  # up to here, repeated data is nearly as good as fresh (Muennighoff and others, 2023)


@dataclass(frozen=True)
class Length:
    """Lightning sees one long epoch, so epochs are turned into optimiser steps here."""

    steps_per_epoch: float
    steps: int
    recipe_steps: int  # what trainer.max_epochs alone would give


def run_length(trainer: TrainerSettings, sampler: Sampler) -> Length:
    parts = trainer.accumulate_grad_batches * trainer.devices * trainer.num_nodes
    per_epoch = sampler.batches_per_epoch / parts
    by_epochs = math.ceil(trainer.max_epochs * per_epoch) if trainer.max_epochs else trainer.max_steps or 0
    return Length(per_epoch, min(by_epochs, trainer.max_steps or by_epochs), by_epochs)


def build_optimisation(config: Config, setup: Setup) -> Optimisation:
    length = run_length(config.trainer, setup.sampler)
    recipe, noise = config.recipe, None
    if recipe.input_noise:
        targets = (target for _, target in setup.sample)
        noise = InputNoise(recipe.input_noise, setup.predictor.tokenizers.target, targets)
    return Optimisation(
        instantiate(recipe.objective),
        instantiate(recipe.optimizer),
        instantiate(recipe.schedule, total_steps=length.steps, steps_per_epoch=length.steps_per_epoch),
        length.steps_per_epoch,
        noise,
    )


def monitor_for(config: Config, setup: Setup) -> str:
    """A score that is 0 for perfect output of most lines would choose by the few others, so the loss takes over."""
    name = config.recipe.monitor.removeprefix("val/")
    if not name.startswith(("bleu", "rouge")):
        return config.recipe.monitor
    metric = text_metrics(setup.bleu_tokenizer)[name]
    decoded = setup.corpus.validation[: config.recipe.validation_lines][: config.callbacks.decode.validation_lines]
    scorable = sum(metric.from_totals(metric.statistics(line, line)) > 0 for line in references_of(decoded))
    return config.recipe.monitor if scorable > len(decoded) / 2 else "val/loss"


def notices_on_settings(config: Config, setup: Setup) -> Iterator[str]:
    """Those that cannot be used as they are, or that leave a GPU idle."""
    if uses_cpu(config.trainer):
        yield from notices_on_idle_gpu()
    if precision_here(config.trainer) != str(config.trainer.precision):
        yield "This GPU has no bf16 of its own, so the run uses fp16 with loss scaling (trainer.precision=16-mixed)."
    if monitor_for(config, setup) != config.recipe.monitor:
        yield (
            f"Half or more of the validation lines have too few words for {config.recipe.monitor}, so val/loss chooses "
            "the checkpoint and stops the run."
        )


def moving_average(decay: float, trainer: TrainerSettings) -> Callback:
    """Of the weights (Polyak and Juditsky, 1992). Validation and checkpoints get it, and training keeps its own."""

    def update(averages: list[Tensor], weights: list[Tensor], earlier_steps: Tensor) -> None:
        # It remembers no more than about the last tenth of the steps so far, so the random start is soon forgotten.
        share = max(1 - decay, 10 / (10 + int(earlier_steps)))
        for average, weight in zip(averages, weights, strict=True):
            average.lerp_(weight, share)

    return WeightAveraging("cuda" if uses_cuda(trainer) else None, use_buffers=False, multi_avg_fn=update)


def build_callbacks(config: Config, setup: Setup, folder: Path, length: Length) -> Iterator[Callback]:
    """In the order in which they run. Checkpoints go last, to store the others' state for the step just ended."""
    settings, recipe = config.callbacks, config.recipe
    if recipe.averaging:
        yield moving_average(recipe.averaging, config.trainer)
    if is_first_rank():
        yield TrainingProgress(length.recipe_steps, bool(config.trainer.enable_progress_bar))
    if setup.predictor.protocol.decodes:
        yield DecodeMetrics(settings.decode)
    yield (cost := Cost(setup.sampler, settings.cost.sample_every))
    if config.keep_model:
        yield ValidationCurve(setup.corpus.validation, cost)
    yield from (instantiate(node) for _, node in settings if is_component(node))
    yield Checkpoints(folder, monitor_for(config, setup), recipe.patience, settings.checkpoint)


def chooses_checkpoint(config: Config, length: Length) -> bool:
    """A run that keeps no model is scored at its last step, unless it may overfit or stop early."""
    return config.keep_model or bool(config.recipe.patience) or length.steps > FEW_EPOCHS * length.steps_per_epoch


def build_trainer(config: Config, setup: Setup, folder: Path) -> Trainer:
    trainer, length = config.trainer, run_length(config.trainer, setup.sampler)
    callbacks = list(build_callbacks(config, setup, folder, length))
    settings = trainer.model_dump(exclude={"compile"})
    interval = trainer.val_check_interval or math.ceil(length.steps_per_epoch)
    if not chooses_checkpoint(config, length):
        interval = length.steps
    if trainer.strategy == "ddp":
        # Our buffers never change. A stack without self-attention leaves a learned positional bias unused.
        idle = any(isinstance(part, Stack) and not part.attends for part in setup.predictor.model.modules())
        idle = idle or bool(config.edits or foreign_targets(config.model))  # as an expert is that gets no token
        settings["strategy"] = DDPStrategy(broadcast_buffers=False, find_unused_parameters=idle)
    plugins = precision_plugins(trainer)
    cluster = [SLURMEnvironment(auto_requeue=False)] if "SLURM_NTASKS" in os.environ else []
    settings |= {
        "precision": None if plugins else precision_here(trainer),
        "max_steps": length.steps,
        "max_epochs": -1,
        "val_check_interval": interval * trainer.accumulate_grad_batches,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    try:
        return Trainer(
            **settings,
            default_root_dir=folder,
            callbacks=callbacks,
            logger=False,
            plugins=[AtomicCheckpointIO(), *plugins, *cluster],
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        advice = misspelling(Trainer, settings) or " (trainer=cpu works everywhere.)"
        raise CipherseqError(f"The trainer settings do not work here: {str(error).rstrip('.')}.{advice}") from error


def uses_cuda(trainer: TrainerSettings) -> bool:
    return trainer.accelerator in ("cuda", "gpu", "auto") and torch.cuda.is_available()


def uses_cpu(trainer: TrainerSettings) -> bool:
    return trainer.accelerator == "cpu" or not (uses_cuda(trainer) or torch.backends.mps.is_available())


def precision_here(trainer: TrainerSettings) -> str:
    """Cards before Ampere, such as the T4, only emulate bf16, which is slower than fp32."""
    if trainer.precision == "bf16-mixed" and uses_cuda(trainer) and not torch.cuda.is_bf16_supported(False):
        return "16-mixed"
    return str(trainer.precision)


def precision_plugins(trainer: TrainerSettings) -> list[Any]:
    """Lightning scales the loss only on a GPU. On a CPU it would put bf16 in the place of fp16."""
    if trainer.precision == "16-mixed" and uses_cpu(trainer):
        return [MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))]
    return []
