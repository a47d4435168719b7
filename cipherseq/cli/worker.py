"""Trains one run in this process. Run as a module, it takes its config from standard input."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig

from cipherseq.cli.exits import clean_exit, on_stop_signals
from cipherseq.config.checks import check_config, check_new_run
from cipherseq.config.reading import typed
from cipherseq.config.schema import Config
from cipherseq.errors import Interrupted
from cipherseq.launch.lifelines import end_when, has_ended
from cipherseq.launch.resuming import resumed
from cipherseq.store import records
from cipherseq.store.folders import holds_run


def work(config: Config, folder: Path, fresh: bool = False) -> None:
    def stop(number: int, frame: object) -> None:
        """For the time before and after the training loop, when there is nothing new to save."""
        advice = f" To go on:\n{records.resume_command(folder)}" if (folder / records.CONFIG).exists() else ""
        raise Interrupted(f"Stopped by {signal.Signals(number).name}.{advice}", number)

    with on_stop_signals(stop):
        from cipherseq.launch.machine import tune_process
        from cipherseq.launch.training import train

        tune_process()
        train(config, folder, fresh)


def start(composed: DictConfig, overrides: Sequence[str], folder: Path) -> None:
    if folder != Path():
        with suppress(OSError):  # Hydra made it. Neither a refused config nor another node should leave it
            folder.rmdir()
    config = typed(Config, composed, overrides)
    check_new_run(config)
    requeued = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"  # SLURM then repeats the command as it was
    work(config, folder, fresh=not (requeued and holds_run(folder)))


def resume(arguments: Sequence[str]) -> None:
    config, folder = resumed(arguments)
    check_config(config)
    if records.is_finished(folder):
        print(f"{folder} has already finished.")
    else:
        work(config, folder)


if __name__ == "__main__":
    with clean_exit():
        job = json.load(sys.stdin)
        end_when(has_ended(job["parent"]), save=not job["local_rank"])
        work(Config.parse(job["config"]), Path(job["folder"]))
