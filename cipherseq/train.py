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

from cipherseq import records
from cipherseq.assembly.checks import check_config
from cipherseq.assembly.compose import compose, config_folder, quote_literals, to_plain
from cipherseq.assembly.folders import check_unused, resumed
from cipherseq.assembly.processes import is_first_rank
from cipherseq.assembly.sweep import run_job
from cipherseq.cli.exits import clean_exit
from cipherseq.cli.worker import work

__all__ = ["run"]


def run(overrides: Sequence[str], folder: str | PathLike[str]) -> Path:
    """Train with these command-line overrides into a new run folder, and return it."""
    from cipherseq.assembly.run import train

    config = compose(overrides)
    check_config(config)
    check_unused(Path(folder))
    train(config, Path(folder))
    return Path(folder)


def launch(composed: DictConfig) -> None:
    runtime = HydraConfig.get()
    folder = Path(runtime.runtime.output_dir)
    with suppress(ValueError):
        folder = folder.relative_to(Path.cwd())
    with clean_exit():
        config = to_plain(composed, runtime.overrides.task)
        if runtime.mode == RunMode.MULTIRUN:
            return run_job(config, folder)
        if folder != Path():
            with suppress(OSError):  # Hydra made it. Neither a refused config nor another node should leave it
                folder.rmdir()
        check_config(config)
        if is_first_rank():
            check_unused(folder)
        return work(config, folder)


def main() -> None:
    with clean_exit():
        if any(argument.lstrip("+").startswith("resume=") and argument != "resume=null" for argument in sys.argv):
            config, folder = resumed(sys.argv[1:])
            check_config(config)
            if records.is_finished(folder):
                return print(f"{folder} has already finished.")
            return work(config, folder)
        sys.argv[1:] = quote_literals(sys.argv[1:])
        return hydra.main(config_folder(), "config", version_base="1.3")(launch)()


if __name__ == "__main__":
    main()
