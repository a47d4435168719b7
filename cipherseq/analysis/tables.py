"""The report's tables."""

import math
from statistics import fmean, stdev

from cipherseq.analysis.breakdowns import line_statistics
from cipherseq.analysis.comparisons import Comparison
from cipherseq.analysis.document import Cell, Number, Table
from cipherseq.analysis.intervals import difference
from cipherseq.analysis.learning import steps_to
from cipherseq.analysis.variants import Variant
from cipherseq.metrics.readings import READERS
from cipherseq.metrics.text import text_metrics
from cipherseq.studies.verdicts import Verdict

Columns = dict[tuple[str, ...], tuple[str, str]]  # keys into metrics.json -> heading and number format

QUALITY = {
    "bit_accuracy": ("Bit accuracy", ".4f"),
    "sequence_accuracy": ("Lines exact", ".3f"),
    "levenshtein": ("Levenshtein", ".2f"),
    "bleu": ("BLEU", ".2f"),
    "chrf": ("chrF", ".2f"),
    "rouge1": ("ROUGE-1", ".3f"),
    "rouge2": ("ROUGE-2", ".3f"),
    "rougeL": ("ROUGE-L", ".3f"),
}
COMPARED = ("bit_accuracy", "sequence_accuracy", "levenshtein", "bleu")
COST: Columns = {
    ("cost", "seconds_per_epoch"): ("s/epoch", ",.1f"),
    ("cost", "tokens_per_second"): ("Tokens/s", ",.0f"),
    ("cost", "characters_per_second"): ("Characters/s", ",.0f"),
    ("cost", "tensor_memory_mb"): ("Tensor MB", ",.1f"),
    ("cost", "peak_memory_mb"): ("Peak MB", ",.0f"),
    ("cost", "decode_seconds"): ("Decode s", ",.1f"),
    ("train_seconds",): ("Train s", ",.0f"),
}
LOSSES: Columns = {
    ("validation", "loss"): ("Validation loss", ".4f"),
    ("validation", "bits_per_char"): ("Validation bits/char", ".4f"),
    ("test", "loss"): ("Test loss", ".4f"),
    ("test", "bits_per_char"): ("Test bits/char", ".4f"),
    ("diagnostics", "shuffled_source_loss"): ("Test loss, sources shuffled", ".3f"),
}
VERDICT = ("Ratio", "From", "To", "Seeds", "Verdict")
BASELINES = {
    "spaces": "Only spaces (floor)",
    "task_floor": "The task's own floor",
    "key_recovery": "Key recovery (ceiling)",
} | READERS


def summarise(values: list[float], style: str) -> Cell:
    return Number(fmean(values), stdev(values) if len(values) > 1 else None, style) if values else ""


def over_seeds(name: str, variants: list[Variant], columns: Columns) -> Table:
    rows: list[list[Cell]] = [
        [
            variant.label,
            Number(len(variant.runs), None, "d"),
            *(summarise(variant.values(*keys), style) for keys, (_, style) in columns.items()),
        ]
        for variant in variants
    ]
    return Table(name, ["Config", "Seeds", *(label for label, _ in columns.values())], rows)


def quality_table(variants: list[Variant]) -> Table:
    columns: Columns = {("test", name): column for name, column in QUALITY.items()}
    table = over_seeds("quality", variants, columns)
    for name, scores in variants[0].runs[0].metrics.baselines.items():
        table.rows.append(
            [BASELINES.get(name, name), "", *(Number(scores[key], None, style) for key, (_, style) in QUALITY.items())]
        )
    return table


def cost_table(variants: list[Variant]) -> Table:
    table = over_seeds("cost", variants, COST)
    table.header.insert(2, "Parameters")
    for row, variant in zip(table.rows, variants, strict=True):
        row.insert(2, Number(variant.values("parameters")[0], None, ",d"))
    return table


def loss_table(variants: list[Variant]) -> Table:
    return over_seeds("loss", variants, LOSSES)


def steps_table(variants: list[Variant], losses: list[float]) -> Table:
    def steps(variant: Variant, loss: float) -> Cell:
        reached = [step for run in variant.runs if (step := steps_to(loss, run))]
        seeds = len(variant.runs) + len(variant.diverged)
        return summarise(reached, ",.0f") if len(reached) == seeds else f"reached in {len(reached)} of {seeds} seeds"

    rows: list[list[Cell]] = [[variant.label, *(steps(variant, loss) for loss in losses)] for variant in variants]
    return Table("steps", ["Config", *(f"Steps to {loss:g} bits/char" for loss in losses)], rows)


def verdict_cells(found: Verdict) -> list[Cell]:
    return [
        *(Number(ratio, None, "#.3g") if ratio else "" for ratio in (found.ratio, found.low, found.high)),
        Number(found.seeds, None, "d"),
        found.label,
    ]


def verdict_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [[variant.label, *verdict_cells(found)] for variant, found in comparison.judged]
    return Table("verdicts", ["Config", *VERDICT], rows)


def further_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            variant.label,
            summarise(variant.values("test_sets", name, "bits_per_char"), ".3f"),
            summarise(variant.values("test_sets", name, "sequence_accuracy"), ".3f"),
            *(verdict_cells(found) if found else [""] * len(VERDICT)),
        ]
        for name, verdicts in comparison.on_test_sets.items()
        for variant, found in zip(comparison.variants, [None, *verdicts], strict=True)
    ]
    return Table("test-sets", ["Test set", "Config", "Bits/char", "Lines exact", *VERDICT], rows)


def search_table(variants: list[Variant]) -> Table:
    columns: Columns = {
        (part, name): (f"{QUALITY[name][0]}, {search}", QUALITY[name][1])
        for name in COMPARED[1:]
        for part, search in (("test", "greedy"), ("test_beam", "beam"))
    }
    table = over_seeds("search", variants, columns)
    table.header.insert(2, "Beam")
    for row, variant in zip(table.rows, variants, strict=True):
        row.insert(2, "/".join(map(str, sorted(set(variant.values("test_beam", "beam"))))))
    return table


def difference_table(base: Variant, others: list[Variant]) -> Table:
    metrics = text_metrics(base.runs[0].metrics.protocol.bleu_tokenizer)
    of_base = {name: line_statistics(base, metrics[name]) for name in COMPARED}
    rows: list[list[Cell]] = []
    for variant in others:
        for name in COMPARED:
            metric, (label, style) = metrics[name], QUALITY[name]
            found = difference(line_statistics(variant, metric), of_base[name], metric.from_totals)
            known = math.isfinite(found.margin)
            ends = [
                Number(found.estimate + sign * found.margin, None, f"+{style}") if known else "" for sign in (-1, 1)
            ]
            verdict = found.verdict(bool(metric.higher_is_better))
            rows.append([variant.label, label, Number(found.estimate, None, f"+{style}"), *ends, verdict])
    return Table("differences", ["Config", "Metric", "Difference", "95% from", "95% to", "Verdict"], rows)
