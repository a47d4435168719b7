"""A study's folder: what it compares, where each of its runs lives, and what they have scored."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from cipherseq.config.labels import difference, labels_of, training_differences
from cipherseq.config.overrides import key_of
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.runs import records
from cipherseq.runs.folder import Metrics, advice_on_repeats, read_metrics
from cipherseq.study.design import Cost, Design, Results, Trial
from cipherseq.study.fits import fit_cell
from cipherseq.study.planner import Standing, plan
from cipherseq.study.scores import DIVERGED, Score
from cipherseq.study.verdicts import Verdict
from cipherseq.terminal import say
from cipherseq.values import Checked

NUMBER = r"\d+(\.\d+)?(e[-+]\d+)?"
TRIAL_NAME = re.compile(rf"(?P<name>.*?)(,budget=(?P<budget>{NUMBER}))?,rate=(?P<rate>{NUMBER}),seed=(?P<seed>\d+)")
SAME_COMMAND = "Run the command that began it, or choose another --output."
EARLIER_VERDICTS = "earlier-verdicts.json"
LENGTH = {"trainer.max_steps", "trainer.max_epochs"}


class StudyRecord(Checked):
    """study.json. It is written at every start, before the first run."""

    configs: dict[str, Config]  # before tuning, by the name that their folders begin with; the base is first
    steps: list[int]  # of each config, at a budget of 1
    fingerprint: str  # of the corpus
    across: str | None = None  # the setting that parts it from the studies beside it, as in model.width=64
    budgets: list[float]
    tuned: bool
    margin: float
    cost: Cost = "arithmetic"
    set_aside: dict[str, Config] = {}  # those of earlier starts, whose runs count again if they are asked for again
    recorded: list[dict[str, Any]] = []  # the rows of an earlier release's verdicts.json, which are not judged again


def score_of(folder: Path, metrics: Metrics, test_set: str | None = None) -> Score:
    """On the test split, or on one of the further test sets."""
    path, by_line = folder / records.LINE_LOSSES, None
    scores = metrics.test_sets.get(test_set, {}) if test_set else metrics.test
    if scores and path.exists():  # an older run may have none
        by_line = records.read_record(path).get(f"nats/{test_set}" if test_set else "nats")
        whole = isinstance(by_line, list) and all(isinstance(nats, float) for nats in by_line)
        require(whole and len(by_line or []) == scores["lines"], f"{path} does not have a loss for each line.")
    return Score(
        scores.get("bits_per_char", math.nan),
        np.array(by_line) if by_line else None,
        metrics.validation.get("bits_per_char"),
        None if test_set else metrics.unlearnt,
        metrics.cost.get("step_gflop"),
        metrics.step_seconds,
        metrics.hardware,
    )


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

    @cached_property
    def labels(self) -> list[str]:
        return labels_of(self.configs, self.record.tuned)

    @cached_property
    def design(self) -> Design:
        record, base = self.record, self.configs[0]
        rates = tuple(float(config.recipe.optimizer.get("lr", 0)) for config in self.configs)
        longer = frozenset(n for n, one in enumerate(self.configs) if set(training_differences(one, base)) <= LENGTH)
        steps, budgets = tuple(record.steps), tuple(record.budgets)
        return Design(rates, steps, budgets, record.tuned, base.seed, record.margin, record.cost, longer)

    def folder_of(self, trial: Trial) -> Path:
        name, budget = list(self.record.configs)[trial.config], "" if trial.budget == 1 else f",budget={trial.budget}"
        return self.folder / "runs" / f"{name}{budget},rate={trial.rate},seed={trial.seed}"

    def result(self, trial: Trial, test_set: str | None = None) -> Score | None:
        """None if the trial has yet to end."""
        folder = self.folder_of(trial)
        try:
            if not records.is_finished(folder):
                return DIVERGED if records.has_diverged(folder) else None
            metrics = read_metrics(folder)
            require(
                metrics.corpus.fingerprint == self.record.fingerprint,
                f"{folder} was trained on other data than its study. Restore the data.",
            )
            return score_of(folder, metrics, test_set)
        except CipherseqError as error:
            raise CipherseqError(f"{error} Delete {folder}, and the study will train it again.") from error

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

    def standing(self, results: Results) -> Standing:
        if not (ladders := self.recorded()):
            return plan(self.design, results)
        cells, tested = {}, [(trial, score) for trial, score in results.items() if score and not math.isnan(score.bits)]
        for budget, column in zip(self.design.budgets, zip(*ladders, strict=True), strict=True):
            for config, rate in enumerate([column[0].base_rate, *(found.rate for found in column)]):
                runs = tuple(run for run in tested if run[0][:3] == (config, budget, rate))
                cells[config, budget] = fit_cell(runs, tuned=False)
        return Standing(cells, ladders, [])

    def recorded(self, test_set: str | None = None) -> list[list[Verdict]]:
        """An earlier release's verdicts on each config, at each budget."""
        known = {field.name for field in fields(Verdict)}
        ladders = (row.get("budgets", [row]) for row in self.record.recorded if row.get("test_set") == test_set)
        return [[Verdict(**{key: row[key] for key in known & row.keys()}) for row in ladder] for ladder in ladders]


