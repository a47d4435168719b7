"""The pictures of a study's answer: the intervals, loss against cost, the rates, and several studies together."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate, cycle
from statistics import fmean
from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from cipherseq.report.comparisons import Comparison
from cipherseq.report.figures import COLUMN, colour, column, legend_above, literal
from cipherseq.study.design import Design
from cipherseq.study.sentences import SIGNS, figure_text, main_metric, percent
from cipherseq.study.verdicts import Metric, Verdict

WIDEST = 3  # an interval is cut off at this many times the outermost ratio
LOSS = "Test bits a character"


def log_ticks(axis: Axis) -> None:
    """A few round numbers, written plainly."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    if decades < 0.5:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1,) if decades > 2 else (1, 2, 5) if decades > 1 else (1, 2, 3, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def ratio_label(metric: Metric, base: str) -> str:
    figure = LOSS if metric == "bits_per_char" else f"{metric.title()} to the same loss"
    return f"{figure}, over {base}"


def in_brief(found: Verdict) -> str:
    if not found.ratio or not found.decided:
        return found.label
    if not found.on_cost:
        return f"{found.label}, {figure_text(found)}× loss"
    size = f"{'over ' * found.bound}{percent(found.ratio)}%"
    return {"better": f"saves {size}", "worse": f"{size} more"}.get(found.verdict, found.label)


def interval_plot(comparison: Comparison) -> Figure:
    """A row for each config at each budget. A verdict on another figure than the axis's has only its words."""
    metric, band, depth = main_metric(comparison.ladders), 1 + comparison.margin, len(comparison.ladders[0]) + 1.2
    rows = {n * depth + m: (n, one) for n, ladder in enumerate(comparison.ladders) for m, one in enumerate(ladder)}
    figure, (axis,) = column(1, 0.55 + 0.125 * depth * len(comparison.ladders))
    drawn = [found for _, found in rows.values() if found.metric == metric]
    ratios = [1 / band, band, *(found.ratio for found in drawn if found.ratio)]
    ends = [*ratios, *(end for found in drawn for end in (found.low, found.high) if end)]
    left, right = max(min(ends), min(ratios) / WIDEST) / 1.1, min(max(ends), max(ratios) * WIDEST) * 1.1
    if metric != "bits_per_char":
        axis.axvspan(1 / band, band, color="0.92", linewidth=0)
    axis.axvline(1, color="0.5", linewidth=0.6)
    base = comparison.variants[0].label
    for row, (index, found) in rows.items():
        if found.ratio and found.metric == metric:
            axis.plot([found.ratio], [row], SIGNS.get(found.side, "o"), color=colour(index + 1))
            if found.low or found.high:  # an end that is not known runs off the axis
                axis.plot([found.low or left / 2, found.high or right * 2], [row, row], "|-", color=colour(index + 1))
        axis.annotate(in_brief(found), (1.02, row), xycoords=("axes fraction", "data"), va="center")
    for index, variant in enumerate(comparison.variants[1:]):
        name = literal(shorten(variant.label.removeprefix(f"{base}, "), 52, placeholder="…") or variant.label[:52])
        place = (0.02, index * depth - 0.95)
        axis.annotate(name, place, xycoords=("axes fraction", "data"), va="center", weight="bold", in_layout=False)
    axis.set(xscale="log", xlim=(left, right), ylim=(max(rows) + 0.7, -1.6))
    log_ticks(axis.xaxis)
    axis.set_yticks(list(rows), [f"{found.steps:,}" if found.steps else "" for _, found in rows.values()])
    axis.set(
        xlabel=literal(fill(ratio_label(metric, base), 44)), ylabel="Steps of the base" if comparison.study else ""
    )
    return figure


