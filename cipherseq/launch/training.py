"""Trains one run in this process, beside the other ranks that it needs."""

from pathlib import Path

from cipherseq.assembly.run import Run
from cipherseq.config.schema import Config
from cipherseq.launch.machine import training_settings
from cipherseq.launch.processes import sibling_ranks


def train(config: Config, folder: Path) -> None:
    with training_settings(config.threads):
        run = Run(config, folder)  # first, so that bad data is reported once and not by every rank
        with sibling_ranks(run.config, folder):
            run.train()
