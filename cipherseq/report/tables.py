"""The report's tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import add
from statistics import fmean, stdev

import numpy as np

from cipherseq.config.labels import RATE, Settings, as_typed, changed_keys, settings_of, shown
from cipherseq.metrics.summary import METRICS, TEXT_METRICS, Metric, metrics_under
from cipherseq.metrics.text import text_metrics
from cipherseq.report.breakdowns import line_statistics, steps_to
from cipherseq.report.comparisons import Comparison
from cipherseq.report.document import Block, Cell, Number, Paragraph, Table
from cipherseq.report.paired import Estimate, difference
from cipherseq.report.runs import Variant, paired
from cipherseq.runs.privacy import WITHHELD
from cipherseq.study.scores import ERROR_RATE
from cipherseq.study.sentences import cells_in_brief, header_in_brief, main_metric, unit_of
from cipherseq.study.verdicts import Verdict
from cipherseq.unknown_key.scores import READERS

Columns = dict[tuple[str, ...], tuple[str, str]]  # keys into metrics.json -> heading and number format

COMPARED = ("bit_accuracy", "sequence_accuracy", "levenshtein", "bleu")
COST: Columns = {
    ("cost", "step_gflop"): ("GFLOP/step", "#.3g"),
    ("cost", "seconds_per_epoch"): ("s/epoch", ",.1f"),
    ("cost", "tokens_per_second"): ("Tokens/s", ",.0f"),
    ("cost", "characters_per_second"): ("Characters/s", ",.0f"),
    ("cost", "tensor_memory_mb"): ("Tensor MB", ",.1f"),
    ("cost", "peak_memory_mb"): ("Peak MB", ",.0f"),
    ("cost", "decode_seconds"): ("Decode s", ",.1f"),
}
LOSSES: Columns = {
    ("validation", "loss"): ("Validation loss", ".4f"),
    ("validation", "bits_per_char"): ("Validation bits/char", ".4f"),
    ("test", "loss"): ("Test loss", ".4f"),
    ("test", "bits_per_char"): ("Test bits/char", ".4f"),
    ("diagnostics", "shuffled_source_loss"): ("Test loss, sources shuffled", ".3f"),
}
UNSEEN = "Some test lines also occur in training. These are the scores of the others."
ANSWERS = METRICS["accuracy"][:2]
VERDICT = ("Ratio", "From", "To", "Seeds", "Verdict")
LADDER = ["Config", "Budget", "Figure", *VERDICT, "Loss ratio", "Step arithmetic", "Failed"]
LADDER += ["Steps ratio", "Time ratio", "Rate", "Base's rate"]
BASELINES = {
    "spaces": "Only spaces (floor)",
    "copy": "Copying the source (floor)",
    "task_floor": "The task's own floor",
    "trigrams": "Byte trigrams (floor)",
    "key_recovery": "Key recovery (ceiling)",
} | READERS


def quality_of(variant: Variant) -> dict[str, tuple[str, str]]:
    """The heading and the number format of each score of its decoded lines."""
    named = metrics_under(variant.bleu_tokenizer)
    return {name: (named[name].label, named[name].style) for name in TEXT_METRICS}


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


def without_empty_columns(table: Table) -> Table:
    kept = [column for column in range(len(table.header)) if any(row[column] != "" for row in table.rows)]
    return Table(table.name, [table.header[n] for n in kept], [[row[n] for n in kept] for row in table.rows])


def quality_table(variants: list[Variant]) -> Table:
    quality = quality_of(variants[0])
    columns: Columns = {("test", name): column for name, column in quality.items()}
    losses = {keys: LOSSES[keys] for keys in (("validation", "loss"), ("test", "bits_per_char"))}
    table = over_seeds("quality", variants, columns | losses)
    for name, scores in variants[0].runs[0].metrics.baselines.items():
        cells = [Number(scores[key], None, style) for key, (_, style) in quality.items()]
        table.rows.append([BASELINES.get(name, name), "", *cells, *[""] * len(losses)])
    return table


def unseen_table(variants: list[Variant]) -> Table:
    """Without rows, unless training has some lines of a test set and lacks others."""
    columns = quality_of(variants[0]) | {"accuracy": ANSWERS, "bits_per_char": LOSSES["test", "bits_per_char"]}
    rows: list[list[Cell]] = []
    for variant in variants:
        further = {name: ("test_sets_unseen", name) for name in variant.runs[0].metrics.test_sets}
        for name, keys in ({"": ("test_unseen",)} | further).items():
            if lines := variant.values(*keys, "lines"):
                cells = (summarise(variant.values(*keys, key), style) for key, (_, style) in columns.items())
                rows.append([variant.label, name, Number(lines[0], None, ",d"), *cells])
    header = ["Config", "Further test set", "Unseen lines", *(label for label, _ in columns.values())]
    return without_empty_columns(Table("unseen", header, rows))


def cost_table(variants: list[Variant]) -> Table:
    table = over_seeds("cost", variants, COST)
    table.header[2:3] = ["Parameters", table.header[2], "ms/step", "From", "To"]
    for row, variant in zip(table.rows, variants, strict=True):
        medians, lows, highs = (variant.values("cost", f"step_seconds{end}") for end in ("", "_low", "_high"))
        times: list[Cell] = [""] * 3
        if medians:
            times = [Number(1e3 * time, None, ",.1f") for time in (fmean(medians), min(lows), max(highs))]
        row[2:3] = [Number(variant.values("parameters")[0], None, ",d"), row[2], *times]
    return without_empty_columns(table)


def loss_table(variants: list[Variant]) -> Table:
    metrics = variants[0].runs[0].metrics
    if metrics.protocol.decodes:
        return over_seeds("loss", variants, LOSSES)
    columns: Columns = LOSSES | {("test", "accuracy"): ANSWERS}
    table = over_seeds("loss", variants, columns)
    for name, scores in next(filter(None, variants[0].values("baselines")), {}).items():
        floor: dict[tuple[str, ...], list[float]] = {("test", key): [value] for key, value in scores.items()}
        cells = [summarise(floor.get(keys, []), style) for keys, (_, style) in columns.items()]
        table.rows.append([BASELINES[name], "", *cells])
    return without_empty_columns(table)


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


def verdict_rows(comparison: Comparison) -> Iterator[list[Cell]]:
    def numbers(style: str, *values: float | None) -> list[Cell]:
        return [Number(value, None, style) if value else "" for value in values]

    for variant, ladder in comparison.judged:
        for found in ladder:
            yield [
                variant.label,
                *numbers(",d", found.steps),
                unit_of(found.metric) + ", a bound" * found.bound if found.ratio else "",
                *verdict_cells(found),
                *numbers("#.3g", found.loss_ratio, found.arithmetic),
                Number(found.failed, None, "d"),
                *numbers("#.3g", found.steps_ratio, found.time_ratio),
                *numbers("g", found.rate, found.base_rate),
            ]


def answer_table(comparison: Comparison) -> Table:
    metric = main_metric(comparison.ladders)
    rows: list[list[Cell]] = [
        [one.label, *cells_in_brief(found, metric)] for one, ladder in comparison.judged for found in ladder
    ]
    return without_empty_columns(Table("answer", header_in_brief(metric), rows))


def verdict_table(comparison: Comparison) -> Table:
    return Table("verdicts", list(LADDER), list(verdict_rows(comparison)))


def across_table(comparisons: Sequence[Comparison]) -> Table:
    rows: list[list[Cell]] = [[one.across or one.corpus, *row] for one in comparisons for row in verdict_rows(one)]
    return Table("across", ["With", *LADDER], rows)


def further_table(comparison: Comparison) -> Table:
    right = "accuracy" if comparison.variants[0].config.data.get("scored") else "sequence_accuracy"
    rows: list[list[Cell]] = [
        [
            name,
            variant.label,
            summarise(variant.values("test_sets", name, "bits_per_char"), ".3f"),
            summarise(variant.values("test_sets", name, right), ".3f"),
            *(verdict_cells(found) if found else [""] * len(VERDICT)),
        ]
        for name, verdicts in comparison.on_test_sets.items()
        for variant, found in zip(comparison.variants, [None, *verdicts], strict=True)
    ]
    return Table("test-sets", ["Test set", "Config", "Bits/char", METRICS[right].label, *VERDICT], rows)


def search_table(variants: list[Variant]) -> Table:
    quality = quality_of(variants[0])
    columns: Columns = {
        (part, name): (f"{quality[name][0]}, {search}", quality[name][1])
        for name in COMPARED[1:]
        for part, search in (("test", "greedy"), ("test_beam", "beam"))
    }
    table = over_seeds("search", variants, columns)
    table.header.insert(2, "Beam")
    for row, variant in zip(table.rows, variants, strict=True):
        row.insert(2, "/".join(map(str, sorted(set(variant.values("test_beam", "beam"))))))
    return table


def difference_cells(found: Estimate, metric: Metric) -> list[Cell]:
    style = f"+{metric.style}"
    if found.seeds < 2:
        return [Number(found.centre, None, style), "", "", "not tested"]
    low, high = found.interval(ERROR_RATE / 2)  # skewed noise makes Student's t too bold
    verdict = (
        "not distinguishable" if low <= 0 <= high else "better" if (low > 0) == metric.higher_is_better else "worse"
    )
    return [*(Number(value, None, style) for value in (found.centre, low, high)), verdict]


def difference_table(base: Variant, others: list[Variant]) -> Table:
    metrics, named = text_metrics(base.bleu_tokenizer), metrics_under(base.bleu_tokenizer)

    def by_seed(variant: Variant, name: str) -> dict[int, np.ndarray]:
        return dict(
            zip((run.config.seed for run in variant.runs), line_statistics(variant, metrics[name]), strict=True)
        )

    of_base = {name: by_seed(base, name) for name in COMPARED}
    rows: list[list[Cell]] = []
    for variant in others:
        for name in COMPARED:
            ours, theirs = map(np.array, zip(*paired(by_seed(variant, name), of_base[name]), strict=True))
            found, metric = difference(ours, theirs, metrics[name].from_totals), named[name]
            rows.append([variant.label, metric.label, *difference_cells(found, metric)])
    return Table("differences", ["Config", "Metric", "Difference", "95% from", "95% to", "Verdict"], rows)


def settings_used(variant: Variant) -> Settings:
    return as_typed(variant.config, settings_of(variant.config)) | ({RATE: variant.rate} if variant.rate else {})


def changes_table(variants: list[Variant]) -> Table:
    base = settings_used(variants[0])
    rows: list[list[Cell]] = []
    for variant in variants[1:]:
        ours = settings_used(variant)
        for key in changed_keys(ours, base):
            rows.append([variant.label, key, *(shown(side[key]) if key in side else "" for side in (base, ours))])
    return Table("changes", ["Config", "Setting", "In the base", "In this config"], rows)


def sizes_table(variants: list[Variant]) -> Table:
    rows: list[list[Cell]] = []
    for variant in variants:
        metrics, settings = variant.runs[0].metrics, settings_used(variant)
        sizes = [f" {size:,}" for size in (metrics.vocabulary or {}).values()] or ["", ""]
        rows.append(
            [
                variant.label,
                Number(metrics.parameters, None, ",d"),
                " / ".join(map(add, variant.config.tokenizer.sides, sizes)),
                shown(settings.get("recipe.optimizer")),
                Number(variant.rate, None, "g") if variant.rate else "",
                Number(max(variant.values("steps")), None, ",d"),
                Number(max(point["epoch"] for point in curves), None, ".2f")
                if (curves := variant.runs[0].curves)
                else "",
                Number(len(variant.runs) + len(variant.diverged), None, "d"),
            ]
        )
    header = ["Config", "Parameters", "Vocabulary, source / target", "Optimiser", "Rate", "Steps", "Epochs", "Seeds"]
    return Table("setup", header, rows)


def settings_table(base: Variant) -> Table:
    sections = defaultdict(list)
    for key, value in settings_used(base).items():
        section, _, rest = key.partition(".")
        if value is not None:
            sections[section].append(f"{rest}={shown(value)}" if rest else shown(value))
    rows: list[list[Cell]] = [[section, ", ".join(parts)] for section, parts in sections.items()]
    return Table("settings", ["Section", f"Settings of {base.label}"], rows)


def key_in_words(key: bytes) -> str:
    text = key.decode("ascii", errors="replace")
    written = f'"{text[:64]}", which is ' if text.isascii() and text.isprintable() else ""
    return f"{written}{key[:64].hex()}{'…' if len(key) > 64 else ''} in hex ({len(key):,} bytes)"


def setup(variants: list[Variant]) -> Iterator[Block]:
    """Of the configs that have a finished run."""
    runs = [run for variant in variants for run in variant.runs]
    corpus, protocol = runs[0].metrics.corpus, runs[0].metrics.protocol
    train, validation, test = (f"{count:,}" for count in corpus.lines.values())
    machines = sorted({"{device}, threads: {threads}".format(**dict(run.metrics.hardware)) for run in runs})
    yield Paragraph(
        f"The corpus is {corpus.name} (fingerprint {corpus.fingerprint}), with {train} lines to train, {validation} "
        f"to validate and {test} to test. Hardware: {'; '.join(machines)}."
        + (f" BLEU is {protocol.bleu_signature}." if protocol.decodes else "")
    )
    if corpus.repeats_left_out:
        yield Paragraph(f"Training left out {corpus.repeats_left_out:,} pairs that are also held out.")
    if key := next((run.metrics.recovered_key for run in runs if run.metrics.recovered_key), None):
        said = ", which report --with-data shows" if key == WITHHELD else f": {key_in_words(bytes.fromhex(key))}"
        yield Paragraph(
            f"From the training pairs, the classical known-plaintext attack recovers the key{said}. "
            "No model is given it."
        )
    yield sizes_table(variants)
    if len(variants) > 1:
        yield changes_table(variants)
    yield settings_table(variants[0])
