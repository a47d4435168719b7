"""Train a model: `python -m cipherseq.train model=blt`, or `run(["model=blt"], folder)` from Python."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from cipherseq.cli.exits import clean_exit
from cipherseq.config.compose import config_folder, hydra_errors, quote_literals
from cipherseq.launch.output import forgiving_output

__all__ = ["run"]


def run(overrides: Sequence[str], folder: str | PathLike[str], config_dir: str | PathLike[str] | None = None) -> Path:
    """Train with these command-line overrides, and return the folder. The same call again goes on, or just returns."""
    from cipherseq.config.checks import check_new_run
    from cipherseq.config.reading import config_from
    from cipherseq.launch.training import train
    from cipherseq.store.folders import holds_run

    config = config_from(overrides, config_dir)
    check_new_run(config)
    folder = Path(folder).expanduser()
    train(config, folder, fresh=not holds_run(folder))
    return folder


def launch(composed: DictConfig) -> None:
    from cipherseq.cli.worker import start
    from cipherseq.launch.sweep import run_job

    runtime = HydraConfig.get()
    folder = Path(runtime.runtime.output_dir)
    with suppress(ValueError):
        folder = folder.relative_to(Path.cwd())
    with clean_exit():
        (run_job if runtime.mode == RunMode.MULTIRUN else start)(composed, runtime.overrides.task, folder)


def main() -> None:
    with forgiving_output(), clean_exit():
        if any(argument.lstrip("+").startswith("resume=") and argument != "resume=null" for argument in sys.argv):
            from cipherseq.cli.worker import resume

            return resume(sys.argv[1:])
        sys.argv[1:] = quote_literals(sys.argv[1:])
        with hydra_errors():
            return hydra.main(config_folder(), "config", version_base="1.3")(launch)()


if __name__ == "__main__":
    main()
