"""The pictures of a study's answer: loss against budget, the intervals, the rates, and the heat map of several."""

import math
from collections.abc import Sequence
from itertools import accumulate
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from cipherseq.report.comparisons import Comparison
from cipherseq.report.figures import colour, literal, panels
from cipherseq.study.design import Design
from cipherseq.study.sentences import percent, ratio_text
from cipherseq.study.verdicts import Metric, Verdict

WIDEST = 3  # an interval is cut off at this many times the outermost ratio
PLAIN = FuncFormatter(lambda value, _: f"{value:g}")
SIGNS = {"under": "<", "over": ">"}
UNITS = {"steps": "Steps to the same loss", "bits_per_char": "Test bits a character"}


def tick_at(axis: Axis, places: Sequence[float]) -> None:
    axis.set_ticks(sorted(set(places)))
    axis.set_major_formatter(PLAIN)
    axis.set_minor_locator(NullLocator())


def main_metric(comparison: Comparison) -> Metric:
    in_steps = any(found.metric == "steps" for ladder in comparison.ladders for found in ladder)
    return "steps" if in_steps else "bits_per_char"


def in_brief(found: Verdict) -> str:
    if not found.ratio:
        return found.label
    if found.metric == "bits_per_char":
        return f"{found.label}, {ratio_text(found.ratio)}× the loss"
    if found.verdict not in ("better", "worse"):
        return found.label
    size = f"{'over ' if found.bound else ''}{percent(found.ratio)}%"
    return f"better, saves {size}" if found.verdict == "better" else f"worse, needs {size} more"


def draw_intervals(axis: Axes, comparison: Comparison) -> None:
    """A row for each config at each budget. A verdict on another figure than the axis's has only its words."""
    metric, band, depth = main_metric(comparison), 1 + comparison.margin, len(comparison.ladders[0]) + 0.6
    rows = {n * depth + m: (n, one) for n, ladder in enumerate(comparison.ladders) for m, one in enumerate(ladder)}
    drawn = [found for _, found in rows.values() if found.metric == metric]
    ratios = [1 / band, band, *(found.ratio for found in drawn if found.ratio)]
    ends = [*ratios, *(end for found in drawn for end in (found.low, found.high) if end)]
    left, right = max(min(ends), min(ratios) / WIDEST) / 1.1, min(max(ends), max(ratios) * WIDEST) * 1.1
    if metric == "steps":
        axis.axvspan(1 / band, band, color="0.9")
    axis.axvline(1, color="0.3", linewidth=1)
    for row, (index, found) in rows.items():
        if found.ratio and found.metric == metric:
            marker = SIGNS.get(found.side, "o")
            axis.plot([found.ratio], [row], marker, color=colour(index + 1))
            if found.seeds > 1:  # an end that is not known runs off the axis
                line = [found.low or left / 2, found.high or right * 2]
                axis.plot(line, [row, row], "|-", color=colour(index + 1), linewidth=2)
        axis.annotate(in_brief(found), (1.02, row), xycoords=("axes fraction", "data"), va="center")
    axis.set(xscale="log", xlim=(left, right), ylim=(max(rows) + 0.7, -0.7))
    decades = math.log10(right / left)
    axis.xaxis.set_major_locator(LogLocator(subs=(1,) if decades > 3 else (1, 2, 5) if decades > 0.9 else "all"))
    axis.xaxis.set_major_formatter(PLAIN)
    axis.xaxis.set_minor_locator(NullLocator())
    labels = [comparison.variants[index + 1].label for index, _ in rows.values()]
    if len(comparison.ladders[0]) > 1:
        labels = [f"{label[:44]}, at {found.steps:,}" for label, (_, found) in zip(labels, rows.values(), strict=True)]
    axis.set_yticks(list(rows), [literal(fill(label, 56)) for label in labels])
    axis.set_xlabel(
        literal(fill(f"{UNITS[metric]}, over those of {comparison.variants[0].label}; lower is better", 52))
    )


def forest_plot(comparison: Comparison) -> Figure:
    figure, (axis,) = panels(1, height=1.4 + 0.5 * len(comparison.ladders), width=9.5)
    draw_intervals(axis, comparison)
    return figure


def answer_plot(comparison: Comparison) -> Figure:
    rows = sum(len(ladder) + 0.6 for ladder in comparison.ladders)
    figure, (curves, intervals) = panels(2, height=max(3.6, 1.1 + 0.24 * rows), width=5.6)
    for index, (variant, curve) in enumerate(zip(comparison.variants, comparison.losses, strict=True)):
        label, width = literal(fill(variant.label, 32)), 1.5 if index else 4  # others often lie on the base's line
        curves.plot(*curve, marker="o", markersize=4, color=colour(index), linewidth=width, label=label)
    curves.set(xscale="log", yscale="log", xlabel="Steps of training", ylabel=UNITS["bits_per_char"])
    tick_at(curves.xaxis, [steps for places, _ in comparison.losses for steps in places])
    curves.yaxis.set_major_formatter(PLAIN)
    if curves.dataLim.ymax < 4 * curves.dataLim.ymin:
        curves.yaxis.set_minor_formatter(PLAIN)
    curves.grid(alpha=0.25)
    curves.legend(frameon=False, fontsize=9)
    draw_intervals(intervals, comparison)
    return figure