def loss_plot(comparisons: Sequence[Comparison]) -> Figure:
    """Each config has a colour, and each study of the same configs a marker."""
    figure, (axis,) = column(1, 2.3)
    cells = [cell for comparison in comparisons for cell in comparison.cells.values()]
    counted = all(score.step_gflop for cell in cells for _, score in cell.sound)
    counted = counted and main_metric(comparisons[0].ladders) != "steps"
    for comparison, marker in zip(comparisons, cycle("os^Dv"), strict=False):
        assert comparison.study
        for index, variant in enumerate(comparison.variants):
            points = [
                (
                    comparison.study.design.steps_of(*place),
                    cell.fit.loss,
                    [score.step_gflop or 0 for _, score in cell.sound],
                )
                for place, cell in comparison.cells.items()
                if place[0] == index and cell.fit
            ]
            x = [steps * fmean(gflop) if counted else steps for steps, _, gflop in points]
            label, width = (
                variant.label if comparison is comparisons[0] else None,
                1 if index else 2.5,
            )  # others hide it
            axis.plot(
                x, [math.exp(loss) for _, loss, _ in points], marker=marker, color=colour(index), lw=width, label=label
            )
        if len(comparisons) > 1:
            axis.plot([], [], marker, color="0.3", label=comparison.across)
    axis.set(
        xscale="log",
        yscale="log",
        xlabel="Arithmetic of training, GFLOP" if counted else "Steps of training",
        ylabel=LOSS,
    )
    log_ticks(axis.xaxis)
    log_ticks(axis.yaxis)
    axis.grid(alpha=0.25)
    legend_above(axis)
    return figure


def rate_plot(comparison: Comparison, design: Design) -> Figure:
    figure, axes = column(len(design.budgets), 1.6)
    for axis, budget in zip(axes, design.budgets, strict=True):
        for index, variant in enumerate(comparison.variants):
            cell = comparison.cells[index, budget]
            runs = [(trial.rate, bits) for trial, score in cell.runs if 0 < (bits := score.validation or 0) < math.inf]
            axis.plot(*np.reshape(runs, (-1, 2)).T, ".", color=colour(index), label=variant.label)
            if cell.fit and len(cell.fit.parabola) > 1:
                x = math.log2(cell.fit.rate) + np.linspace(-0.8, 0.8)
                heights = np.polynomial.polynomial.polyval(x, cell.fit.parabola).clip(
                    cell.fit.validation - 1, cell.fit.validation + 1
                )
                axis.plot(2**x, np.exp(heights), color=colour(index), linewidth=0.7)
                axis.plot(
                    cell.fit.rate, math.exp(cell.fit.validation), "o", color=colour(index), fillstyle="none", ms=7
                )
        if np.isfinite(axis.dataLim.xmin):
            axis.set(xscale="log", yscale="log")
            log_ticks(axis.xaxis)
            log_ticks(axis.yaxis)
        axis.set(ylabel="Validation bits a character", title=f"{design.steps_of(0, budget):,} steps")
        axis.grid(alpha=0.25)
    axes[-1].set_xlabel("Peak learning rate")
    legend_above(axes[0])
    return figure


def number_of(comparison: Comparison) -> float | None:
    """The value that it has of the setting that its study runs across, if that is a number."""
    value = (comparison.across or "").partition("=")[2]
    return float(value) if re.fullmatch(r"\d+(\.\d+)?(e-?\d+)?", value) else None


def draw_savings(axis: Axes, comparisons: Sequence[Comparison], budget: int, metric: Metric) -> None:
    for index, variant in enumerate(comparisons[0].variants[1:]):
        aside = 0.03 * (index - (len(comparisons[0].ladders) - 1) / 2)  # so that no interval hides another
        verdicts = {place + aside: one.ladders[index][budget] for place, one in enumerate(comparisons)}
        drawn = {x: found for x, found in verdicts.items() if found.ratio and found.metric == metric}
        axis.plot(
            list(drawn), [found.ratio or 1 for found in drawn.values()], color=colour(index + 1), label=variant.label
        )
        for x, found in drawn.items():
            ratio, marker = found.ratio or 1, {"under": "v", "over": "^"}.get(found.side, "o")
            axis.plot([x, x], [found.low or ratio, found.high or ratio], "_-", color=colour(index + 1), linewidth=0.7)
            axis.plot(x, ratio, marker, color=colour(index + 1))
    axis.axhline(1, color="0.5", linewidth=0.6)
    axis.set(yscale="log", xlim=(-0.4, len(comparisons) - 0.6))
    axis.set_xticks(range(len(comparisons)), [f"{number_of(one):g}" for one in comparisons])
    log_ticks(axis.yaxis)


