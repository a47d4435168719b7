"""The plots that carry a study's answer: its verdicts, and the tuning behind them."""

import math
from textwrap import fill

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from cipherseq.analysis.comparisons import Comparison
from cipherseq.analysis.figures import colour, literal, panels
from cipherseq.studies.wording import figure as in_figures

WIDEST = 3  # an interval is cut off at this many times the outermost ratio
PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def forest_plot(comparison: Comparison) -> Figure:
    judged, band = comparison.judged, 1 + comparison.margin
    figure, (axis,) = panels(1, height=1.3 + 0.5 * len(judged), width=9.5)
    ratios = [1 / band, band, *(verdict.ratio for _, verdict in judged if verdict.ratio)]
    ends = [*ratios, *(end for _, verdict in judged for end in (verdict.low, verdict.high) if end)]
    left, right = max(min(ends), min(ratios) / WIDEST) / 1.1, min(max(ends), max(ratios) * WIDEST) * 1.1
    axis.axvspan(1 / band, band, color="0.9")
    axis.axvline(1, color="0.3", linewidth=1)
    for row, (_, verdict) in enumerate(judged):
        said = verdict.label
        if verdict.ratio:
            axis.plot([verdict.ratio], [row], "o", color=colour(row + 1))
            said += f", {in_figures(verdict.ratio)}×"
        if verdict.low and verdict.high:
            axis.plot([verdict.low, verdict.high], [row, row], "|-", color=colour(row + 1), linewidth=2)
        axis.annotate(said, (1.02, row), xycoords=("axes fraction", "data"), va="center")
    axis.set(xscale="log", xlim=(left, right), ylim=(len(judged) - 0.5, -0.5))
    decades = math.log10(right / left)
    axis.xaxis.set_major_locator(LogLocator(subs=(1,) if decades > 3 else (1, 2, 5) if decades > 0.9 else "all"))
    axis.xaxis.set_major_formatter(PLAIN)
    axis.xaxis.set_minor_locator(NullLocator())
    axis.set_yticks(range(len(judged)), [literal(fill(variant.label, 44)) for variant, _ in judged])
    axis.set_xlabel(
        literal(fill(f"Test bits a character, over those of {comparison.variants[0].label}; lower is better"))
    )
    return figure


def rate_plot(comparison: Comparison) -> Figure:
    figure, (axis,) = panels(1, width=7.5)
    for index, (variant, (rates, bits)) in enumerate(zip(comparison.variants, comparison.tuning, strict=True)):
        axis.plot(rates, bits, marker=".", color=colour(index), label=literal(fill(variant.label, 44)))
        if variant.rate and variant.rate in rates:
            axis.plot(variant.rate, bits[rates.index(variant.rate)], "o", color=colour(index), fillstyle="none", ms=11)
    axis.set(xscale="log", yscale="log", xlabel="Peak learning rate", ylabel="Validation bits per character")
    axis.set_xticks(sorted({rate for rates, _ in comparison.tuning for rate in rates}))
    axis.xaxis.set_major_formatter(PLAIN)
    axis.xaxis.set_minor_locator(NullLocator())
    axis.grid(alpha=0.25)
    axis.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
