"""The report's plots."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from textwrap import fill

from matplotlib.figure import Figure

from cipherseq.analysis.breakdowns import Curve, error_by_length, error_by_position, score_by
from cipherseq.analysis.figures import colour, literal, panels
from cipherseq.analysis.runs import Variant
from cipherseq.analysis.tables import COST, QUALITY, Columns
from cipherseq.metrics.text import BLEU


def bars(variants: list[Variant], columns: Columns) -> Figure:
    """A bar for each config's mean, and a dot for each seed."""
    figure, axes = panels(len(columns), height=1.1 + 0.45 * len(variants), width=3.8, share_y=True)
    for axis, (keys, (title, style)) in zip(axes, columns.items(), strict=True):
        for row, variant in enumerate(variants):
            values = variant.values(*keys)
            axis.barh(row, fmean(values), color=colour(row), height=0.7)
            axis.plot(values, [row] * len(values), "o", color="black", markersize=3)
            axis.annotate(
                format(fmean(values), style),
                (max(values), row),
                (5, 0),
                textcoords="offset points",
                va="center",
            )
        axis.set_title(title)
        axis.margins(x=0.25)
        axis.locator_params(axis="x", nbins=4)
    axes[0].set_yticks(range(len(variants)), [literal(fill(variant.label, 44)) for variant in variants])
    axes[0].invert_yaxis()
    return figure


def quality_bars(variants: list[Variant]) -> Figure:
    figure = bars(variants, {("test", name): QUALITY[name] for name in ("bit_accuracy", "levenshtein", "bleu")})
    floor = variants[0].runs[0].metrics.baselines["spaces"]["bit_accuracy"]
    figure.axes[0].axvline(floor, color="black", linestyle=":")
    figure.axes[0].set_xlabel(f"dotted: only spaces, {floor:.3f}")
    figure.axes[1].set_xlabel("edits a line; lower is better")
    return figure


def cost_bars(variants: list[Variant]) -> Figure:
    names = ("peak_memory_mb", "characters_per_second", "seconds_per_epoch")
    return bars(variants, {("cost", name): COST["cost", name] for name in names})


def lines(variants: list[Variant], y_label: str, curves: dict[str, Callable[[Variant], Curve]]) -> Figure:
    """One panel for each x label in `curves`, with one line for each config."""
    figure, axes = panels(len(curves), width=5.2, share_y=True)
    for axis, (x_label, curve) in zip(axes, curves.items(), strict=True):
        for index, variant in enumerate(variants):
            axis.plot(*curve(variant), marker=".", color=colour(index), label=literal(fill(variant.label, 44)))
        axis.set_xlabel(x_label)
        axis.grid(alpha=0.25)
    axes[0].set_ylabel(y_label)
    axes[-1].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def mean_curve(variant: Variant, name: str) -> Curve:
    by_step = defaultdict(list)
    for point in (point for run in variant.runs for point in run.curves if name in point):
        by_step[point["step"]].append(point[name])
    return sorted(by_step), [fmean(by_step[step]) for step in sorted(by_step)]


def learning_curves(variants: list[Variant]) -> Figure:
    curves: dict[str, Callable[[Variant], Curve]] = {
        "Step (training)": lambda variant: mean_curve(variant, "train/bits_per_char"),
        "Step (validation)": lambda variant: mean_curve(variant, "val/bits_per_char"),
    }
    figure = lines(variants, "Bits per character", curves)
    figure.axes[0].set_yscale("log")
    return figure


def error_plot(variants: list[Variant]) -> Figure:
    curves: dict[str, Callable[[Variant], Curve]] = {
        "Position in the line (characters)": error_by_position,
        "Line length (characters)": error_by_length,
    }
    figure = lines(variants, "Edits for each character", curves)
    if all(axis.dataLim.ymin > 0 for axis in figure.axes):
        figure.axes[0].set_yscale("log")
    return figure


def bleu_plot(variants: list[Variant]) -> Figure:
    rows = variants[0].runs[0].predictions
    lengths, ranks = [len(row["reference"].split()) for row in rows], [row["word_rank"] for row in rows]
    curves: dict[str, Callable[[Variant], Curve]] = {
        "Reference length (words)": lambda variant: score_by(variant, BLEU(), lengths),
        "Word rarity (mean frequency rank)": lambda variant: score_by(variant, BLEU(), ranks),
    }
    return lines(variants, "BLEU", curves)
