"""A study's folder: what it compares, where each of its runs lives, and what they have scored."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from cipherseq.config.labels import labels_of
from cipherseq.config.schema import Config
from cipherseq.config.values import Checked
from cipherseq.errors import CipherseqError, require
from cipherseq.store import records
from cipherseq.store.folders import read_metrics
from cipherseq.store.schema import Metrics
from cipherseq.studies.planner import Design, Job
from cipherseq.studies.verdicts import Score

JOB_NAME = re.compile(r"(?P<name>.*),rate=(?P<rate>\d+(\.\d+)?(e[-+]\d+)?),seed=(?P<seed>\d+)")


class StudyRecord(Checked):
    """study.json. It is written before the first run, and only its margin can change afterwards."""

    configs: dict[str, Config]  # before tuning, by the name that their folders begin with; the base is first
    fingerprint: str  # of the corpus
    tuned: bool
    margin: float


def score_of(folder: Path, metrics: Metrics, test_set: str | None = None) -> Score:
    """On the test split, or on one of the further test sets."""
    path, by_line = folder / records.LINE_LOSSES, None
    scores = metrics.test_sets[test_set] if test_set else metrics.test
    if path.exists():  # runs of release 0.1 have none
        by_line = records.read_record(path).get(f"nats/{test_set}" if test_set else "nats")
        whole = isinstance(by_line, list) and all(isinstance(nats, float) for nats in by_line)
        require(whole and len(by_line or []) == scores["lines"], f"{path} does not have a loss for each line.")
    return Score(scores["bits_per_char"], by_line)


@dataclass(frozen=True)
class Study:
    folder: Path
    record: StudyRecord

    @classmethod
    def read(cls, folder: Path) -> "Study":
        path = folder / records.STUDY
        record = StudyRecord.parse(records.read_record(path), path)
        require(len(record.configs) > 1, f"{path} is damaged: it has fewer than two configs.")
        return cls(folder, record)

    @property
    def configs(self) -> list[Config]:
        return list(self.record.configs.values())

    @property
    def labels(self) -> list[str]:
        return labels_of(self.configs, self.record.tuned)

    @property
    def design(self) -> Design:
        rates = tuple(float(config.recipe.optimizer.get("lr", 0)) for config in self.configs)
        return Design(rates, self.record.tuned, self.configs[0].seed, self.record.margin)

    def folder_of(self, job: Job) -> Path:
        return self.folder / "runs" / f"{list(self.record.configs)[job.config]},rate={job.rate},seed={job.seed}"

    def result(self, job: Job) -> Score | None:
        """None if the job has yet to end."""
        try:
            return self._score(job, self.folder_of(job))
        except CipherseqError as error:
            raise CipherseqError(f"{error} Delete {self.folder_of(job)}, and the study will train it again.") from error

    def _score(self, job: Job, folder: Path) -> Score | None:
        if not records.is_finished(folder):
            return Score(math.inf) if records.has_diverged(folder) else None
        metrics = read_metrics(folder)
        require(
            metrics.corpus.fingerprint == self.record.fingerprint,
            f"{folder} was trained on other data than its study. Restore the data.",
        )
        if job.seed == self.design.tuning_seed:
            return Score(metrics.validation["bits_per_char"])
        return score_of(folder, metrics)

    def jobs(self) -> list[Job]:
        """Those that have a folder."""
        names = list(self.record.configs)
        matches = (JOB_NAME.fullmatch(folder.name) for folder in sorted(self.folder.glob("runs/*")))
        return [
            Job(names.index(m["name"]), float(m["rate"]), int(m["seed"])) for m in matches if m and m["name"] in names
        ]

    def results(self) -> dict[Job, Score]:
        return {job: score for job in self.jobs() if (score := self.result(job))}
