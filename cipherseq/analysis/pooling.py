"""For runs that belong to no study: pools those that differ only in their seed, chooses a base, and judges the rest."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml
from hydra.errors import HydraException

from cipherseq.analysis.comparisons import Comparison
from cipherseq.analysis.runs import Found, Run
from cipherseq.analysis.variants import Variant
from cipherseq.config.labels import EXPERIMENTS, experiment_of, labels_of
from cipherseq.config.schema import Config
from cipherseq.config.sweeps import choices_of, job_name, key_of
from cipherseq.errors import CipherseqError, require
from cipherseq.studies.verdicts import Pair, Score, judge, share_of_errors

NOT_A_SETTING = ("seed", "data", "threads", "logger", "callbacks", "trainer.enable", "trainer.log")


def typed_settings(config: Config) -> list[str]:
    return [item for item in config.overrides if not item.lstrip("+").startswith(NOT_A_SETTING)]


def typed_labels(variant: Variant, variants: Sequence[Variant]) -> set[str]:
    """The labels that release 0.1 made from the command line. `--base` still takes them."""
    common = set.intersection(*(set(typed_settings(run.config)) for other in variants for run in other.runs))
    named = {f"experiment={name}": label for name, (label, _) in EXPERIMENTS.items()}

    def label(overrides: list[str]) -> str:
        names = [named.get(item, item.partition("=")[2]) for item in overrides if item.startswith("experiment=")]
        rest = [item for item in overrides if not item.startswith("experiment=")]
        own = [item for item in rest if len(variants) == 1 or item not in common]
        return ", ".join(names + [item.removeprefix("model.").removeprefix("model/") for item in own]) or "default"

    return {label(typed_settings(run.config)) for run in variant.runs}


def lists_of_sweep(folder: Path) -> list[list[str]]:
    """The lists of values of the latest multirun into this folder, from Hydra's own record of it."""
    with suppress(OSError, ValueError, yaml.YAMLError, HydraException, CipherseqError, LookupError, TypeError):
        task = yaml.safe_load((folder / "multirun.yaml").read_bytes())["hydra"]["overrides"]["task"]
        return [values for values in choices_of(task) if len(values) > 1 and key_of(values[0]) != "seed"]
    return []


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
        lists = lists_of_sweep(folder)

        def place(variant: Variant, lists: list[list[str]] = lists) -> list[int]:
            typed = {override for run in variant.runs for override in run.config.overrides}
            return [next((n for n, value in enumerate(values) if value in typed), -1) for values in lists]

        if lists and all(-1 not in place(variant) for variant in variants):
            return sorted(variants, key=place)
    return variants


def pool_seeds(runs: list[Run], found: Found) -> list[Variant]:
    by_settings: defaultdict[str, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        first = by_settings[json.dumps(run.config.learning_settings(), sort_keys=True)].setdefault(run.config.seed, run)
        if first is not run:
            found.notes.append(
                f"{run.folder} repeats the settings and seed of {first.folder}, and is not counted again."
            )
    variants = []
    for seeds in by_settings.values():
        config = seeds[min(seeds)].config
        alike = (other for other in found.diverged if other.learning_settings() == config.learning_settings())
        diverged = sorted({other.seed for other in alike if other.data == config.data} - seeds.keys())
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
    chosen += [variant for variant in variants if base in typed_labels(variant, variants)]
    return labelled(sorted(variants, key=lambda variant: variant is not chosen[0])) if chosen else variants


def paired(ours: Variant, base: Variant) -> list[Pair]:
    """Equal seeds go together, and then the rest in order, for as long as both sides have some."""
    mine, theirs = (
        {run.config.seed: run.score for run in side.runs} | dict.fromkeys(side.diverged, Score(math.inf))
        for side in (ours, base)
    )
    shared = sorted(mine.keys() & theirs.keys())
    orders = (shared + sorted(side.keys() - shared) for side in (mine, theirs))
    return [(mine[a], theirs[b]) for a, b in zip(*orders, strict=False)]


def group_runs(found: Found, base: str | None) -> list[Comparison]:
    by_key: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
    for run in found.runs:
        by_key[run.comparison_key].append(run)
    pooled = {key: pool_seeds(runs, found) for key, runs in by_key.items()}
    labels = [variant.label for variants in pooled.values() for variant in labelled(variants)]
    typed = {label for variants in pooled.values() for variant in variants for label in typed_labels(variant, variants)}
    require(
        base is None or base in (*labels, *typed), f"No config is labelled {base!r}. Choose from: {'; '.join(labels)}"
    )
    comparisons = []
    for key, variants in pooled.items():
        first, *others = with_base(variants, base)
        verdicts = [judge(paired(other, first), share_of_errors(len(others))) for other in others]
        comparisons.append(Comparison(", ".join(key), [first, *others], verdicts))
    return comparisons
