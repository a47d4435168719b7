"""Configs side by side, with their runs and their verdicts: those of a study, and those of loose runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import yaml
from hydra.errors import HydraException

from cipherseq.config.labels import experiment_of, labels_of, settings_of
from cipherseq.config.overrides import choices_of, job_name, key_of
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import MARGIN
from cipherseq.report.runs import (
    Found,
    Run,
    Variant,
    find_runs,
    left_out_if_damaged,
    read_run,
    verdict_on,
    why_left_out,
)
from cipherseq.runs import records
from cipherseq.study.design import Trial
from cipherseq.study.fits import Cell, Place
from cipherseq.study.folder import Study
from cipherseq.study.planner import FEWEST_ROUNDS, NOMINAL_ERROR_RATE, cells_of, comparisons_of
from cipherseq.study.scores import ERROR_RATE, Score
from cipherseq.study.sentences import sentence
from cipherseq.study.verdicts import Verdict, headline

ONE_SEED = "No verdict is possible, because one seed says nothing about noise."


@dataclass(frozen=True)
class Comparison:
    title: str
    variants: list[Variant]  # the base first; in a study, with the runs near the best rate at the budget that it shows
    ladders: list[list[Verdict]]  # on each of the others, at each budget
    on_test_sets: dict[str, list[Verdict]]  # for each further test set, on each of the others
    margin: float = MARGIN
    notes: list[str] = field(default_factory=list)
    # Only a study has these.
    study: Study | None = None
    cells: Mapping[Place, Cell] = field(default_factory=dict)

    @property
    def across(self) -> str | None:
        return self.study.record.across if self.study else None

    @property
    def verdicts(self) -> list[Verdict]:
        return list(map(headline, self.ladders))

    @property
    def judged(self) -> list[tuple[Variant, list[Verdict]]]:
        return list(zip(self.variants[1:], self.ladders, strict=True))

    @property
    def answers(self) -> list[str]:
        return [sentence(other.label, self.variants[0].label, ladder) for other, ladder in self.judged]

    @property
    def trained(self) -> list[Variant]:
        return [variant for variant in self.variants if variant.runs]

    @property
    def decoded(self) -> list[Variant]:
        return [variant.decoded for variant in self.variants if variant.decoded.runs]

    @property
    def predicted(self) -> list[Variant]:
        return [variant for variant in self.decoded if variant.has_predictions]

    @property
    def has_seeds(self) -> bool:
        """Whether a verdict is possible, now or as a study goes on."""
        return bool(self.study) or any(
            min(len(one.scores()), len(self.variants[0].scores())) > 1 for one in self.variants[1:]
        )

    @property
    def floor_notes(self) -> list[str]:
        """Who has not learnt the task, and who then has."""
        failed, learnt = ([one.label for one in self.variants if one.at_floor is side] for side in (True, False))
        if not failed:
            return []
        said = f"These are at the task's floor, so they have not learnt it: {'; '.join(failed)}."
        others = f" These do better than the floor: {'; '.join(learnt)}." if learnt else ""
        return [f"{said} A verdict between two of them says nothing about the task.{others}"]

    @property
    def cut_caveat(self) -> str:
        recipe = self.variants[0].config.recipe
        length = min(filter(None, (recipe.piece_length, recipe.cut_at)), default=None)
        said = f" On {self.corpus}, no input was over {length} bytes, so this says nothing about longer inputs."
        return said if length and self.on_test_sets else ""

    @property
    def corpus(self) -> str:
        """Empty until a run has finished."""
        return next((run.metrics.corpus.name for variant in self.variants for run in variant.runs), "")


def further_verdicts(variants: list[Variant]) -> dict[str, list[Verdict]]:
    """All further test sets share an error rate of their own."""
    base, *others = variants
    names = list(base.runs[0].test_sets) if base.runs else []
    alpha = ERROR_RATE / max(1, len(names) * len(others))
    return {name: [verdict_on(other, base, alpha, name) for other in others] for name in names}


def variant_of(study: Study, index: int, cell: Cell, notes: list[str]) -> Variant:
    """With the runs near its best rate. If none of those kept its model, the nearest that did stands in for them."""
    name, config = list(study.record.configs.items())[index]
    variant = Variant(
        study.labels[index], config, name=name, rate=cell.rate if study.design.tuned else study.design.rates[index]
    )
    trials = [trial for trial, _ in cell.near]
    kept = [trial for trial, _ in cell.sound if records.checkpoints_in(study.folder_of(trial))]
    if kept and not {*kept} & {*trials}:
        trials.append(min(kept, key=lambda trial: abs(math.log(trial.rate / (variant.rate or 1)))))
    for trial in sorted(trials, key=lambda trial: trial.seed):
        if records.is_finished(study.folder_of(trial)):
            with left_out_if_damaged(study.folder_of(trial), notes):  # of the tables; its score is whole
                variant.runs.append(read_run(study.folder_of(trial)))
        else:
            variant.diverged.append(trial.seed)
    return variant


def on_test_set(study: Study, trials: Sequence[Trial], name: str, error_rate: float) -> list[Verdict]:
    """By the same fit, on the loss, and at the one budget that the tables show."""
    if recorded := study.recorded(name):
        return list(map(headline, recorded))
    design = replace(study.design, budgets=(study.design.shown,))
    cells = cells_of(design, {trial: study.result(trial, name) for trial in trials if trial.budget == design.shown})
    return [one.verdict(max(0, FEWEST_ROUNDS - one.rounds)) for one in comparisons_of(design, cells, error_rate)]


def comparison_of(study: Study) -> Comparison:
    results: dict[Trial, Score | None] = {}
    notes: list[str] = []
    for trial in study.trials():
        with left_out_if_damaged(study.folder_of(trial), notes):
            results[trial] = study.result(trial)
    standing, shown = study.standing(results), study.design.shown
    variants = [variant_of(study, n, standing.cells[n, shown], notes) for n in range(len(study.configs))]
    notes += [why_left_out(one) for one in map(study.folder_of, standing.wanted) if records.failure_of(one)]
    names = list(variants[0].runs[0].test_sets) if variants[0].runs else []
    further = {name: on_test_set(study, list(results), name, NOMINAL_ERROR_RATE / len(names)) for name in names}
    if study.record.recorded:
        notes.append("An earlier version recorded these verdicts, by its own rule.")
    title, margin = f"a study of {len(variants)} configs", study.record.margin
    return Comparison(title, variants, standing.verdicts, further, margin, notes, study, standing.cells)


NOT_A_SETTING = ("seed", "data", "threads", "logger", "callbacks", "trainer.enable", "trainer.log")


def typed_settings(config: Config) -> list[str]:
    return [item for item in config.overrides if not item.lstrip("+").startswith(NOT_A_SETTING)]


def lists_of_sweeps(folder: Path) -> list[list[list[str]]]:
    """For each multirun into this folder, oldest first: its values of the keys that any of them varied."""
    with suppress(OSError, ValueError, yaml.YAMLError, HydraException, CipherseqError, LookupError, TypeError):
        sweeps = list(map(choices_of, records.sweeps_in(folder)))
        uses = Counter(map(key_of, {value for choices in sweeps for values in choices for value in values}))
        varied = {key for key, count in uses.items() if count > 1} - {"seed"}
        return [[values for values in choices if key_of(values[0]) in varied] for choices in sweeps]
    return []


def place_in(sweeps: list[list[list[str]]], variant: Variant) -> tuple[int, ...]:
    """The first multirun that holds it, and its place in each of that one's lists. Empty if none holds it."""
    typed = {override for run in variant.runs for override in run.config.overrides}
    for number, lists in enumerate(sweeps):
        places = [next((n for n, value in enumerate(values) if value in typed), -1) for values in lists]
        if -1 not in places:
            return number, *places
    return ()


