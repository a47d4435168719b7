"""Keeps the workers busy with what the planner asks for, until it asks for nothing or the time is up."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from joblib import effective_n_jobs

from cipherseq.config.sweeps import key_of
from cipherseq.errors import require
from cipherseq.launch.failures import STOPPED, cause_of_failure
from cipherseq.launch.planning import Request, job_config
from cipherseq.launch.workers import LocalWorker, SubmittedWorker, Worker
from cipherseq.store import records
from cipherseq.store.studies import Study
from cipherseq.studies.planner import Job, next_jobs
from cipherseq.studies.verdicts import Score

SUBMITTED_AT_ONCE = 16
POLL_SECONDS = 0.05


@dataclass
class Conductor:
    request: Request
    study: Study
    at_once: int | None  # jobs; -1 is all cores, and None whatever suits the device or the launcher
    results: dict[Job, Score] = field(init=False)
    running: dict[Job, Worker] = field(default_factory=dict)
    killed_once: set[Job] = field(default_factory=set)
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.results = self.study.results()
        given = {key_of(override): override.partition("=")[2] for override in self.request.launcher}
        self.submits = given.get("hydra/launcher", "basic") not in ("basic", "joblib")
        jobs = given.get("hydra.launcher.array_parallelism" if self.submits else "hydra.launcher.n_jobs", "0")
        require(jobs.removeprefix("-").isdecimal(), f"The number of jobs at once must be a whole number, not {jobs}.")
        on_cpu = all(config.trainer.accelerator == "cpu" for config in self.study.configs)
        suited = SUBMITTED_AT_ONCE if self.submits else -1 if on_cpu else 1
        self.slots: int = effective_n_jobs(self.at_once or int(jobs) or suited)

    def run(self, seconds: float) -> Iterator[Job | None]:
        """Yields each job as it ends, and None while it waits. Jobs that are running at the end are stopped."""
        deadline, wanted = time.monotonic() + seconds, next_jobs(self.study.design, self.results)
        try:
            while time.monotonic() < deadline and (self.running or (wanted and not self.failures)):
                for job in wanted:
                    if job not in self.running and len(self.running) < self.slots and not self.failures:
                        self._start(job)
                time.sleep(POLL_SECONDS)
                yield None
                for job, worker in list(self.running.items()):
                    if (status := worker.poll()) is not None and self._collect(job, status):
                        wanted = next_jobs(self.study.design, self.results)
                        yield job
        finally:
            for worker in self.running.values():
                worker.stop()
            while self.running:
                self.running.popitem()[1].wait()

    def _start(self, job: Job) -> None:
        threads = None if self.submits else max(1, min(effective_n_jobs(-1) // self.slots, torch.get_num_threads()))
        config, folder = job_config(self.request, self.study, job, threads), self.study.folder_of(job)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / records.FAILURE).unlink(missing_ok=True)
        if self.submits:
            self.running[job] = SubmittedWorker.submit(config, folder, self.request.launcher, self.request.config_dir)
        else:
            self.running[job] = LocalWorker(config, folder)

    def _collect(self, job: Job, status: int) -> bool:
        """Whether the job has a result. One that was killed is started once more, from its last checkpoint."""
        del self.running[job]
        if score := self.study.result(job):
            self.results[job] = score
        elif (status < 0 or status in STOPPED) and job not in self.killed_once:
            self.killed_once.add(job)
        else:
            folder = self.study.folder_of(job)
            self.failures.append(f"{folder}: {cause_of_failure(folder, status)}")
        return score is not None


def conduct_in_turn(
    requests: Mapping[Path, Request],
    studies: list[Study],
    deadline: float,
    jobs: int | None,
    watch: Callable[[Conductor, float], None],
) -> list[str]:
    """Each study gets an even share of the time that is left when its turn comes. Returns any failures."""
    waiting = [study for study in studies if len(studies) == 1 or next_jobs(study.design, study.results())]
    for done, study in enumerate(waiting):
        conductor = Conductor(requests[study.folder], study, jobs)
        watch(conductor, (deadline - time.monotonic()) / (len(waiting) - done))
        if conductor.failures:
            return conductor.failures
    return []