def has_begun(folder: Path) -> bool:
    """A study whose every trial failed at its start holds nothing, so a corrected command may take its folder."""
    return any(
        not (run / records.FAILURE).exists() or records.has_diverged(run) or (run / records.LAST).exists()
        for run in folder.glob("runs/*/")
        if any(run.iterdir())
    )


def is_edited(config: Config, earlier: Config) -> bool:
    """Whether they differ at most in their code."""
    return not difference(config.changed(code=earlier.code, edits=earlier.edits), earlier)


def named_in_folder(configs: Mapping[str, Config], known: Mapping[str, Config]) -> Iterator[tuple[str, Config]]:
    """A config that the folder knows takes over its runs, however it was typed. Any other gets a name of its own."""
    taken = {*known}
    for typed, config in configs.items():
        free = (name for n in count(1) if (name := f"{typed}-{n}" if n > 1 else typed) not in taken)
        name = next((name for name, earlier in known.items() if not difference(config, earlier)), "") or next(free)
        taken.add(name)
        yield name, config


def check_related(record: StudyRecord, stored: Study, known: Mapping[str, Config]) -> None:
    """A command that has nothing in common with a folder's study was meant for another folder."""
    ours, theirs, holds = next(iter(record.configs.values())), stored.configs[0], f"{stored.folder} holds a study"
    is_same = stored.record.fingerprint == record.fingerprint
    require(is_same, f"{holds} on other data.{advice_on_repeats(ours, theirs)} {SAME_COMMAND}")
    shares = any(is_edited(config, other) for config in record.configs.values() for other in known.values())
    require(shares, f"{holds} that shares no config with this. Its base has {difference(ours, theirs)}. {SAME_COMMAND}")


def open_study(record: StudyRecord, folder: Path, asked: Collection[str] = ()) -> Study:
    """Begin it, or go on with it, with more configs or fewer.

    Recorded verdicts stand, unless the configs have changed, or one of the flags that were `asked` for by name.
    """
    if (folder / records.STUDY).exists():
        stored = Study.read(folder)
        earlier, known = stored.record, stored.record.configs | stored.record.set_aside
        if has_begun(folder):
            check_related(record, stored, known)
        configs = dict(named_in_folder(record.configs, known))
        record = record.changed(configs=configs, set_aside={n: one for n, one in known.items() if n not in configs})
        verdicts = [found for ladder in stored.recorded() for found in ladder]
        has_ended = verdicts and all(found.decided or not found.more_seeds for found in verdicts)
        asks_anew = "cost" in asked or any(getattr(record, flag) != getattr(earlier, flag) for flag in asked)
        if has_ended and has_begun(folder) and not asks_anew and list(configs) == list(earlier.configs):
            record = earlier.changed(across=record.across)
        elif verdicts:
            records.write_record(folder / EARLIER_VERDICTS, {"comparisons": earlier.recorded})
            say(f"This study is now judged in rounds. An earlier version's verdicts are in {folder / EARLIER_VERDICTS}")
    records.write_record(folder / records.STUDY, record.model_dump())
    return Study(folder, record)


def check_no_other_study(output: Path, across: str | None) -> None:
    """One report stands for all the studies in a folder, so they must run across the same setting."""
    for path in [*output.glob(records.STUDY), *output.glob(f"*/{records.STUDY}")]:
        if path.parent == output:
            require(not across or not has_begun(output), f"{output} holds a study without --across. {SAME_COMMAND}")
        elif theirs := (record := records.read_record(path)).get("across"):
            key = key_of(theirs)
            require(key == key_of(across or ""), f"{output} holds a study across {key}. {SAME_COMMAND}")
            if record.get("recorded"):  # they may so far stand only in the verdicts.json that is about to be replaced
                records.write_record(path, record)