def in_order(variants: list[Variant]) -> list[Variant]:
    """The order of their multirun's lists. Without one: C1, then the config with the fewest overrides."""
    variants = sorted(
        variants,
        key=lambda variant: (
            experiment_of(variant.config)[0] or "~",
            len(typed_settings(variant.config)),
            typed_settings(variant.config),
        ),
    )
    for folder in sorted({run.folder.parent for variant in variants for run in variant.runs}):
        place = partial(place_in, lists_of_sweeps(folder))
        if all(map(place, variants)):
            return sorted(variants, key=place)
    return variants


def data_of(config: Config) -> dict[str, object]:
    """A run that diverged has no fingerprint. Without repeats, a stored run's split is that of a new one."""
    return dict(config.data) | {"drop_repeats": None}


def pool_seeds(runs: list[Run], found: Found) -> list[Variant]:
    settings = [settings_of(run.config) for run in runs]
    by_settings: defaultdict[int, dict[int, Run]] = defaultdict(dict)
    for run, own in zip(runs, settings, strict=True):
        first = by_settings[settings.index(own)].setdefault(run.config.seed, run)
        if first is not run:
            found.notes.append(
                f"{run.folder} repeats the settings and seed of {first.folder}, and is not counted again."
            )
    variants = []
    for seeds in by_settings.values():
        config = seeds[min(seeds)].config
        alike = (other for other in found.diverged if settings_of(other) == settings_of(config))
        diverged = sorted({other.seed for other in alike if data_of(other) == data_of(config)} - seeds.keys())
        rate = config.recipe.optimizer.get("lr")
        variants.append(Variant("", config, [seeds[seed] for seed in sorted(seeds)], diverged, rate=rate))
    return in_order(variants)


def labelled(variants: list[Variant]) -> list[Variant]:
    labels = labels_of([variant.config for variant in variants])
    names = (job_name([label.replace(", ", ",").replace(" ", "-").lower()]) for label in labels)
    return [replace(one, label=label, name=name) for one, label, name in zip(variants, labels, names, strict=True)]


def with_base(variants: list[Variant], base: str | None) -> list[Variant]:
    variants = labelled(variants)
    chosen = [variant for variant in variants if variant.label == base]
    return labelled(sorted(variants, key=lambda variant: variant is not chosen[0])) if chosen else variants


def group_runs(found: Found, base: str | None) -> list[Comparison]:
    by_key: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
    for run in found.runs:
        by_key[run.comparison_key].append(run)
    pooled = {key: pool_seeds(runs, found) for key, runs in by_key.items()}
    labels = [variant.label for variants in pooled.values() for variant in labelled(variants)]
    require(base is None or base in labels, f"No config is labelled {base!r}. Choose from: {'; '.join(labels)}")
    comparisons = []
    for key, variants in pooled.items():
        first, *others = with_base(variants, base)
        ladders = [[verdict_on(other, first, ERROR_RATE / len(others))] for other in others]
        comparisons.append(Comparison(", ".join(key), [first, *others], ladders, further_verdicts([first, *others])))
    return comparisons


@dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison]
    notes: list[str]


def findings_in(folders: Sequence[Path], base: str | None = None) -> Findings:
    found = find_runs(folders)
    studies = list(map(comparison_of, found.studies))
    if base in [study.variants[0].label for study in studies] and not found.runs:
        base = None
    require(base is None or found.runs, "A study keeps the base that it began with, so it takes no --base.")
    return Findings(studies + group_runs(found, base), found.notes)
