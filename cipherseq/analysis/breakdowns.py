"""Where the errors fall: by position in the line, and by a property of the line."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from cipherseq.analysis.variants import Curve, Variant
from cipherseq.metrics.text import LineMetric

BINS = 8


def line_statistics(variant: Variant, metric: LineMetric) -> np.ndarray:
    """[seeds, lines, statistics]."""
    rows = [[metric.statistics(row["prediction"], row["reference"]) for row in run.predictions] for run in variant.runs]
    return np.array(rows, dtype=float)


def error_by_position(variant: Variant) -> Curve:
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


def error_by_length(variant: Variant) -> Curve:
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


def score_by(variant: Variant, metric: LineMetric, keys: Sequence[float]) -> Curve:
    """The metric, as a mean over seeds, on equally large groups of lines sorted by `keys`."""
    statistics, bins = line_statistics(variant, metric), quantile_bins(keys)
    return (
        [float(np.mean([keys[line] for line in lines])) for lines in bins],
        [float(np.mean([metric.from_totals(run[lines].sum(0)) for run in statistics])) for lines in bins],
    )
