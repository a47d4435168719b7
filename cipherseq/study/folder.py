"""A study's folder: what it compares, where each of its runs lives, and what they have scored."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from cipherseq.config.labels import difference, labels_of
from cipherseq.config.schema import Config
from cipherseq.config.values import Checked
from cipherseq.errors import CipherseqError, require
from cipherseq.runs import migrations, records
from cipherseq.runs.folder import Metrics, advice_on_repeats, read_metrics
from cipherseq.study.planner import Design, Trial, next_trials
from cipherseq.study.verdicts import Score

TRIAL_NAME = re.compile(r"(?P<name>.*),rate=(?P<rate>\d+(\.\d+)?(e[-+]\d+)?),seed=(?P<seed>\d+)")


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
    if path.exists():  # an older run may have none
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
        record = StudyRecord.parse(migrations.study(records.read_record(path)), path)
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

    def folder_of(self, trial: Trial) -> Path:
        return self.folder / "runs" / f"{list(self.record.configs)[trial.config]},rate={trial.rate},seed={trial.seed}"

    def result(self, trial: Trial) -> Score | None:
        """None if the trial has yet to end."""
        try:
            return self._score(trial, self.folder_of(trial))
        except CipherseqError as error:
            raise CipherseqError(
                f"{error} Delete {self.folder_of(trial)}, and the study will train it again."
            ) from error

    def _score(self, trial: Trial, folder: Path) -> Score | None:
        if not records.is_finished(folder):
            return Score(math.inf) if migrations.has_diverged(folder) else None
        metrics = read_metrics(folder)
        require(
            metrics.corpus.fingerprint == self.record.fingerprint,
            f"{folder} was trained on other data than its study. Restore the data.",
        )
        if trial.seed == self.design.tuning_seed:
            return Score(metrics.validation["bits_per_char"])
        return score_of(folder, metrics)

    def trials(self) -> list[Trial]:
        """Those that have a folder."""
        names = list(self.record.configs)
        matches = (TRIAL_NAME.fullmatch(folder.name) for folder in sorted(self.folder.glob("runs/*")))
        return [
            Trial(names.index(m["name"]), float(m["rate"]), int(m["seed"])) for m in matches if m and m["name"] in names
        ]

    def results(self) -> dict[Trial, Score]:
        return {trial: score for trial in self.trials() if (score := self.result(trial))}

    def is_over(self) -> bool:
        return not next_trials(self.design, self.results())


def has_begun(folder: Path) -> bool:
    """A study whose every trial failed at its start holds nothing, so a corrected command may take its folder."""
    return any(
        not (run / records.FAILURE).exists() or migrations.has_diverged(run) or (run / records.LAST).exists()
        for run in folder.glob("runs/*/")
    )


def open_study(record: StudyRecord, folder: Path, margin: float | None) -> Study:
    """Begin it, or go on with it. The margin may change, because no interval depends on it."""
    stored = Study.read(folder).record if (folder / records.STUDY).exists() else record
    earlier = stored if has_begun(folder) else record
    advice = "Run the command that began it, or choose another --output."
    names = list(earlier.configs)
    require(names == list(record.configs), f"{folder} holds a study of {'; '.join(names)}. {advice}")
    repeats = advice_on_repeats(record.configs[names[0]], earlier.configs[names[0]])
    require(earlier.fingerprint == record.fingerprint, f"{folder} holds a study on other data.{repeats} {advice}")
    for name, config in record.configs.items():
        changed = difference(config, earlier.configs[name])
        require(not changed, f"{folder} holds a study in which {name} has {changed}. {advice}")
    record = record.changed(margin=margin or earlier.margin)
    records.write_record(folder / records.STUDY, record.model_dump())
    return Study(folder, record)
