"""From a config to Lightning's objects."""

import logging
import math
import warnings
from dataclasses import dataclass
from pathlib import Path

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.strategies import DDPStrategy

from cipherseq.assembly.components import instantiate
from cipherseq.data.batches import Sampler
from cipherseq.errors import CipherseqError
from cipherseq.records import Record
from cipherseq.training.checkpoints import AtomicCheckpointIO, Checkpoints
from cipherseq.training.cost import Cost
from cipherseq.training.decoding import DecodeMetrics
from cipherseq.training.module import Optimisation

# Advice from Lightning that does not apply: batches come from memory, and resume by their number.
IRRELEVANT = (
    r".*LeafSpec.*",
    r".*GPU available but not used.*",
    r".*resuming from a checkpoint that ended before the epoch ended.*",
    r".*There is a wandb run already in progress.*",
    r".*`srun` command is available.*",
    r".*Using `DistributedSampler` with the dataloaders.*",
)


@dataclass(frozen=True)
class Length:
    """Lightning sees one long epoch, so epochs are turned into optimiser steps here."""

    steps_per_epoch: float
    steps: int
    recipe_steps: int  # what trainer.max_epochs alone would give


def run_length(trainer: Record, sampler: Sampler) -> Length:
    parts = trainer["accumulate_grad_batches"] * trainer["devices"] * trainer["num_nodes"]
    per_epoch = sampler.batches_per_epoch / parts
    by_epochs = math.ceil(trainer["max_epochs"] * per_epoch) if trainer["max_epochs"] else trainer["max_steps"]
    return Length(per_epoch, min(by_epochs, trainer["max_steps"] or by_epochs), by_epochs)


def quieten_lightning() -> None:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in IRRELEVANT:
        warnings.filterwarnings("ignore", message)


def build_optimisation(config: Record, length: Length) -> Optimisation:
    recipe = config["recipe"]
    return Optimisation(
        instantiate(recipe["optimizer"]),
        instantiate(recipe["schedule"], total_steps=length.steps, steps_per_epoch=length.steps_per_epoch),
        length.steps_per_epoch,
        recipe["label_smoothing"],
        config["trainer"]["log_every_n_steps"],
        config["seed"],
    )


def build_callbacks(config: Record, folder: Path) -> dict[str, Callback]:
    settings, recipe = dict(config["callbacks"]), config["recipe"]
    checkpoints = Checkpoints(folder, recipe["monitor"], recipe["patience"], **settings.pop("checkpoint"))
    own = {"decode": DecodeMetrics(**settings.pop("decode")), "cost": Cost(**settings.pop("cost"))}
    # Checkpoints go last, to store the others' state for the step that has just ended.
    return own | {name: instantiate(node) for name, node in settings.items()} | {"checkpoint": checkpoints}


def build_trainer(config: Record, folder: Path, length: Length, callbacks: list[Callback]) -> Trainer:
    settings = {key: value for key, value in config["trainer"].items() if key != "compile"}
    interval = settings["val_check_interval"] or math.ceil(length.steps_per_epoch)
    if settings["strategy"] == "ddp":
        settings["strategy"] = DDPStrategy(broadcast_buffers=False)  # ours never change
    settings |= {
        "max_steps": length.steps,
        "max_epochs": -1,
        "val_check_interval": interval * settings["accumulate_grad_batches"],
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
            plugins=[AtomicCheckpointIO()],
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise CipherseqError(
            f"The trainer settings do not work here: {error} (trainer=cpu works everywhere.)"
        ) from error
