"""The report's section on unknown keys: each config beside the classical attacks."""

from collections.abc import Iterator
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cipherseq.report.document import Block, Cell, Heading, Number, Paragraph, Plot, Table
from cipherseq.report.figures import colour, column, legend_above
from cipherseq.report.runs import Variant
from cipherseq.report.tables import summarise
from cipherseq.unknown_key.scores import ATTACKS, KNOWN, READERS, Reading, sets_by_length, shares

Readers = dict[str, list[list[Reading]]]  # by label, the readings of each seed
MEASURES = {"right": "Characters right", "exact": "Lines exact"}
TELLING_LENGTH = 32  # bytes; much longer lines are read under any key, and much shorter ones under few


def readers_among(variants: list[Variant]) -> Readers:
    def of(reader: str, variant: Variant) -> list[list[Reading]]:
        return [[row for row in run.metrics.readings if row["reader"] == reader] for run in variant.runs]

    attacks = {READERS[attack]: of(attack, variants[0])[:1] for attack in ATTACKS}
    return {variant.label: of("model", variant) for variant in variants} | attacks


def readers_table(readers: Readers, lengths: dict[str, float]) -> Table:
    rows: list[list[Cell]] = [
        [
            name or "test",
            Number(length, None, ",.0f"),
            label,
            *(summarise([shares(seed, test_set=name)[key] for seed in seeds], ".3f") for key in MEASURES),
        ]
        for name, length in lengths.items()
        for label, seeds in readers.items()
    ]
    return Table("unknown-keys", ["Test set", "Bytes a line", "Reader", *MEASURES.values()], rows)


def readings_plot(readers: Readers, places: dict[float, dict[str, object]], x_label: str, log: bool) -> Figure:
    """`places` says which readings stand at each x."""
    figure, axes = column(len(MEASURES), 1.7)
    for axis, (key, y_label) in zip(axes, MEASURES.items(), strict=True):
        for index, (label, seeds) in enumerate(readers.items()):
            means = [fmean(shares(seed, **wanted)[key] for seed in seeds) for wanted in places.values()]
            style = "--" if label in READERS.values() else "-"
            axis.plot(list(places), means, style, marker=".", color=colour(index), label=label)
        axis.set(xlabel=x_label, ylabel=y_label)
        axis.yaxis.set_major_formatter(PercentFormatter(1))
        axis.grid(alpha=0.25)
        if log:
            axis.set_xscale("log")
            axis.minorticks_off()
            axis.set_xticks(list(places), [f"{x:,.0f}" for x in places])
        else:
            axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(axes[0])
    return figure


def unknown_keys(variants: list[Variant]) -> Iterator[Block]:
    """Of decoded runs, which share their test sets and keys."""
    readers, readings = readers_among(variants), variants[0].runs[0].metrics.readings
    lengths = {name: shares(readings, test_set=name)["length"] for name in sets_by_length(readings)}
    telling = min(lengths, key=lambda name: abs(lengths[name] - TELLING_LENGTH))
    key_lengths = sorted({row["key_length"] for row in readings if row["test_set"] == telling})
    yield Heading("Against the classical attacks", 3)
    yield Paragraph(
        "Every line is under a key of its own. The frequency attack takes the likeliest key under letter frequencies, "
        f"and the search takes it under an n-gram model. Both learn from the training text. {KNOWN} "
        "Such a tagger sums its scores over each period as the frequency attack does, inside the network. "
        "No vote comes after any model."
    )
    yield readers_table(readers, lengths)
    by_line = readings_plot(readers, {x: {"test_set": name} for name, x in lengths.items()}, "Bytes a line", True)
    yield Plot("line-length", "Accuracy by line length, over all key lengths.", by_line)
    places: dict[float, dict[str, object]] = {x: {"test_set": telling, "key_length": x} for x in key_lengths}
    caption = f"Accuracy by key length, on lines of {lengths[telling]:,.0f} bytes."
    yield Plot("key-length", caption, readings_plot(readers, places, "Bytes in the key", False))
