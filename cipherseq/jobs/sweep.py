"""The jobs of a multirun: skipped if finished, resumed if not, and every failure listed at the end."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from cipherseq.config.compose import composed_again
from cipherseq.config.overrides import SHORT_NAME, job_digest, job_name, short_job_name
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.jobs.runner import Job, Launcher, Runner
from cipherseq.runs import migrations, records
from cipherseq.runs.checks import check_new_run
from cipherseq.runs.corpora import has_finished_as
from cipherseq.runs.recipes import config_for_its_data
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
    return records.is_finished(job.folder) and has_finished_as(job.config, job.folder)


def shortened(folder: Path, overrides: list[str], shared: set[str]) -> Path:
    """In place of the folder that Hydra has just made, if that has our own name and the name is long."""
    if folder.name != job_name(overrides) or len(folder.name) <= SHORT_NAME:
        return folder
    with suppress(OSError):  # it holds a run
        folder.rmdir()
    earlier = [*migrations.job_folders(folder.parent, overrides), *folder.parent.glob(f"*-{job_digest(overrides)}")]
    return next(filter(Path.is_dir, earlier), folder.with_name(short_job_name(overrides, shared)))


@dataclass
class Sweep:
    """Hydra composes each job and hands it over. None starts until all are known."""

    composed: list[tuple[list[str], Path, Config | CipherseqError]] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    hydra: HydraConf | None = None
    say_once: Callable[[str], None] = field(default_factory=lambda: cache(say))

    def add(self, composed: DictConfig, hydra: HydraConf, folder: Path) -> None:
        self.hydra, overrides = hydra, list(hydra.overrides.task)
        try:
            config = config_for_its_data(partial(composed_again, hydra), overrides, self.say_once, composed)
            self.composed.append((overrides, folder, config))
        except CipherseqError as error:
            self.composed.append((overrides, folder, error))

    def _queue(self, config: Config | CipherseqError, folder: Path, environment: dict[str, str]) -> None:
        try:
            if isinstance(config, CipherseqError):
                raise config
            check_new_run(config)
            if is_done(job := Job(config, folder, environment)):
                say(f"{folder}: finished earlier, skipped")
            else:
                self.jobs.append(job)
        except CipherseqError as error:
            records.record_failure(folder, str(error))
            self.failures.append(f"{folder}: {error}")

    def run(self) -> None:
        if self.hydra is None:  # it was no multirun
            return
        shared = set.intersection(*(set(overrides) for overrides, _, _ in self.composed))
        for overrides, folder, config in self.composed:
            self._queue(config, shortened(folder, overrides, shared), dict(self.hydra.job.env_set))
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