def rate_plot(comparison: Comparison, design: Design) -> Figure:
    figure, axes = panels(len(design.budgets), width=max(3.9, 7.5 / len(design.budgets)))
    for axis, budget in zip(axes, design.budgets, strict=True):
        tunings = [own[budget] for own in comparison.tunings]
        for index, (variant, tuning) in enumerate(zip(comparison.variants, tunings, strict=True)):
            bits, label = [score.bits for score in tuning.scores.values()], literal(fill(variant.label, 32))
            axis.plot(list(tuning.scores), bits, marker=".", color=colour(index), label=label)
            if tuning.rate and tuning.rate in tuning.scores:
                axis.plot(
                    tuning.rate, tuning.scores[tuning.rate].bits, "o", color=colour(index), fillstyle="none", ms=11
                )
        if any(0 < score.bits < math.inf for tuning in tunings for score in tuning.scores.values()):
            axis.set(xscale="log", yscale="log")
        axis.set(xlabel="Peak learning rate", title=f"{design.steps_of(0, budget):,} steps" if len(axes) > 1 else "")
        tick_at(axis.xaxis, [rate for tuning in tunings for rate in tuning.scores])
        axis.grid(alpha=0.25)
    axes[0].set_ylabel("Validation bits a character")
    axes[-1].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


FULL_COLOUR = {"steps": 2.5, "bits_per_char": 10}  # at this factor either way
PALE = 0.25


def name_of(comparison: Comparison) -> str:
    return (comparison.across or comparison.corpus).removeprefix("data=")


def side_by_side(comparisons: Sequence[Comparison]) -> bool:
    """Whether they are studies of the same configs, which one table and one heat map can hold."""
    configs = {tuple(variant.name for variant in comparison.variants) for comparison in comparisons}
    named = {name_of(comparison) for comparison in comparisons if comparison.corpus}
    several = len(named) > 1 or any(comparison.across and comparison.on_test_sets for comparison in comparisons)
    return all(comparison.study for comparison in comparisons) and len(configs) == 1 and several


def columns_of(comparison: Comparison) -> dict[str, Sequence[Verdict]]:
    name, budgets = name_of(comparison), list(zip(*comparison.ladders, strict=True))
    columns: dict[str, Sequence[Verdict]] = {
        f"{name}\n{column[0].steps:,} steps" if len(budgets) > 1 else name: column for column in budgets
    }
    return columns | {f"{name}\n{test_set}": verdicts for test_set, verdicts in comparison.on_test_sets.items()}


def written(found: Verdict) -> str:
    if not found.ratio:
        return ""
    ratio = format(found.ratio, ",.0f" if found.ratio >= 10 else ".2f" if found.ratio >= 0.1 else ".2g")
    bound = SIGNS.get(found.side, "")
    return f"{bound}{ratio}{'' if found.metric == 'steps' else '*'}\n{found.verdict if found.decided else '?'}"


def heat_map(comparisons: Sequence[Comparison]) -> Figure:
    base, *others = (variant.label for variant in comparisons[0].variants)
    groups = [columns_of(comparison) for comparison in comparisons if comparison.corpus]
    names = [name for group in groups for name in group]
    rows = list(zip(*(column for group in groups for column in group.values()), strict=True))
    depths = [[math.log(found.ratio or 1, FULL_COLOUR[found.metric]) for found in row] for row in rows]
    alphas = [[1.0 if found.decided else PALE for found in row] for row in rows]
    column_width = max(0.85, 0.085 * max(len(line) for name in names for line in name.splitlines()))
    figure, (axis,) = panels(1, height=1.3 + 0.5 * len(rows), width=2.2 + column_width * len(names))
    axis.imshow(depths, cmap="RdBu_r", vmin=-1, vmax=1, alpha=alphas, aspect="auto")
    for y, row in enumerate(rows):
        for x, found in enumerate(row):
            ink = "white" if abs(depths[y][x]) > 0.6 and found.decided else "black"
            axis.text(x, y, written(found), ha="center", va="center", fontsize=8.5, color=ink)
    for edge in list(accumulate(map(len, groups)))[:-1]:
        axis.axvline(edge - 0.5, color="black", linewidth=1)
    axis.set_xticks(range(len(names)), list(map(literal, names)), fontsize=9)
    axis.set_yticks(range(len(rows)), [literal(fill(label.removeprefix(f"{base}, "), 32)) for label in others])
    axis.xaxis.tick_top()
    axis.spines[:].set_visible(False)
    legend = f"{UNITS['steps']}, over those of {base}; lower is better."
    if any(found.ratio and found.metric != "steps" for row in rows for found in row):
        legend += " A star marks a ratio of losses."
    if unlearnt := [name_of(comparison) for comparison in comparisons if comparison.variants[0].at_floor]:
        legend += f" The base has not learnt {' or '.join(unlearnt)}."
    axis.set_xlabel(literal(fill(legend, 90)))
    return figure
