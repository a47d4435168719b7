"""Finds the runs and the studies under some folders, and reads them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from cipherseq.config.labels import difference, losses_compare
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.metrics.summary import above_the_floor
from cipherseq.report.paired import judge_once
from cipherseq.runs import records
from cipherseq.runs.folder import Metrics, read_config, read_metrics
from cipherseq.runs.loading import read_checkpoint
from cipherseq.study.folder import Study, score_of
from cipherseq.study.scores import DIVERGED, Score
from cipherseq.study.verdicts import Verdict


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    metrics: Metrics
    score: Score
    predictions: list[dict[str, Any]]  # empty if it was not decoded, and in an export that leaves them out
    curves: list[dict[str, float]]
    test_sets: dict[str, Score] = field(default_factory=dict)

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Without the times that other programs may have swollen."""
        figures = self.metrics.model_dump(exclude_unset=True)
        if self.metrics.was_held_up:
            figures["cost"] = {name: value for name, value in figures["cost"].items() if "second" not in name}
        return figures

    @property
    def comparison_key(self) -> tuple[str, ...]:
        """Runs are comparable only on the same corpus, split and protocol."""
        corpus, protocol = self.metrics.corpus, self.metrics.protocol
        key = (
            f"corpus {corpus.name} ({corpus.fingerprint})",
            f"recipe {protocol.recipe}",
            f"pieces of {protocol.piece_length} bytes" if protocol.piece_length else "one piece a line",
            f"lines cut to {protocol.cut_at} bytes" if protocol.cut_at else "uncut lines",
        )
        return key if protocol.bleu_tokenizer == "13a" else (*key, f"BLEU by {protocol.bleu_tokenizer}")


@dataclass
class Found:
    studies: list[Study] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)  # the finished ones that belong to no study
    diverged: list[Config] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on each run that is left out


def read_run(folder: Path) -> Run:
    predictions, curves, metrics = folder / records.PREDICTIONS, records.curves_in(folder), read_metrics(folder)
    require("bits_per_char" in metrics.test, "it has no test loss, as under score_test=none.")
    run = Run(
        folder,
        read_config(folder),
        metrics,
        score_of(folder, metrics),
        records.read_predictions(predictions) if predictions.exists() else [],
        records.read_curves(curves) if curves.exists() else [],
        {name: score_of(folder, metrics, name) for name in metrics.test_sets},
    )
    require(
        not predictions.exists() or len(run.predictions) == metrics.test["lines"],
        f"{predictions} does not have one row for each test line.",
    )
    return run


def folders_with(roots: Sequence[Path], *names: str) -> list[Path]:
    found = {path.parent.resolve(): path.parent for root in roots for name in names for path in root.rglob(name)}
    return sorted(found.values())


def check_unedited(config: Config, folder: Path) -> None:
    """A finished run's config says what was trained, as far as a checkpoint that opens can tell."""
    try:
        trained = read_checkpoint(folder / records.BEST).description.config
    except (OSError, CipherseqError):
        return
    changed = difference(config, trained, on_any_machine=True)
    require(not changed, f"it was trained with {changed}, and {records.CONFIG} now says otherwise. Undo the edit.")


def why_left_out(folder: Path) -> str:
    if failure := records.failure_of(folder):
        return f"{folder} failed: {failure}"
    return f"{folder} has not finished, and is left out."


@contextmanager
def left_out_if_damaged(folder: Path, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except CipherseqError as error:
        notes.append(f"{folder} is left out: {error}")


def find_runs(roots: Sequence[Path]) -> Found:
    for root in roots:
        require(root.is_dir(), f"{root} is not a folder.")
    found, studies = Found(), folders_with(roots, records.STUDY)
    for folder in studies:
        with left_out_if_damaged(folder, found.notes):
            found.studies.append(Study.read(folder))
    of_studies = {(folder / "runs").resolve() for folder in studies}
    for folder in folders_with(roots, records.CONFIG, records.METRICS, records.FAILURE):
        if of_studies.intersection(folder.resolve().parents):
            continue
        with left_out_if_damaged(folder, found.notes):
            if records.is_finished(folder):
                check_unedited(read_config(folder), folder)
                found.runs.append(read_run(folder))
                continue
            if records.has_diverged(folder):
                found.diverged.append(read_config(folder))
            found.notes.append(why_left_out(folder))
    require(
        found.runs or found.studies, " ".join([f"No finished run under {', '.join(map(str, roots))}.", *found.notes])
    )
    return found


Value = TypeVar("Value")
Points = tuple[Sequence[float], Sequence[float]]


@dataclass(frozen=True)
class Variant:
    label: str
    config: Config
    runs: list[Run] = field(default_factory=list)  # one for each seed that finished, in order
    diverged: list[int] = field(default_factory=list)  # the seeds that did not
    name: str = ""  # for a folder
    rate: float | None = None  # None until a study has found it

    def values(self, *keys: str) -> list[Any]:
        """A figure from each run's metrics.json, for the runs that have it."""
        found: list = [run.figures for run in self.runs]
        for key in keys:
            found = [node[key] for node in found if key in node]
        return found

    @property
    def decoded(self) -> "Variant":
        """With only the runs whose test lines were decoded."""
        return replace(self, runs=[run for run in self.runs if run.metrics.decoded])

    @property
    def bleu_tokenizer(self) -> str:
        """It is the same for all the runs of a comparison."""
        return self.runs[0].metrics.protocol.bleu_tokenizer

    @property
    def has_predictions(self) -> bool:
        return bool(self.runs) and all(run.predictions for run in self.runs)

    @property
    def at_floor(self) -> bool | None:
        """Whether it does hardly better than the task's own answer without skill. None if no run can tell."""
        each = map(above_the_floor, self.values("test"), self.values("baselines"))
        leads = [lead for lead in each if lead is not None]
        return sum(leads) < 0 if leads else None

    def scores(self, test_set: str | None = None) -> dict[int, Score]:
        """By seed."""
        finished = {run.config.seed: run.test_sets[test_set] if test_set else run.score for run in self.runs}
        return finished | dict.fromkeys(self.diverged, DIVERGED)


def paired(ours: Mapping[int, Value], base: Mapping[int, Value]) -> list[tuple[Value, Value]]:
    """Equal seeds go together, and then the rest in order, for as long as both sides have some."""
    shared = sorted(ours.keys() & base.keys())
    orders = (shared + sorted(side.keys() - shared) for side in (ours, base))
    return [(ours[a], base[b]) for a, b in zip(*orders, strict=False)]


def verdict_on(ours: Variant, base: Variant, alpha: float, test_set: str | None = None) -> Verdict:
    """One look at all the seeds that there are."""
    if not losses_compare(ours.config, base.config):
        return Verdict("unresolved", 0, withheld="a loss on whole words compares only under the same vocabulary")
    return judge_once(paired(ours.scores(test_set), base.scores(test_set)), alpha)
