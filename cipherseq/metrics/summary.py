"""The closing table, and the warnings that belong beside it."""

import math
from collections.abc import Collection, Sequence
from typing import NotRequired

from rich.table import Table
from rich.text import Text
from typing_extensions import TypedDict

from cipherseq.limits import RAISE_THE_LIMIT
from cipherseq.metrics.readings import KNOWN, Reading, reading_rows

Scores = dict[str, int | float]  # by the metric's name


class Diagnostics(TypedDict):
    shuffled_source_loss: NotRequired[float]
    wrong_length_outputs: NotRequired[int]
    unscorable: NotRequired[list[str]]  # the metrics that would be 0 even for perfect output
    unaligned: NotRequired[bool]  # the recipe cuts lines, and their sides do not seem to align
    test_lines_in_training: NotRequired[int]
    test_lines_in_origin: NotRequired[int | None]  # that the run of `init_from` trained on; None is unknown
    unknown_symbols: dict[str, int]  # for each side


# If wrong sources raise the loss by less than this share, the model is little more than a language model.
IGNORING_MARGIN = 0.1
WHOLE_LINES = "Train on whole lines, with recipe=translation tokenizer=bytes, or recipe=synthetic for short ones."
UNALIGNED = (
    "Warning: a target byte does not seem to follow from the source bytes near its own offset, though the sides are "
    f"equally long. This recipe cuts both sides at the same offsets, which would ruin such a task. {WHOLE_LINES}"
)
ROWS = {
    "sequence_accuracy": ("Lines exact", "{:.1%}"),
    "bit_accuracy": ("Bit accuracy", "{:.4f}"),
    "levenshtein": ("Edit distance", "{:.2f}"),
    "bleu": ("BLEU", "{:.2f}"),
    "moses_bleu": ("BLEU, lower-cased and tokenised", "{:.2f}"),
    "chrf": ("chrF", "{:.2f}"),
    "rouge1": ("ROUGE-1", "{:.4f}"),
    "rouge2": ("ROUGE-2", "{:.4f}"),
    "rougeL": ("ROUGE-L", "{:.4f}"),
    "bits_per_char": ("Bits per character", "{:.4f}"),
    "loss": ("Loss per token", "{:.4f}"),
    "perplexity": ("Perplexity", "{:.3f}"),
}


def floor_column(baselines: dict[str, Scores]) -> dict[str, Scores]:
    """The task's own floor, where it has one."""
    if "task_floor" in baselines:
        return {"Task's floor": baselines["task_floor"]}
    return {"Only spaces": baselines["spaces"]}


def score_table(title: str, columns: dict[str, Scores]) -> Table:
    table = Table("", title=Text(title, style="table.title"), min_width=len(title))
    for heading in columns:
        table.add_column(Text(heading), justify="right")
    filled = [
        scores | ({"perplexity": math.exp(min(scores["loss"], 700))} if "loss" in scores else {})
        for scores in columns.values()
    ]
    for name, (label, style) in ROWS.items():
        if any(name in scores for scores in filled):
            table.add_row(label, *(style.format(scores[name]) if name in scores else "" for scores in filled))
    return table


def readings_table(readings: Sequence[Reading]) -> Table:
    heading, *rows = reading_rows(readings)
    table = Table(*heading, title="Characters right / lines exact", caption=KNOWN)
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def unscorable_warnings(metrics: Collection[str]) -> list[str]:
    names = " and ".join(label for name, (label, _) in ROWS.items() if name in metrics)
    said = f"Warning: the references have too few words for {names}, so even perfect output scores 0."
    advice = " BLEU needs a line of four words. Read chrF, or set the BLEU tokenizer to char." * ("bleu" in metrics)
    return [said + advice] if names else []


def leak_warnings(diagnostics: Diagnostics) -> dict[str, str]:
    found = {}
    if count := diagnostics.get("test_lines_in_training"):
        found["repeats"] = f"Warning: {count:,} test lines also occur in training, which flatters the scores."
    if count := diagnostics.get("test_lines_in_origin"):
        found["origin"] = f"Warning: the run of init_from trained on {count:,} test lines, which flatters the scores."
    elif diagnostics.get("test_lines_in_origin", 0) is None:
        found["origin"] = (
            "Warning: it is unknown whether the run of init_from trained on these test lines, since its data cannot "
            "be read here. If it did, that flatters the scores."
        )
    return found


def warnings_about(scores: Scores, diagnostics: Diagnostics) -> dict[str, str]:
    """By their kind, which is the same in every run whatever the figures in the text."""
    unaligned = diagnostics.get("unaligned", False)
    found = ({"unaligned": UNALIGNED} if unaligned else {}) | leak_warnings(diagnostics)
    for warning in unscorable_warnings([name for name in diagnostics.get("unscorable", []) if name in scores]):
        found["unscorable"] = warning
    shuffled = diagnostics.get("shuffled_source_loss", math.inf)
    if scores.get("lines", 0) > 1 and shuffled < (1 + IGNORING_MARGIN) * scores["loss"]:
        found["ignoring"] = (
            f"Warning: the model is ignoring its source. Its loss is {scores['loss']:.3f}, and {shuffled:.3f} with "
            f"the sources shuffled.{'' if unaligned else ' Train for longer.'}"
        )
    for side, count in diagnostics["unknown_symbols"].items():
        if count:
            found[side] = f"{count:,} {side} symbols of the scored lines are not in the vocabulary, and count as UNK."
    if cut := scores.get("cut_outputs"):
        found["cut"] = f"{cut:,} outputs reached the length limit and are cut. {RAISE_THE_LIMIT}"
    if count := diagnostics.get("wrong_length_outputs", 0):
        found["wrong_length"] = f"{count:,} outputs end early or late: they are not as long as their sources."
    return found
