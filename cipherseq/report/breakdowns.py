"""Figures that are worked out from a config's runs: where its errors fall, and how fast it learns."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np
from rapidfuzz.distance import Levenshtein

from cipherseq.metrics.text import LineMetric
from cipherseq.report.runs import Points, Run, Variant

BINS = 8


def line_statistics(variant: Variant, metric: LineMetric) -> np.ndarray:
    """[seeds, lines, statistics]."""
    rows = [[metric.statistics(row["prediction"], row["reference"]) for row in run.predictions] for run in variant.runs]
    return np.array(rows, dtype=float)


def error_by_position(variant: Variant) -> Points:
    """Edits for each reference character, in bins of position that hold equally many characters."""
    rows = [row for run in variant.runs for row in run.predictions if row["reference"]]
    if not rows:
        return [], []
    places = np.concatenate([np.arange(len(row["reference"])) for row in rows])
    edits = [
        min(edit.src_pos, len(row["reference"]) - 1)
        for row in rows
        for edit in Levenshtein.editops(row["reference"], row["prediction"])
    ]
    edges = np.unique(np.quantile(places, np.linspace(0, 1, 2 * BINS + 1), method="lower"))
    edges = np.append(edges[:-1] if len(edges) > 1 else edges, edges[-1] + 1)
    counts = np.histogram(places, edges)[0]
    middles = np.histogram(places, edges, weights=places)[0] / counts
    return middles.tolist(), (np.histogram(edits, edges)[0] / counts).tolist()


def quantile_bins(keys: Sequence[float]) -> list[np.ndarray]:
    return np.array_split(np.argsort(keys, kind="stable"), min(BINS, len(keys)))


def error_by_length(variant: Variant) -> Points:
    lengths = np.array([len(row["reference"]) for row in variant.runs[0].predictions])
    edits = np.mean(
        [
            [Levenshtein.distance(row["reference"], row["prediction"]) for row in run.predictions]
            for run in variant.runs
        ],
        0,
    )
    bins = quantile_bins(lengths.tolist())
    return [lengths[lines].mean() for lines in bins], [
        edits[lines].sum() / max(1, lengths[lines].sum()) for lines in bins
    ]


def score_by(variant: Variant, metric: LineMetric, keys: Sequence[float]) -> Points:
    """The metric, as a mean over seeds, on equally large groups of lines sorted by `keys`."""
    statistics, bins = line_statistics(variant, metric), quantile_bins(keys)
    return (
        [float(np.mean([keys[line] for line in lines])) for lines in bins],
        [float(np.mean([metric.from_totals(run[lines].sum(0)) for run in statistics])) for lines in bins],
    )


TRAINING = "train/bits_per_char"
ROUND_LOSSES = [digit * 10.0**power for power in range(0, -6, -1) for digit in (5, 2, 1)]


def mean_curve(variant: Variant, name: str, along: str = "step") -> Points:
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
