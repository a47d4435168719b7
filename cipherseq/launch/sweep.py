"""The jobs of a multirun: skipped if finished, resumed if not, and every failure listed at the end."""

import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from cipherseq.assembly.corpora import build_corpus
from cipherseq.assembly.ranks import is_first_rank
from cipherseq.config.checks import check_new_run
from cipherseq.config.labels import difference
from cipherseq.config.reading import typed
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.launch.processes import WORKER, start_worker
from cipherseq.storage import write_file
from cipherseq.store import records
from cipherseq.store.folders import read_config, read_metrics

STOPPED = (128 + signal.SIGINT, 128 + signal.SIGTERM)


def run_job(composed: DictConfig, overrides: Sequence[str], folder: Path) -> None:
    """A failure is written down, not raised: Hydra would show only the first."""
    (folder / records.FAILURE).unlink(missing_ok=True)
    started = time.monotonic()
    try:
        outcome = train_in_worker(typed(Config, composed, overrides), folder)
    except CipherseqError as error:
        write_file(folder / records.FAILURE, f"{error}\n")
        outcome = "FAILED"
    print(f"{folder}: {outcome} ({time.monotonic() - started:.0f} s)", flush=True)


def train_in_worker(config: Config, folder: Path) -> str:
    """A process for each job keeps its memory figure, its W&B run and its crash apart from the others'."""
    check_new_run(config)
    if records.is_finished(folder) or (folder / records.LAST).exists():
        changed = "dry_run=false" if config.dry_run else difference(config, read_config(folder))
        require(not changed, f"This folder holds a run with other settings: {changed}. Choose another hydra.sweep.dir.")
    if records.is_finished(folder):
        require(
            read_metrics(folder).corpus.fingerprint == build_corpus(config).fingerprint,
            "This folder holds a run on other data. Choose another hydra.sweep.dir.",
        )
        return "finished earlier, skipped"
    print(f"{folder}: started", flush=True)
    with (folder / records.LOG).open("ab") as log:
        worker = start_worker(config, folder, log=log)
        try:
            status = worker.wait()
        except KeyboardInterrupt:  # the worker got it too, and is saving
            status = worker.wait() or STOPPED[0]
    if status in STOPPED:
        sys.exit(status)
    last_line = (folder / records.LOG).read_text(errors="replace").strip().rpartition("\n")[2]
    require(status >= 0, f"Killed by signal {-status}, perhaps for want of memory.")
    require(status == 0, f"{last_line.removeprefix('Error: ')} (see {folder / records.LOG})")
    return "done"


def stop_jobs(number: int, frame: object) -> None:
    """Give the running jobs time to save before the launcher tears them down."""
    jobs = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.cmdline()[1:] == WORKER[1:]:
                child.terminate()
                jobs.append(child)
    psutil.wait_procs(jobs, timeout=300)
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
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop_jobs)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        failures = [path for path, _ in sorted(self._failures(config) - self.earlier)]
        if failures and is_first_rank():
            listed = "".join(f"\n  {path.parent}: {path.read_text().strip()}" for path in failures)
            sys.exit(f"Error: {len(failures)} of the sweep's jobs failed:{listed}")

    def _failures(self, config: DictConfig) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in Path(config.hydra.sweep.dir).rglob(records.FAILURE)}
