"""From a config to Lightning's objects."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy

from cipherseq.assembly.build import Setup
from cipherseq.assembly.precision import precision_here, precision_plugins
from cipherseq.assembly.ranks import is_first_rank
from cipherseq.config.components import instantiate, is_component, misspelling
from cipherseq.config.schema import Config, TrainerSettings
from cipherseq.data.batches import Sampler
from cipherseq.data.corpus import Corpus
from cipherseq.errors import CipherseqError
from cipherseq.inference.evaluator import references_of
from cipherseq.metrics.text import unscorable
from cipherseq.training.averaging import WeightAveraging
from cipherseq.training.checkpoints import AtomicCheckpointIO, Checkpoints
from cipherseq.training.cost import Cost
from cipherseq.training.decoding import DecodeMetrics
from cipherseq.training.module import Optimisation
from cipherseq.training.noise import InputNoise
from cipherseq.training.progress import TrainingProgress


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


def build_optimisation(config: Config, setup: Setup, length: Length) -> Optimisation:
    recipe, noise = config.recipe, None
    if recipe.input_noise:
        targets = (target for _, target in setup.sample)
        noise = InputNoise(recipe.input_noise, setup.predictor.tokenizers.target, targets)
    return Optimisation(
        instantiate(recipe.optimizer),
        instantiate(recipe.schedule, total_steps=length.steps, steps_per_epoch=length.steps_per_epoch),
        length.steps_per_epoch,
        recipe.label_smoothing,
        config.trainer.log_every_n_steps,
        config.seed,
        noise,
    )


class RunCallbacks(NamedTuple):
    """In the order in which they run. Checkpoints go last, to store the others' state for the step just ended."""

    averaging: list[Callback]
    reporting: list[Callback]
    cost: Cost
    users: list[Callback]
    checkpoints: Checkpoints


def monitor_for(config: Config, corpus: Corpus, bleu_tokenizer: str) -> str:
    """A score that is 0 for perfect output would choose nonsense, so the loss takes its place."""
    decoded = corpus.validation[: config.recipe.validation_lines][: config.callbacks.decode.validation_lines]
    useless = unscorable(references_of(decoded), bleu_tokenizer)
    return "val/loss" if config.recipe.monitor.removeprefix("val/") in useless else config.recipe.monitor


def build_callbacks(config: Config, folder: Path, length: Length, monitor: str) -> RunCallbacks:
    settings, recipe = config.callbacks, config.recipe
    reporting: list[Callback] = [DecodeMetrics(settings.decode)]
    if is_first_rank():
        reporting.insert(0, TrainingProgress(length.recipe_steps, bool(config.trainer.enable_progress_bar)))
    return RunCallbacks(
        [WeightAveraging(recipe.averaging)] if recipe.averaging else [],
        reporting,
        Cost(settings.cost.sample_every),
        [instantiate(node) for _, node in settings if is_component(node)],
        Checkpoints(folder, monitor, recipe.patience, settings.checkpoint),
    )


def build_trainer(trainer: TrainerSettings, folder: Path, length: Length, callbacks: RunCallbacks) -> Trainer:
    settings = trainer.model_dump(exclude={"compile"})
    interval = trainer.val_check_interval or math.ceil(length.steps_per_epoch)
    if trainer.strategy == "ddp":
        settings["strategy"] = DDPStrategy(broadcast_buffers=False)  # ours never change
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
            callbacks=[
                *callbacks.averaging,
                *callbacks.reporting,
                callbacks.cost,
                *callbacks.users,
                callbacks.checkpoints,
            ],
            logger=False,
            plugins=[AtomicCheckpointIO(), *plugins, *cluster],
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        advice = misspelling(Trainer, settings) or " (trainer=cpu works everywhere.)"
        raise CipherseqError(f"The trainer settings do not work here: {str(error).rstrip('.')}.{advice}") from error
