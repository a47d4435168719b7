"""The report's plots."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import fmean
from textwrap import fill

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from cipherseq.metrics.text import BLEU
from cipherseq.metrics.words import words
from cipherseq.report.breakdowns import TRAINING, error_by_length, error_by_position, mean_curve, score_by
from cipherseq.report.comparisons import Comparison
from cipherseq.report.figures import colour, literal, panels
from cipherseq.report.runs import Curve, Variant
from cipherseq.report.tables import COST, QUALITY, Columns
from cipherseq.study.verdicts import Verdict, ratio_text

QUALITY_PLOTS = ("bit_accuracy", "levenshtein", "bleu")
COST_PLOTS = ("memory", "speed", "epoch_time")


def bars(variants: list[Variant], columns: Columns) -> Figure:
    """A bar for each config's mean, and a dot for each seed."""
    figure, axes = panels(
        len(columns), height=1.1 + 0.45 * len(variants), width=3.8 if len(columns) > 1 else 5.5, share_y=True
    )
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


def reference_columns(variants: list[Variant]) -> dict[str, Columns]:
    """The six plots of the reference report, by the names of their files."""
    on_cpu = all(run.config.trainer.accelerator == "cpu" for variant in variants for run in variant.runs)
    counted = on_cpu and all(variant.values("cost", "tensor_memory_mb") for variant in variants)
    memory = ("tensor_memory_mb", "Tensor memory, MB") if counted else ("peak_memory_mb", "Peak memory, MB")
    costs = {
        "memory": memory,
        "speed": ("characters_per_second", "Characters a second"),
        "epoch_time": ("seconds_per_epoch", "Seconds an epoch"),
    }
    columns: dict[str, Columns] = {name: {("test", name): QUALITY[name]} for name in QUALITY_PLOTS}
    return columns | {name: {("cost", key): (title, COST["cost", key][1])} for name, (key, title) in costs.items()}


def reference_bars(variants: list[Variant], *names: str) -> Figure:
    columns = reference_columns(variants)
    figure = bars(variants, {keys: column for name in names for keys, column in columns[name].items()})
    for axis, name in zip(figure.axes, names, strict=True):
        if name == "bit_accuracy":
            floor = variants[0].decoded.runs[0].metrics.baselines["spaces"]["bit_accuracy"]
            axis.axvline(floor, color="black", linestyle=":")
            axis.set_xlabel(f"dotted: only spaces, {floor:.3f}")
        elif name == "levenshtein":
            axis.set_xlabel("edits a line; lower is better")
    return figure


def lines(variants: list[Variant], y_label: str, curves: dict[str, Callable[[Variant], Curve]]) -> Figure:
    """One panel for each x label in `curves`, with one line for each config."""
    figure, axes = panels(len(curves), width=5.2, share_y=True)
    for axis, (x_label, curve) in zip(axes, curves.items(), strict=True):
        for index, variant in enumerate(variants):
            label, width = literal(fill(variant.label, 44)), 1.5 if index else 4  # others often lie on the base's line
            axis.plot(*curve(variant), marker=".", color=colour(index), linewidth=width, label=label)
        axis.set_xlabel(x_label)
        axis.grid(alpha=0.25)
    axes[0].set_ylabel(y_label)
    axes[-1].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def learning_curves(variants: list[Variant], along: str) -> Figure:
    curves: dict[str, Callable[[Variant], Curve]] = {
        f"{along.title()} (training)": lambda variant: mean_curve(variant, TRAINING, along),
        f"{along.title()} (validation)": lambda variant: mean_curve(variant, "val/bits_per_char", along),
    }
    figure = lines(variants, "Bits per character", curves)
    figure.axes[0].set_yscale("log")
    figure.axes[1].sharex(figure.axes[0])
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
    rows, tokenizer = variants[0].runs[0].predictions, variants[0].runs[0].metrics.protocol.bleu_tokenizer
    split = words if tokenizer in ("zh", "char") else str.split
    lengths, ranks = [len(split(row["reference"])) for row in rows], [row["word_rank"] for row in rows]
    curves: dict[str, Callable[[Variant], Curve]] = {
        "Reference length (words)": lambda variant: score_by(variant, BLEU(tokenizer), lengths),
        "Word rarity (mean frequency rank)": lambda variant: score_by(variant, BLEU(tokenizer), ranks),
    }
    return lines(variants, "BLEU", curves)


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
            said += f", {ratio_text(verdict.ratio)}×"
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


CAPTION = (
    "Each cell is a config's test loss over the base's, and its verdict. Blue is a lower loss, and red a higher one. "
    "A pale cell with a question mark is unresolved. The studies follow, one for each task."
)
FULL_COLOUR = 10  # at this factor either way
PALE = 0.25


def is_atlas(comparisons: Sequence[Comparison]) -> bool:
    labels = {tuple(variant.label for variant in comparison.variants) for comparison in comparisons}
    columns = {name for comparison in comparisons if comparison.corpus for name in columns_of(comparison)}
    return all(comparison.staged for comparison in comparisons) and len(labels) == 1 and len(columns) > 1


def atlas_caption(comparisons: Sequence[Comparison]) -> str:
    return CAPTION + "".join(comparison.cut_caveat for comparison in comparisons)


def columns_of(comparison: Comparison) -> dict[str, list[Verdict]]:
    further = {f"{comparison.corpus}\n{name}": verdicts for name, verdicts in comparison.on_test_sets.items()}
    return {comparison.corpus: comparison.verdicts} | further


def written(found: Verdict) -> str:
    if not found.ratio:
        return ""
    ratio = format(found.ratio, ",.0f" if found.ratio >= 10 else ".2f" if found.ratio >= 0.1 else ".2g")
    return f"{ratio}\n{'?' if found.verdict == 'unresolved' else found.verdict}"


def heat_map(comparisons: Sequence[Comparison]) -> Figure:
    base, *others = (variant.label for variant in comparisons[0].variants)
    groups = [columns_of(comparison) for comparison in comparisons if comparison.corpus]
    names = [name for group in groups for name in group]
    rows = list(zip(*(column for group in groups for column in group.values()), strict=True))
    depths = [[math.log(found.ratio or 1, FULL_COLOUR) for found in row] for row in rows]
    alphas = [[PALE if found.verdict == "unresolved" else 1.0 for found in row] for row in rows]
    figure, (axis,) = panels(1, height=1 + 0.5 * len(rows), width=2.2 + 0.85 * len(names))
    axis.imshow(depths, cmap="RdBu_r", vmin=-1, vmax=1, alpha=alphas, aspect="auto")
    for y, row in enumerate(rows):
        for x, found in enumerate(row):
            ink = "white" if abs(depths[y][x]) * alphas[y][x] > 0.6 and alphas[y][x] == 1 else "black"
            axis.text(x, y, written(found), ha="center", va="center", fontsize=8.5, color=ink)
    for edge in list(accumulate(map(len, groups)))[:-1]:
        axis.axvline(edge - 0.5, color="black", linewidth=1)
    axis.set_xticks(range(len(names)), list(map(literal, names)))
    axis.set_yticks(range(len(rows)), [literal(fill(label.removeprefix(f"{base}, "), 32)) for label in others])
    axis.xaxis.tick_top()
    axis.spines[:].set_visible(False)
    legend = f"Test bits a character, over those of {base}; lower is better."
    if unlearnt := [comparison.corpus for comparison in comparisons if comparison.variants[0].at_floor]:
        legend += f" The base has not learnt {' or '.join(unlearnt)}, so a config that equals it there has not either."
    axis.set_xlabel(literal(fill(legend, 90)))
    return figure