def saving_plot(comparisons: Sequence[Comparison], design: Design) -> Figure:
    """Each config's figure against a setting, such as the size, at each budget."""
    comparisons = sorted(comparisons, key=lambda one: number_of(one) or 0)
    metric = main_metric([ladder for one in comparisons for ladder in one.ladders])
    figure, axes = column(len(design.budgets), 1.6)
    for number, (axis, budget) in enumerate(zip(axes, design.budgets, strict=True)):
        draw_savings(axis, comparisons, number, metric)
        axis.set_title(f"Budget {budget:g}")
    axes[-1].set_xlabel(literal((comparisons[0].across or "").partition("=")[0]))
    figure.supylabel(
        literal(fill(ratio_label(metric, comparisons[0].variants[0].label), 28 * len(axes))), size="medium"
    )
    legend_above(axes[0])
    return figure


FULL_COLOUR = {True: 2.5, False: 10}  # at this factor either way, of a cost and of a loss
PALE = 0.25


def name_of(comparison: Comparison) -> str:
    return (comparison.across or comparison.corpus).removeprefix("data=")


def side_by_side(comparisons: Sequence[Comparison]) -> bool:
    """Whether they are studies of the same configs, which one table and one heat map can hold."""
    names = {tuple(variant.name for variant in comparison.variants) for comparison in comparisons}
    labels = {tuple(variant.label for variant in comparison.variants) for comparison in comparisons}
    named = {name_of(comparison) for comparison in comparisons if comparison.corpus}
    several = len(named) > 1 or any(comparison.across and comparison.on_test_sets for comparison in comparisons)
    return all(comparison.study for comparison in comparisons) and 1 in (len(names), len(labels)) and several


def columns_of(comparison: Comparison) -> dict[str, Sequence[Verdict]]:
    name, budgets = name_of(comparison), list(zip(*comparison.ladders, strict=True))
    columns: dict[str, Sequence[Verdict]] = {
        f"{name}\n{one[0].steps:,} steps" if len(budgets) > 1 else name: one for one in budgets
    }
    return columns | {f"{name}\n{test_set}": verdicts for test_set, verdicts in comparison.on_test_sets.items()}


def written(found: Verdict) -> str:
    if not found.ratio:
        return ""
    ratio = format(found.ratio, ",.0f" if found.ratio >= 10 else ".2f" if found.ratio >= 0.1 else ".2g")
    bound = SIGNS.get(found.side, "")
    return f"{bound}{ratio}{'' if found.on_cost else '*'}\n{found.verdict if found.decided else '?'}"


def heat_map(comparisons: Sequence[Comparison]) -> Figure:
    base, *others = (variant.label for variant in comparisons[0].variants)
    groups = [columns_of(comparison) for comparison in comparisons if comparison.corpus]
    names = [name for group in groups for name in group]
    rows = list(zip(*(one for group in groups for one in group.values()), strict=True))
    depths = [[math.log(found.ratio or 1, FULL_COLOUR[found.on_cost]) for found in row] for row in rows]
    alphas = [[1.0 if found.decided else PALE for found in row] for row in rows]
    width = max(
        COLUMN, 1 + len(names) * max(0.56, 0.06 * max(len(line) for name in names for line in name.splitlines()))
    )
    figure, (axis,) = column(1, 0.9 + 0.27 * len(rows), width)
    axis.imshow(depths, cmap="RdBu_r", vmin=-1, vmax=1, alpha=alphas, aspect="auto")
    for y, row in enumerate(rows):
        for x, found in enumerate(row):
            ink = "white" if abs(depths[y][x]) > 0.6 and found.decided else "black"
            axis.text(x, y, written(found), ha="center", va="center", fontsize=6, color=ink)
    for edge in list(accumulate(map(len, groups)))[:-1]:
        axis.axvline(edge - 0.5, color="black", linewidth=1)
    axis.set_xticks(range(len(names)), list(map(literal, names)))
    axis.set_yticks(range(len(rows)), [literal(fill(label.removeprefix(f"{base}, "), 18)) for label in others])
    axis.xaxis.tick_top()
    axis.spines[:].set_visible(False)
    legend = f"{ratio_label(main_metric(rows), base)}."
    if main_metric(rows) != "bits_per_char" and any(found.ratio and not found.on_cost for row in rows for found in row):
        legend += " A star marks a ratio of losses."
    if unlearnt := [name_of(comparison) for comparison in comparisons if comparison.variants[0].at_floor]:
        legend += f" The base has not learnt {' or '.join(unlearnt)}."
    axis.set_xlabel(literal(fill(legend, int(13 * width))))
    return figure
