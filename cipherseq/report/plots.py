"""The plots of what runs scored and cost."""

import math
from collections.abc import Callable
from statistics import fmean
from textwrap import fill

from matplotlib.figure import Figure

from cipherseq.metrics.summary import bleu_label
from cipherseq.metrics.text import BLEU
from cipherseq.metrics.words import words
from cipherseq.report.breakdowns import TRAINING, error_by_length, error_by_position, mean_curve, score_by
from cipherseq.report.figures import colour, column, legend_above, literal
from cipherseq.report.runs import Points, Variant
from cipherseq.report.tables import COMPARED, COST, Columns, quality_of

VALIDATION, VALIDATION_START = "val/bits_per_char", "val_start/bits_per_char"


def bars(variants: list[Variant], columns: Columns) -> Figure:
    """A bar for each config's mean, and a dot for each seed."""
    figure, axes = column(len(columns), 0.5 + sum(0.08 + 0.1 * math.ceil(len(one.label) / 24) for one in variants))
    for axis, (keys, (title, style)) in zip(axes, columns.items(), strict=True):
        for row, variant in enumerate(variants):
            if not (values := variant.values(*keys)):
                continue
            axis.barh(row, fmean(values), color=colour(row), height=0.7)
            axis.plot(values, [row] * len(values), "o", color="black", markersize=1.5)
            axis.annotate(
                format(fmean(values), style),
                (max(values), row),
                (3, 0),
                textcoords="offset points",
                va="center",
            )
        axis.set_title(title)
        axis.margins(x=0.4)
        axis.set_xlim(left=0)
        axis.locator_params(axis="x", nbins=3)
        axis.set_yticks(range(len(variants)), [literal(fill(variant.label, 26)) for variant in variants])
        axis.set_ylim(len(variants) - 0.5, -0.5)
    return figure


def reference_columns(variants: list[Variant]) -> dict[str, Columns]:
    """The six plots of the reference report and two more, by the names of their files."""
    on_cpu = all(run.config.trainer.accelerator == "cpu" for variant in variants for run in variant.runs)
    counted = on_cpu and all(variant.values("cost", "tensor_memory_mb") for variant in variants)
    memory = ("tensor_memory_mb", "Tensor memory, MB") if counted else ("peak_memory_mb", "Peak memory, MB")
    costs = {
        "arithmetic": ("step_gflop", "GFLOP a step"),
        "memory": memory,
        "speed": ("characters_per_second", "Characters a second"),
        "epoch_time": ("seconds_per_epoch", "Seconds an epoch"),
    }
    columns: dict[str, Columns] = {name: {("test", name): quality_of(variants[0])[name]} for name in COMPARED}
    return columns | {name: {("cost", key): (title, COST["cost", key][1])} for name, (key, title) in costs.items()}


def cost_plots(variants: list[Variant]) -> list[str]:
    """Those for which some config has a figure."""
    costs = {name: one for name, one in reference_columns(variants).items() if name not in COMPARED}
    return [name for name, (keys,) in costs.items() if any(variant.values(*keys) for variant in variants)]


def reference_bars(variants: list[Variant], *names: str) -> Figure:
    columns = reference_columns(variants)
    figure = bars(variants, {keys: one for name in names for keys, one in columns[name].items()})
    for axis, name in zip(figure.axes, names, strict=True):
        if name == "bit_accuracy":
            floor = variants[0].decoded.runs[0].metrics.baselines["spaces"]["bit_accuracy"]
            axis.axvline(floor, color="black", linestyle=":")
            axis.set_xlabel(f"dotted: spaces, {floor:.3f}")
        elif name == "levenshtein":
            axis.set_xlabel("edits a line")
    return figure


def lines(variants: list[Variant], y_label: str, curves: dict[str, Callable[[Variant], Points]]) -> Figure:
    """One panel for each x label in `curves`, with one line for each config."""
    figure, axes = column(len(curves), 1.7)
    for axis, (x_label, curve) in zip(axes, curves.items(), strict=True):
        for index, variant in enumerate(variants):
            width = 1 if index else 2.5  # others often lie on the base's line
            axis.plot(*curve(variant), marker=".", color=colour(index), linewidth=width, label=variant.label)
        axis.set(xlabel=x_label, ylabel=y_label)
        axis.grid(alpha=0.25)
    axes[1].sharey(axes[0])
    legend_above(axes[0])
    return figure


def validation_curve(variants: list[Variant]) -> str:
    """The key of the one with the most points, among those that every config has."""
    return max((VALIDATION, VALIDATION_START), key=lambda key: min(len(mean_curve(one, key)[0]) for one in variants))


def curves_caption(variants: list[Variant], along: str) -> str:
    sampled = " Validation is on the first few lines of that split." if validation_curve(variants) != VALIDATION else ""
    return f"Loss by {along}, as a mean over seeds.{sampled}"


def learning_curves(variants: list[Variant], along: str) -> Figure:
    curves: dict[str, Callable[[Variant], Points]] = {
        f"{along.title()} (training)": lambda variant: mean_curve(variant, TRAINING, along),
        f"{along.title()} (validation)": lambda variant: mean_curve(variant, validation_curve(variants), along),
    }
    figure = lines(variants, "Bits per character", curves)
    figure.axes[0].set_yscale("log")
    figure.axes[1].sharex(figure.axes[0])
    return figure


def error_plot(variants: list[Variant]) -> Figure:
    curves: dict[str, Callable[[Variant], Points]] = {
        "Position in the line (characters)": error_by_position,
        "Line length (characters)": error_by_length,
    }
    figure = lines(variants, "Edits for each character", curves)
    if all(axis.dataLim.ymin > 0 for axis in figure.axes):
        figure.axes[0].set_yscale("log")
    return figure


def bleu_plot(variants: list[Variant]) -> Figure:
    rows, tokenizer = variants[0].runs[0].predictions, variants[0].bleu_tokenizer
    split = words if tokenizer in ("zh", "char") else str.split
    lengths, ranks = [len(split(row["reference"])) for row in rows], [row["word_rank"] for row in rows]
    curves: dict[str, Callable[[Variant], Points]] = {
        "Reference length (words)": lambda variant: score_by(variant, BLEU(tokenizer), lengths),
        "Word rarity (mean frequency rank)": lambda variant: score_by(variant, BLEU(tokenizer), ranks),
    }
    return lines(variants, bleu_label(tokenizer), curves)
