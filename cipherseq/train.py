"""Train a model: `python -m cipherseq.train model=blt`, or `run(["model=blt"], folder)` from Python.

This file only reads the command line. The run itself is `train` in `training/run.py`.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from cipherseq.cli.exits import clean_exit, notify, stopping_with
from cipherseq.cli.options import check_hydras_flags
from cipherseq.config import config_folder
from cipherseq.config.compose import compose_quoted, composed_again, hydra_errors, with_choices
from cipherseq.config.overrides import quote_literals
from cipherseq.config.schema import Config
from cipherseq.errors import NOTHING_IS_LOST, CipherseqError
from cipherseq.jobs.sweep import Sweep
from cipherseq.runs import records
from cipherseq.runs.checks import check_config, check_new_run
from cipherseq.runs.recipes import config_for_its_data

__all__ = ["run"]


def run(overrides: Sequence[str], folder: str | PathLike[str], config_dir: str | PathLike[str] | None = None) -> Path:
    """Train with these command-line overrides, and return the folder. The same call again goes on, or just returns."""
    from cipherseq.training.run import train  # torch is slow to import

    compose = partial(compose_quoted, config_dir=Path(config_dir) if config_dir else None)
    config, folder = config_for_its_data(compose, quote_literals(overrides)), Path(folder).expanduser()
    check_new_run(config)
    train(config, folder, fresh=not records.holds_run(folder))
    return folder


def train_in_this_process(config: Config, folder: Path, fresh: bool) -> None:
    def advice() -> str:
        return f"To go on:\n{records.resume_command(folder)}" if (folder / records.CONFIG).exists() else ""

    with stopping_with(advice):  # before and after the training loop, when there is nothing new to save
        from cipherseq.training.machine import tune_process
        from cipherseq.training.run import train

        tune_process()
        train(config, folder, fresh)


def start(composed: DictConfig, settings: HydraConf, folder: Path) -> None:
    if folder != Path():
        with suppress(OSError):  # Hydra made it. Neither a refused config nor another node should leave it
            folder.rmdir()
    config = config_for_its_data(partial(composed_again, settings), settings.overrides.task, composed=composed)
    check_new_run(config)
    requeued = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"  # SLURM then repeats the command as it was
    train_in_this_process(config, folder, fresh=not (requeued and records.holds_run(folder)))


def resume(arguments: Sequence[str]) -> None:
    from cipherseq.runs.folder import resumed

    config, folder = resumed(arguments)
    check_config(config)
    if records.is_finished(folder):
        print(f"{folder} has already finished.")
    else:
        train_in_this_process(config, folder, fresh=False)


def compose_and_train() -> None:
    sweep = Sweep()

    def launch(composed: DictConfig) -> None:
        """Hydra calls this once, or once for each job of a multirun."""
        settings = HydraConfig.get()
        folder = Path(settings.runtime.output_dir)
        with suppress(ValueError):
            folder = folder.relative_to(Path.cwd())
        with clean_exit():
            composed = with_choices(composed, settings)
            if settings.mode == RunMode.MULTIRUN:
                sweep.add(composed, settings, folder)
            else:
                start(composed, settings, folder)

    with hydra_errors():
        hydra.main(config_folder(), "config", version_base="1.3")(launch)()
    with stopping_with(lambda: NOTHING_IS_LOST):
        sweep.run()


def overrides_first(arguments: Sequence[str]) -> list[str]:
    """Hydra takes only one unbroken run of overrides."""
    parsed = get_args_parser().parse_intermixed_args(arguments)
    overrides, flags = parsed.overrides, [argument for argument in arguments if argument not in parsed.overrides]
    if parsed.cfg == "job" and not parsed.multirun:  # or it would show neither the chosen recipe nor the sizes
        compose = partial(compose_quoted, config_dir=parsed.config_dir and Path(parsed.config_dir))
        typed = quote_literals([one for one in overrides if not one.startswith("hydra")])
        try:
            overrides = [*overrides, *config_for_its_data(compose, typed, notify).overrides[len(typed) :]]
        except CipherseqError as error:
            notify(f"The data may still change the recipe and its steps, and was not looked at: {error}")
    return [*overrides, *flags, *["--resolve"] * (parsed.cfg == "job" and not parsed.resolve)]


def main() -> None:
    with clean_exit():
        if any(argument.lstrip("+").startswith("resume=") and argument != "resume=null" for argument in sys.argv):
            resume(sys.argv[1:])
        else:
            check_hydras_flags(sys.argv[1:])
            sys.argv[1:] = quote_literals(overrides_first(sys.argv[1:]))
            compose_and_train()


if __name__ == "__main__":
    main()
