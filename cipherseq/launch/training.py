"""Trains one run in this process, beside the other ranks that it needs."""

from contextlib import nullcontext
from pathlib import Path

from cipherseq.assembly.ranks import is_first_rank, say
from cipherseq.assembly.run import Run
from cipherseq.config.schema import Config
from cipherseq.launch.cluster import settle_ranks
from cipherseq.launch.failures import divergence_recorded
from cipherseq.launch.machine import training_settings
from cipherseq.launch.output import forgiving_output
from cipherseq.launch.processes import sibling_ranks
from cipherseq.launch.repeating import has_finished_as
from cipherseq.locks import sole_writer
from cipherseq.store.folders import check_no_foreign_files, check_unused


def train(config: Config, folder: Path, fresh: bool = False, wait: bool = False) -> None:
    """A run that is not `fresh` goes on with what the folder holds. It may `wait` for another writer to end."""
    with training_settings(config.threads), forgiving_output():
        settle_ranks(config.trainer)
        with sole_writer(folder, wait) if is_first_rank() else nullcontext():
            if fresh and is_first_rank():
                check_unused(folder)
            elif not fresh and has_finished_as(config, folder):
                say(f"{folder} has already finished.")
                return
            if is_first_rank():
                check_no_foreign_files(folder)
            run = Run(config, folder)  # first, so that bad data is reported once and not by every rank
            with sibling_ranks(run.config, folder), divergence_recorded(folder) if is_first_rank() else nullcontext():
                run.train()
