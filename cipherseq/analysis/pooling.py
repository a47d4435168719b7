"""For runs that belong to no study: pools those that differ only in their seed, chooses a base, and judges the rest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml
from hydra.errors import HydraException

from cipherseq.analysis.comparisons import Comparison
from cipherseq.analysis.runs import Found, Run
from cipherseq.analysis.variants import Variant, verdict_on
from cipherseq.config.labels import EXPERIMENTS, experiment_of, labels_of, settings_of
from cipherseq.config.schema import Config
from cipherseq.config.sweeps import choices_of, job_name, key_of
from cipherseq.errors import CipherseqError, require
from cipherseq.store import records
from cipherseq.studies.verdicts import share_of_errors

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


def lists_of_sweeps(folder: Path) -> list[list[list[str]]]:
    """For each multirun into this folder, oldest first: its values of the keys that any of them varied."""
    with suppress(OSError, ValueError, yaml.YAMLError, HydraException, CipherseqError, LookupError, TypeError):
        if (folder / records.SWEEPS).exists():
            tasks = records.read_record(folder / records.SWEEPS)["sweeps"]
        else:  # release 0.1 left only Hydra's record of the latest
            tasks = [yaml.safe_load((folder / "multirun.yaml").read_bytes())["hydra"]["overrides"]["task"]]
        sweeps = list(map(choices_of, tasks))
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
        verdicts = [verdict_on(other, first, share_of_errors(len(others))) for other in others]
        comparisons.append(Comparison(", ".join(key), [first, *others], verdicts))
    return comparisons
