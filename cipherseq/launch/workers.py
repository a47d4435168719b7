"""Where a study's jobs run: in processes on this machine, or through a Hydra launcher."""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from cipherseq.config.compose import quote_literals
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, Interrupted
from cipherseq.launch.lifelines import end_when
from cipherseq.locks import locked
from cipherseq.storage import write_file
from cipherseq.store import records


class Worker(Protocol):
    def poll(self) -> int | None:
        """The exit status, once it has ended."""

    def stop(self) -> None: ...

    def wait(self) -> None: ...


def is_cut(lifeline: Connection) -> bool:
    try:
        return lifeline.poll()  # nothing is ever sent, so there is something to read only at its end
    except OSError:  # as Windows says it
        return True


def train_job(config: dict[str, Any], folder: Path, lifeline: Connection) -> None:
    """The whole life of a local worker. It saves and stops when the study lets go of the lifeline, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study gets it too, and stops its workers
    end_when(partial(is_cut, lifeline), save=True)
    with (folder / records.LOG).open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        from cipherseq.launch.machine import tune_process
        from cipherseq.launch.training import train

        tune_process()
        try:
            train(Config.parse(config), folder, wait=True)  # a killed study's worker may still be saving here
        except Interrupted as stop:
            sys.exit(128 + stop.signal_number)
        except CipherseqError as error:
            write_file(folder / records.FAILURE, f"{error}\n")
            sys.exit(1)


@contextmanager
def without_main_module() -> Iterator[None]:
    """A new process would import it, and so run again a script that calls a study at its top level."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class LocalWorker:
    """A process for each job keeps its memory figure, its W&B run and its crash apart from the others'."""

    def __init__(self, config: Config, folder: Path) -> None:
        context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        context.set_forkserver_preload(["cipherseq.launch.preloaded"])
        theirs, self.lifeline = context.Pipe(duplex=False)
        with theirs, without_main_module():
            self.process = context.Process(target=train_job, args=(config.model_dump(), folder, theirs))
            self.process.start()

    def poll(self) -> int | None:
        return self.process.exitcode

    def stop(self) -> None:
        self.lifeline.close()

    def wait(self) -> None:
        self.process.join()


@dataclass
class SubmittedWorker:
    """A multirun of one job. It outlives the study, as a cluster's job does, and a second one waits for it."""

    process: subprocess.Popen[bytes]

    @classmethod
    def submit(cls, config: Config, folder: Path, launcher: list[str], config_dir: Path | None) -> "SubmittedWorker":
        place = quote_literals([f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=."])
        search = [f"--config-dir={config_dir}"] * bool(config_dir)
        train = [sys.executable, "-m", "cipherseq.train", *search, "-m", *config.overrides, *launcher, *place]
        with (folder / records.LAUNCHER_LOG).open("ab") as log:
            command = [sys.executable, "-m", __name__, str(folder / records.SUBMISSION_LOCK), *train]
            return cls(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
            )

    def poll(self) -> int | None:
        return self.process.poll()

    def stop(self) -> None:
        """It is left to run, and the study's next start collects it."""

    def wait(self) -> None:
        """See `stop`."""


if __name__ == "__main__":  # LOCK COMMAND ...
    with locked(Path(sys.argv[1])):
        sys.exit(subprocess.call(sys.argv[2:]))
