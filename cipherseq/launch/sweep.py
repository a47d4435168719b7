"""The jobs of a multirun: skipped if finished, resumed if not, and every failure listed at the end."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from cipherseq.config.checks import check_new_run
from cipherseq.config.reading import typed
from cipherseq.config.schema import Config
from cipherseq.errors import STOP_SIGNALS, CipherseqError, require
from cipherseq.launch.failures import STOPPED, cause_of_failure
from cipherseq.launch.lifelines import SAVING_SECONDS, end_when, has_ended
from cipherseq.launch.output import forgiving_output
from cipherseq.launch.processes import WORKER, start_worker
from cipherseq.launch.repeating import has_finished_as
from cipherseq.locks import locked
from cipherseq.storage import write_file
from cipherseq.store import records

SWEEP_PID = "CIPHERSEQ_SWEEP_PID"


@cache
def end_with_sweep(pid: int) -> None:
    """joblib's workers would outlive a killed sweep, and go on with the jobs that are queued for them."""
    if pid != os.getpid():
        end_when(has_ended(pid), save=False)


def run_job(composed: DictConfig, overrides: Sequence[str], folder: Path) -> None:
    """A failure is written down, not raised: Hydra would show only the first."""
    end_with_sweep(int(os.environ.get(SWEEP_PID, os.getpid())))
    started = time.monotonic()
    with forgiving_output(), locked(folder / records.JOB_LOCK):
        (folder / records.FAILURE).unlink(missing_ok=True)
        try:
            outcome = train_in_worker(typed(Config, composed, overrides), folder)
        except CipherseqError as error:
            write_file(folder / records.FAILURE, f"{error}\n")
            outcome = "FAILED"
        print(f"{folder}: {outcome} ({time.monotonic() - started:.0f} s)", flush=True)


def train_in_worker(config: Config, folder: Path) -> str:
    """A process for each job keeps its memory figure, its W&B run and its crash apart from the others'."""
    check_new_run(config)
    if has_finished_as(config, folder):
        return "finished earlier, skipped"
    print(f"{folder}: started", flush=True)
    with (folder / records.LOG).open("ab") as log:
        worker = start_worker(config, folder, log=log)
        try:
            status = worker.wait()
        except KeyboardInterrupt:  # the worker got it too, and is saving
            worker.wait()
            status = -signal.SIGINT
    if status in STOPPED:
        sys.exit(STOPPED[status])
    require(status == 0, cause_of_failure(folder, status))
    return "done"


def stop_jobs(number: int, frame: object) -> None:
    """Give the running jobs time to save before the launcher tears them down."""
    jobs = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.cmdline()[1:] == WORKER[1:]:
                jobs.append(child)
                if sys.platform != "win32":  # there it kills at once, and Ctrl-C has reached the job anyway
                    child.terminate()
    psutil.wait_procs(jobs, timeout=SAVING_SECONDS)
    print("Stopped and saved. Run the same command again to go on.", file=sys.stderr)
    sys.exit(128 + number)


def note_sweep(path: Path, overrides: list[str]) -> None:
    """Hydra keeps only the latest multirun, and a report takes its base from the first."""
    earlier = records.read_record(path).get("sweeps", []) if path.exists() else []
    if overrides not in earlier:
        records.write_record(path, {"sweeps": [*earlier, overrides]})


class SweepSummary(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        self.earlier = self._failures(config)
        try:
            note_sweep(Path(config.hydra.sweep.dir, records.SWEEPS), list(config.hydra.overrides.task))
        except CipherseqError as error:  # Hydra would turn it into a warning
            sys.exit(f"Error: {error}")
        if "joblib" in config.hydra.launcher._target_:  # a cluster's jobs are meant to go on by themselves
            os.environ[SWEEP_PID] = str(os.getpid())
        for number in STOP_SIGNALS:
            signal.signal(number, stop_jobs)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        os.environ.pop(SWEEP_PID, None)
        failures = [path for path, _ in sorted(self._failures(config) - self.earlier)]
        if failures:
            listed = "".join(f"\n  {path.parent}: {records.failure_of(path.parent)}" for path in failures)
            sys.exit(f"Error: {len(failures)} of the sweep's jobs failed:{listed}")

    def _failures(self, config: DictConfig) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in Path(config.hydra.sweep.dir).rglob(records.FAILURE)}
