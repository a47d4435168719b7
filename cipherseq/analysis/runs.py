"""Finds runs, pools those that differ only in their seed, and keeps apart those that cannot be compared."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.store import records
from cipherseq.store.folders import read_config, read_metrics
from cipherseq.store.schema import Metrics

EXPERIMENTS = {"c1": "C1 base", "c2": "C2 RoPE", "c3": "C3 GQA", "c4": "C4 RMSNorm", "c5": "C5 BLT"}
NOT_A_SETTING = ("seed", "data", "threads", "logger", "callbacks", "trainer.enable", "trainer.log")


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    metrics: Metrics
    predictions: list[dict[str, Any]]  # empty in an export that leaves them out
    curves: list[dict[str, float]]

    @property
    def overrides(self) -> list[str]:
        return [item for item in self.config.overrides if not item.lstrip("+").startswith(NOT_A_SETTING)]

    @property
    def comparison_key(self) -> tuple[str, ...]:
        """Runs are comparable only on the same corpus, split and protocol."""
        corpus, protocol = self.metrics.corpus, self.metrics.protocol
        return (
            f"corpus {corpus.name} ({corpus.fingerprint})",
            f"recipe {protocol.recipe}",
            f"pieces of {protocol.piece_length} bytes" if protocol.piece_length else "one piece a line",
            f"lines cut to {protocol.cut_at} bytes" if protocol.cut_at else "uncut lines",
        )


@dataclass(frozen=True)
class Variant:
    label: str
    runs: list[Run]  # one for each seed

    def values(self, *keys: str) -> list[float]:
        """A figure from each run's metrics.json, for the runs that have it."""
        found: list = [run.metrics.model_dump(exclude_unset=True) for run in self.runs]
        for key in keys:
            found = [node[key] for node in found if key in node]
        return found

    @property
    def has_predictions(self) -> bool:
        return all(run.predictions for run in self.runs)


@dataclass(frozen=True)
class Comparison:
    title: str
    variants: list[Variant]  # the base first


def read_run(folder: Path) -> Run:
    predictions, curves = folder / records.PREDICTIONS, folder / records.CURVES
    run = Run(
        folder,
        read_config(folder),
        read_metrics(folder),
        records.read_predictions(predictions) if predictions.exists() else [],
        records.read_curves(curves) if curves.exists() else [],
    )
    require(
        not predictions.exists() or len(run.predictions) == run.metrics.test["lines"],
        f"{predictions} does not have one row for each test line.",
    )
    return run


def find_runs(roots: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The finished runs under these folders, and a note on each one that is left out."""
    folders: dict[Path, Path] = {}
    for root in roots:
        require(root.is_dir(), f"{root} is not a folder.")
        for name in (records.CONFIG, records.METRICS, records.FAILURE):
            folders |= {path.parent.resolve(): path.parent for path in root.rglob(name)}
    runs, notes = [], []
    for folder in sorted(folders.values()):
        try:
            if records.is_finished(folder):
                runs.append(read_run(folder))
            elif (folder / records.FAILURE).exists():
                notes.append(f"{folder} failed: {(folder / records.FAILURE).read_text().strip()}")
            else:
                notes.append(f"{folder} has not finished, and is left out.")
        except CipherseqError as error:
            notes.append(f"{folder} is left out: {error}")
    require(runs, " ".join([f"No finished run under {', '.join(map(str, roots))}.", *notes]))
    return runs, notes


def label_of(overrides: list[str], common: set[str]) -> str:
    names = [item.removeprefix("experiment=") for item in overrides if item.startswith("experiment=")]
    rest = [item.removeprefix("model.").removeprefix("model/") for item in overrides if item not in common]
    parts = [EXPERIMENTS.get(name, name) for name in names] + [
        item for item in rest if not item.startswith("experiment=")
    ]
    return ", ".join(parts) or "default"


def pool_seeds(runs: list[Run], base: str | None, notes: list[str]) -> list[Variant]:
    by_settings: defaultdict[str, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        first = by_settings[json.dumps(run.config.learning_settings(), sort_keys=True)].setdefault(run.config.seed, run)
        if first is not run:
            notes.append(f"{run.folder} repeats the settings and seed of {first.folder}, and is not counted again.")
    common = set.intersection(*(set(run.overrides) for run in runs)) if len(by_settings) > 1 else set()
    variants: list[Variant] = []
    for seeds in by_settings.values():
        label = min((label_of(run.overrides, common) for run in seeds.values()), key=len)
        if any(variant.label == label for variant in variants):
            label += f" ({len(variants) + 1})"
        variants.append(Variant(label, [seeds[seed] for seed in sorted(seeds)]))
    return sorted(variants, key=lambda v: (v.label != base, v.label not in (EXPERIMENTS["c1"], "default"), v.label))


def group_runs(runs: list[Run], base: str | None, notes: list[str]) -> list[Comparison]:
    by_key: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
    for run in runs:
        by_key[run.comparison_key].append(run)
    comparisons = [Comparison(", ".join(key), pool_seeds(group, base, notes)) for key, group in by_key.items()]
    labels = [variant.label for comparison in comparisons for variant in comparison.variants]
    require(base is None or base in labels, f"No config is labelled {base!r}. Choose from: {'; '.join(labels)}")
    return comparisons
