"""Trains the jobs of a sweep or a study, here or through submitit.

A process for each job keeps its memory figure, its W&B run and its crash apart from the others'.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from joblib import cpu_count, effective_n_jobs

from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.jobs.pool import Pool
from cipherseq.runs import records
from cipherseq.storage import LOCK, is_being_written
from cipherseq.terminal import say

KILLED = "It was killed twice, perhaps for want of memory."
SAVING_SECONDS = 300
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
CLUSTERS = {"SlurmLauncher": "slurm", "LocalLauncher": "local"}  # Hydra's name, and submitit's


@dataclass(eq=False)
class Job:
    config: Config
    folder: Path
    environment: Mapping[str, str] = field(default_factory=dict)  # what it adds to ours
    killed_before: bool = False

    def start(self, cores: int) -> tuple[Pool, Future[str]]:
        if START_METHOD == "forkserver":
            multiprocessing.set_forkserver_preload(["cipherseq.jobs.worker"])
        with ExitStack() as unless_started:
            pool = unless_started.enter_context(Pool(train_job, 1, self.environment, SAVING_SECONDS, START_METHOD))
            future = pool.submit(self.config, self.folder, cores)
            unless_started.pop_all()
        return pool, future

    def __call__(self) -> str | None:
        """What a cluster's node does. None if the job was killed."""
        pool, future = self.start(cpu_count())
        with pool:
            return outcome_of(future)

    def checkpoint(self) -> Any:
        """Asked by submitit at the time limit. The job then goes on from its last checkpoint."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def print_into(path: Path) -> None:
    """Python's streams are replaced too, since those of a Windows console can write to nothing else."""
    sys.stdout = sys.stderr = log = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    for descriptor in (1, 2):
        os.dup2(log.fileno(), descriptor)


def train_job(config: Config, folder: Path, cores: int) -> str:
    print_into(folder / records.LOG)  # first, since libraries keep the stream that they find as they are imported
    from cipherseq.jobs import worker  # only in the job's own process

    return worker.train_job(config, folder, cores)


def outcome_of(future: Future[str]) -> str | None:
    return None if isinstance(future.exception(), BrokenExecutor) else future.result()


@dataclass(frozen=True)
class Launcher:
    """The settings under `hydra.launcher`, which say where jobs run and how many at a time."""

    settings: dict[str, Any]

    def __post_init__(self) -> None:
        known = self.name in (*CLUSTERS, "BasicLauncher", "JoblibLauncher")
        require(known, f"cipherseq cannot use {self.name}. Choose hydra/launcher=basic, joblib, slurm or slurm_local.")
        require(self.settings.get("n_jobs") != 0, "hydra.launcher.n_jobs is a number of jobs, or -1 for all cores.")

    @property
    def name(self) -> str:
        return self.settings["_target_"].rpartition(".")[2]

    @property
    def cluster(self) -> str | None:
        return CLUSTERS.get(self.name)

    def submit(self, jobs: list[Job]) -> list[Any]:
        """As one array, which goes on by itself if this process ends."""
        import submitit

        own = {key: value for key, value in self.settings.items() if key != "_target_"}
        folder, requeues = own.pop("submitit_folder"), own.pop("max_num_timeout", 0)
        shared = submitit.AutoExecutor._valid_parameters()
        named = {key if key in shared else f"{self.cluster}_{key}": value for key, value in own.items()}
        try:
            executor = submitit.AutoExecutor(folder, self.cluster, slurm_max_num_timeout=requeues)
            executor.update_parameters(**named)
            return executor.submit_array(jobs)
        except (RuntimeError, NameError, AssertionError, ValueError) as error:
            raise CipherseqError(f"The jobs cannot be submitted: {error}") from error


class Runner:
    """When it is left, its jobs on this machine save and end. Those on a cluster go on."""

    def __init__(self, launcher: Launcher, slots: int) -> None:
        self.launcher, self.slots = launcher, effective_n_jobs(slots)
        self.queued: list[Job] = []
        self.running: dict[Job, Any] = {}  # a future, or submitit's job
        self.pools: dict[Job, Pool] = {}
        self.awaited: set[Path] = set()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self.pools.values():
            pool.stop()
        for pool in self.pools.values():
            pool.executor.shutdown()

    @property
    def jobs(self) -> list[Job]:
        return [*self.running, *self.queued]

    def poll(self) -> Iterator[tuple[Job, str]]:
        """Starts what it can, waits a moment, and yields each job that has ended, with its failure if it has one."""
        self._start_queued()
        time.sleep(1 if self.launcher.cluster == "slurm" else 0.02)
        for job in [job for job, future in self.running.items() if future.done()]:
            failure = self._collect(job)
            if failure is None and not job.killed_before:  # it goes on from its last checkpoint
                job.killed_before = True
                self.queued.insert(0, job)
                continue
            failure = KILLED if failure is None else failure
            if failure:
                records.record_failure(job.folder, failure)
            yield job, failure

    def _start_queued(self) -> None:
        ready: list[Job] = []
        for job in list(self.queued):
            taken = [other.folder for other in (*self.running, *ready)]
            if len(taken) < self.slots and job.folder not in taken and self._is_free(job.folder):
                self.queued.remove(job)
                ready.append(job)
        if self.launcher.cluster and ready:
            self.running |= zip(ready, self.launcher.submit(ready), strict=True)
        else:
            for job in ready:
                self.pools[job], self.running[job] = job.start(max(1, cpu_count() // self.slots))

    def _is_free(self, folder: Path) -> bool:
        folder.mkdir(parents=True, exist_ok=True)
        busy = is_being_written(folder)
        if busy and folder not in self.awaited:
            self.awaited.add(folder)
            say(f"{folder}: waiting for another process, which is running it. If there is none, delete its {LOCK}.")
        return not busy

    def _collect(self, job: Job) -> str | None:
        future = self.running.pop(job)
        if self.launcher.cluster:
            error = future.exception()
            return f"{str(error).splitlines()[0]} (see {future.paths.stderr})" if error else future.result()
        with self.pools.pop(job):
            return outcome_of(future)
