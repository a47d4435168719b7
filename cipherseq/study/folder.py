"""A study's folder: what it compares, where each of its runs lives, and what they have scored."""

import math
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cipherseq.config.labels import difference, labels_of, training_differences
from cipherseq.config.overrides import key_of
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.runs import records
from cipherseq.runs.folder import Metrics, advice_on_repeats, read_metrics
from cipherseq.study.design import Design, Results, Trial
from cipherseq.study.intervals import Score
from cipherseq.study.planner import Standing, plan
from cipherseq.study.tuning import Tuning
from cipherseq.study.verdicts import Verdict, failures
from cipherseq.values import Checked

NUMBER = r"\d+(\.\d+)?(e[-+]\d+)?"
TRIAL_NAME = re.compile(rf"(?P<name>.*?)(,budget=(?P<budget>{NUMBER}))?,rate=(?P<rate>{NUMBER}),seed=(?P<seed>\d+)")
SAME_COMMAND = "Run the command that began it, or choose another --output."
LENGTH = {"trainer.max_steps", "trainer.max_epochs"}


class StudyRecord(Checked):
    """study.json. It is written before the first run."""

    configs: dict[str, Config]  # before tuning, by the name that their folders begin with; the base is first
    steps: list[int]  # of each config, at a budget of 1
    fingerprint: str  # of the corpus
    across: str | None = None  # the setting that parts it from the studies beside it, as in model.width=64
    # These follow the flags of the latest start.
    budgets: list[float]
    tuned: bool
    margin: float
    recorded: list[dict[str, Any]] = []  # the verdicts of an earlier release, which are not judged again


def score_of(folder: Path, metrics: Metrics, test_set: str | None = None) -> Score:
    """On the test split, or on one of the further test sets."""
    path, by_line = folder / records.LINE_LOSSES, None
    scores = metrics.test_sets[test_set] if test_set else metrics.test
    if path.exists():  # an older run may have none
        by_line = records.read_record(path).get(f"nats/{test_set}" if test_set else "nats")
        whole = isinstance(by_line, list) and all(isinstance(nats, float) for nats in by_line)
        require(whole and len(by_line or []) == scores["lines"], f"{path} does not have a loss for each line.")
    yardstick, gflop = metrics.cost.get("yardstick_seconds"), metrics.cost.get("step_gflop")
    step_time = metrics.step_seconds and metrics.step_seconds / (yardstick or 1)
    return Score(scores["bits_per_char"], by_line, step_time, metrics.unlearnt, gflop, bool(yardstick))


@dataclass(frozen=True)
class Study:
    folder: Path
    record: StudyRecord

    @classmethod
    def read(cls, folder: Path) -> "Study":
        path = folder / records.STUDY
        record = StudyRecord.parse(records.read_record(path), path)
        whole = len(record.steps) == len(record.configs) > 1 and record.budgets
        require(whole, f"{path} is damaged: it needs two configs, their steps and a budget.")
        return cls(folder, record)

    @property
    def configs(self) -> list[Config]:
        return list(self.record.configs.values())

    @property
    def labels(self) -> list[str]:
        return labels_of(self.configs, self.record.tuned)

    @cached_property
    def design(self) -> Design:
        record, base = self.record, self.configs[0]
        rates = tuple(float(config.recipe.optimizer.get("lr", 0)) for config in self.configs)
        longer = frozenset(n for n, one in enumerate(self.configs) if set(training_differences(one, base)) <= LENGTH)
        return Design(rates, (*record.steps,), (*record.budgets,), record.tuned, base.seed, record.margin, longer)

    def folder_of(self, trial: Trial) -> Path:
        name, budget = list(self.record.configs)[trial.config], "" if trial.budget == 1 else f",budget={trial.budget}"
        return self.folder / "runs" / f"{name}{budget},rate={trial.rate},seed={trial.seed}"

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
            return Score(math.inf) if records.has_diverged(folder) else None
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
        found = (
            Trial(names.index(m["name"]), float(m["budget"] or 1), float(m["rate"]), int(m["seed"]))
            for m in matches
            if m and m["name"] in names
        )
        return [trial for trial in found if trial.budget in self.record.budgets]

    def results(self) -> dict[Trial, Score]:
        return {trial: score for trial in self.trials() if (score := self.result(trial))}

    def standing(self, results: Results) -> Standing:
        return self._as_recorded(results) if self.record.recorded else plan(self.design, results)

    def _as_recorded(self, results: Results) -> Standing:
        verdicts, first = self.recorded_verdicts(), self.design.tuning_seed
        rates = [verdicts[0].base_rate, *(found.rate for found in verdicts)]
        tunings = [
            {1.0: Tuning({t.rate: results[t] for t in sorted(results) if (t.config, t.seed) == (config, first)}, rate)}
            for config, rate in enumerate(rates)
        ]
        counted = {trial for trial in results if trial.seed != first and trial.rate == rates[trial.config]}
        base, *others = ([results[t] for t in sorted(counted) if t.config == n] for n in range(len(rates)))
        ladders = [
            [replace(found, failed=failures(ours[: found.seeds]), base_failed=failures(base[: found.seeds]))]
            for found, ours in zip(verdicts, others, strict=True)
        ]
        return Standing(tunings, ladders, counted, {})

    def recorded_verdicts(self, test_set: str | None = None) -> list[Verdict]:
        known = {field.name for field in fields(Verdict)}
        rows = (row for row in self.record.recorded if row.get("test_set") == test_set)
        return [Verdict(**{key: row[key] for key in known & row.keys()}) for row in rows]


def has_begun(folder: Path) -> bool:
    """A study whose every trial failed at its start holds nothing, so a corrected command may take its folder."""
    return any(
        not (run / records.FAILURE).exists() or records.has_diverged(run) or (run / records.LAST).exists()
        for run in folder.glob("runs/*/")
    )


def open_study(record: StudyRecord, folder: Path, asks_anew: bool = False) -> Study:
    """Begin it, or go on with it. A finished one keeps its recorded verdicts, unless a flag `asks_anew`."""
    stored = Study.read(folder).record if (folder / records.STUDY).exists() else record
    earlier = stored if has_begun(folder) else record
    names = list(earlier.configs)
    require(names == list(record.configs), f"{folder} holds a study of {'; '.join(names)}. {SAME_COMMAND}")
    repeats = advice_on_repeats(record.configs[names[0]], earlier.configs[names[0]])
    require(earlier.fingerprint == record.fingerprint, f"{folder} holds a study on other data.{repeats} {SAME_COMMAND}")
    for name, config in record.configs.items():
        changed = difference(config, earlier.configs[name])
        require(not changed, f"{folder} holds a study in which {name} has {changed}. {SAME_COMMAND}")
    recorded = Study(folder, earlier).recorded_verdicts()
    if recorded and not asks_anew and all(found.decided or found.withheld for found in recorded):
        record = earlier.changed(across=record.across)
    records.write_record(folder / records.STUDY, record.model_dump())
    return Study(folder, record)


def check_no_other_study(output: Path, across: str | None) -> None:
    """One report stands for all the studies in a folder, so they must run across the same setting."""
    for path in [*output.glob(records.STUDY), *output.glob(f"*/{records.STUDY}")]:
        if path.parent == output:
            require(not across or not has_begun(output), f"{output} holds a study without --across. {SAME_COMMAND}")
        elif theirs := records.read_record(path).get("across"):
            key = key_of(theirs)
            require(key == key_of(across or ""), f"{output} holds a study across {key}. {SAME_COMMAND}")
