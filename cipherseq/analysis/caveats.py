"""What a reader should know before trusting a comparison."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cipherseq.analysis.comparisons import Comparison
from cipherseq.analysis.variants import Variant
from cipherseq.metrics.summary import warnings_about
from cipherseq.studies.verdicts import DIVERGED_BITS


def warnings_on(comparison: Comparison) -> Iterator[str]:
    yield from comparison.notes
    variants = comparison.variants
    runs = [run for variant in variants for run in variant.runs]
    if len({(run.metrics.hardware.device, run.metrics.hardware.threads) for run in runs}) > 1:
        yield "These runs used different hardware, so their costs do not compare."
    if len(variants) > 1 and not comparison.staged:
        yield "No learning rate was tuned here, and one rate can suit one config better. A study tunes them."
    recipes = [variant.config.recipe for variant in variants]
    if length := recipes[0].piece_length:
        yield f"A hint: if the key's length divides {length}, every piece starts at the same place in the key."
    if any(recipe.crops for recipe in recipes):
        yield "A hint: training on crops assumes that source and target align byte for byte."
    if any(recipe.crops and recipe.crops.spliced for recipe in recipes):
        yield "A hint: crops are spliced if each training target byte follows from its source byte and its offset."
    for variant in variants:
        if variant.diverged:
            yield (
                f"{variant.label} diverged in {len(variant.diverged)} of {len(variant.diverged) + len(variant.runs)} "
                f"seeds. Its verdict counts each as at least {DIVERGED_BITS:g} bits a character. "
                "The tables leave them out."
            )
        if variant.decoded.runs and not variant.decoded.has_predictions:
            yield f"{variant.label} has no predictions.jsonl, so it has no breakdowns or samples."
    if unlearnt := [variant.label for variant in variants if variant.at_floor]:
        yield (
            f"These are at the task's floor, so they have not learnt it: {'; '.join(unlearnt)}. "
            "A verdict between two of them says nothing about the task."
        )
    yield from warnings_of_runs(variants)


def warnings_of_runs(variants: Sequence[Variant]) -> Iterator[str]:
    """One of each kind for a config, with the figures of the first seed that has it. What all share is said once."""
    kinds: defaultdict[str, defaultdict[str, list[tuple[int, str]]]] = defaultdict(lambda: defaultdict(list))
    for variant in variants:
        for run in variant.runs:
            for kind, warning in warnings_about(run.metrics.test, run.metrics.diagnostics).items():
                kinds[kind][variant.label].append((run.config.seed, warning.removeprefix("Warning: ")))
    for by_label in kinds.values():
        texts = {warning for found in by_label.values() for _, warning in found}
        if len(by_label) == len(variants) > 1 and len(texts) == 1:
            yield f"All configs: {texts.pop()}"
            continue
        for label, ((seed, warning), *others) in by_label.items():
            also = f" The same goes for {len(others)} more of its seeds." if others else ""
            yield f"{label}, seed {seed}: {warning}{also}"
