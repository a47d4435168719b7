"""What a reader should know before trusting a comparison."""

import re
from collections import defaultdict
from collections.abc import Iterator

from cipherseq.analysis.comparisons import Comparison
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
        # One warning of each kind for a config, with the figures of the first seed that has it.
        kinds = defaultdict(list)
        for run in variant.runs:
            for warning in warnings_about(run.metrics.test, run.metrics.diagnostics):
                kinds[re.sub(r"[\d.,]", "", warning)].append((run.config.seed, warning.removeprefix("Warning: ")))
        for (seed, warning), *others in kinds.values():
            also = f" The same goes for {len(others)} more of its seeds." if others else ""
            yield f"{variant.label}, seed {seed}: {warning}{also}"
        if variant.decoded.runs and not variant.decoded.has_predictions:
            yield f"{variant.label} has no predictions.jsonl, so it has no breakdowns or samples."
