"""What the report says, in order."""

from collections.abc import Iterator

from rapidfuzz.distance import Levenshtein

from cipherseq.analysis import plots, tables
from cipherseq.analysis.document import Block, Heading, Paragraph, Plot, Sample
from cipherseq.analysis.runs import Comparison, Variant
from cipherseq.metrics.summary import warnings_about

SAMPLE_LINES = 2
SAMPLE_CHARACTERS = 240


def marked(reference: str, prediction: str) -> list[tuple[str, str]]:
    """The start of a prediction, in spans that are the same as the reference, missing from it, or wrong."""
    spans, room = [], SAMPLE_CHARACTERS
    for edit in Levenshtein.opcodes(reference, prediction):
        wanted, got = reference[edit.src_start : edit.src_end], prediction[edit.dest_start : edit.dest_end]
        parts = [("same", got)] if edit.tag == "equal" else [("missing", wanted), ("wrong", got)]
        spans += [(kind, text[:room]) for kind, text in parts if text]
        room -= max(len(wanted), len(got))
        if room <= 0:
            return [*spans, ("same", " …")]
    return spans


def caveats(variants: list[Variant]) -> Iterator[str]:
    runs = [run for variant in variants for run in variant.runs]
    first = runs[0]
    machines = {"{device}, threads: {threads}".format(**dict(run.metrics.hardware)) for run in runs}
    yield (
        f"Greedy decoding of {first.metrics.test['lines']:,} test lines. Figures are the mean ± the standard "
        f"deviation over seeds. BLEU is {first.metrics.protocol.bleu_signature}. "
        f"Hardware: {'; '.join(sorted(machines))}."
    )
    if len(machines) > 1:
        yield "These runs used different hardware, so their costs do not compare."
    if length := first.metrics.protocol.piece_length:
        yield f"A hint: if the key's length divides {length}, every piece starts at the same place in the key."
    if any(run.config.recipe.crops for run in runs):
        yield "A hint: training on crops assumes that source and target align byte for byte."
    if any(run.config.recipe.crops and run.config.recipe.crops.spliced for run in runs):
        yield "A hint: crops are spliced if each training target byte follows from its source byte and its offset."
    for variant in variants:
        for run in variant.runs:
            for warning in warnings_about(run.metrics.test, run.metrics.diagnostics):
                yield f"{variant.label}, seed {run.config.seed}: {warning}"
        if not variant.has_predictions:
            yield f"{variant.label} has no predictions.jsonl, so it has no intervals, breakdowns or samples."


def section(comparison: Comparison) -> Iterator[Block]:
    variants = comparison.variants
    base, decoded = variants[0], [variant for variant in variants if variant.has_predictions]
    yield Heading(comparison.title[0].upper() + comparison.title[1:])
    yield from map(Paragraph, caveats(variants))
    yield Heading("Quality", 3)
    yield tables.quality_table(variants)
    yield Plot("quality", "Bars are means, and dots are seeds.", plots.quality_bars(variants))
    if base.has_predictions and len(decoded) > 1:
        yield Heading(f"Difference from {base.label}", 3)
        yield Paragraph(
            "Each interval covers both seeds and test lines. They are not corrected for their number, so about one "
            "in twenty can miss. Not distinguishable does not mean equal: more seeds narrow an interval."
        )
        yield tables.difference_table(base, decoded[1:])
    if searched := [variant for variant in variants if variant.values("test_beam")]:
        yield Heading("Greedy against beam", 3)
        yield tables.search_table(searched)
    yield Heading("Cost", 3)
    yield tables.cost_table(variants)
    yield Plot("cost", "Memory, speed and epoch time of training.", plots.cost_bars(variants))
    yield Heading("Learning", 3)
    yield Paragraph("Losses are nats a token, so only bits a character compare across tokenizers.")
    yield tables.loss_table(variants)
    yield Plot("curves", "Means over seeds.", plots.learning_curves(variants))
    if not decoded:
        return
    yield Heading("Errors", 3)
    yield Plot("errors", "Error by position and by line length.", plots.error_plot(decoded))
    yield Plot("bleu", "BLEU by sentence length and by word rarity.", plots.bleu_plot(decoded))
    yield Heading("Samples", 3)
    yield Paragraph(
        "The first test lines, from each config's first seed. Missing text is struck out, and wrong text is marked."
    )
    for index in range(min(SAMPLE_LINES, len(decoded[0].runs[0].predictions))):
        for variant in decoded:
            row = variant.runs[0].predictions[index]
            yield Sample(f"Line {index + 1}, {variant.label}", marked(row["reference"], row["prediction"]))


def outline(comparisons: list[Comparison], notes: list[str]) -> list[list[Block]]:
    """The opening, and then one list of blocks for each comparison."""
    opening: list[Block] = [Heading("cipherseq report", 1), *map(Paragraph, notes)]
    if len(comparisons) > 1:
        opening.append(Paragraph("These runs differ in corpus, split or protocol, so each group stands by itself."))
    return [opening, *(list(section(comparison)) for comparison in comparisons)]
