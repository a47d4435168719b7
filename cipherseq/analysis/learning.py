"""How fast each config learns, from its training curves."""

import math
from collections import defaultdict
from itertools import pairwise
from statistics import fmean

from cipherseq.analysis.runs import Run
from cipherseq.analysis.variants import Curve, Variant

TRAINING = "train/bits_per_char"
ROUND_LOSSES = [digit * 10.0**power for power in range(0, -6, -1) for digit in (5, 2, 1)]


def mean_curve(variant: Variant, name: str, along: str = "step") -> Curve:
    values = defaultdict(list)
    for point in (point for run in variant.runs for point in run.curves if name in point):
        values[point[along]].append(point[name])
    return sorted(values), [fmean(values[place]) for place in sorted(values)]


def steps_to(loss: float, run: Run) -> float | None:
    """When its training loss first came down to this, between the two logged points on either side."""
    points = [(point["step"], max(point[TRAINING], 1e-12)) for point in run.curves if TRAINING in point]
    for (earlier, above), (later, below) in pairwise(points):
        if above > loss >= below:
            return earlier + (later - earlier) * math.log(above / loss) / math.log(above / below)
    return None


def milestones(variants: list[Variant]) -> list[float]:
    """Up to three round losses that all runs start above, and that every run of the base reaches."""
    runs = [run for variant in variants for run in variant.runs]
    start = min(next((point[TRAINING] for point in run.curves if TRAINING in point), 0) for run in runs)
    passed = [loss for loss in ROUND_LOSSES if loss < start and all(steps_to(loss, run) for run in variants[0].runs)]
    passed = [loss for loss in passed if loss <= 1] or passed
    return sorted({passed[0], passed[len(passed) // 2], passed[-1]}, reverse=True) if passed else []
