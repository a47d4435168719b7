"""The jobs of a multirun: skipped if finished, resumed if not, and every failure listed at the end."""

import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from cipherseq.config.checks import check_new_run
from cipherseq.config.compose import typed
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.jobs.runner import Job, Launcher, Runner
from cipherseq.runs import migrations, records
from cipherseq.terminal import say


def note_sweep(path: Path, overrides: list[str]) -> None:
    """Hydra keeps only the latest multirun, and a report takes its base from the first."""
    earlier = records.read_record(path).get("sweeps", []) if path.exists() else []
    if overrides not in earlier:
        records.write_record(path, {"sweeps": [*earlier, overrides]})


class HandOver(Callback):
    """Makes Hydra pass every job to this process. The user's launcher stays in each job's config, for our runner."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        config.hydra.launcher = {"_target_": "hydra._internal.core_plugins.basic_launcher.BasicLauncher"}
        try:
            note_sweep(Path(config.hydra.sweep.dir, records.SWEEPS), list(config.hydra.overrides.task))
        except CipherseqError as error:  # Hydra would turn it into a warning
            sys.exit(f"Error: {error}")


def is_done(job: Job) -> bool:
    if not records.is_finished(job.folder):
        return False
    from cipherseq.runs.build import has_finished_as  # slow to import

    return has_finished_as(job.config, job.folder)


@dataclass
class Sweep:
    """Hydra composes each job and hands it over. None starts until all are known."""

    jobs: list[Job] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    hydra: HydraConf | None = None

    def add(self, composed: DictConfig, hydra: HydraConf, folder: Path) -> None:
        self.hydra, overrides = hydra, list(hydra.overrides.task)
        folder = migrations.job_folder(folder, overrides)
        try:
            job = Job(typed(Config, composed, overrides), folder, dict(hydra.job.env_set))
            check_new_run(job.config)
            if is_done(job):
                say(f"{folder}: finished earlier, skipped")
            else:
                self.jobs.append(job)
        except CipherseqError as error:
            records.record_failure(folder, str(error))
            self.failures.append(f"{folder}: {error}")

    def run(self) -> None:
        if self.hydra is None:  # it was no multirun
            return
        launcher = Launcher(cast(dict[str, Any], OmegaConf.to_container(self.hydra.launcher, resolve=True)))
        slots = len(self.jobs) + 1 if launcher.cluster else launcher.settings.get("n_jobs", 1)
        started = time.monotonic()
        with Runner(launcher, slots) as runner:
            runner.queued += self.jobs
            say(f"{len(self.jobs):,} jobs to run. Each writes its output to {records.LOG} in its folder.")
            while runner.jobs:
                for job, failure in runner.poll():
                    say(f"{job.folder}: {'FAILED' if failure else 'done'} after {time.monotonic() - started:.0f} s")
                    if failure:
                        self.failures.append(f"{job.folder}: {failure}")
        require(not self.failures, "\n  ".join([f"{len(self.failures)} of the sweep's jobs failed:", *self.failures]))
