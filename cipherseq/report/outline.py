"""What the report says, in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from cipherseq.metrics.summary import caveats_on
from cipherseq.report import plots, tables
from cipherseq.report.breakdowns import milestones
from cipherseq.report.comparisons import Comparison
from cipherseq.report.document import Block, Bullets, Heading, Paragraph, Plot, Sample
from cipherseq.report.runs import Variant
from cipherseq.report.tables import setup
from cipherseq.report.verdict_plots import answer_plot, forest_plot, heat_map, rate_plot, side_by_side
from cipherseq.study.intervals import DIVERGED_BITS, ERROR_RATE
from cipherseq.unknown_key.plots import unknown_keys

SAMPLE_LINES = 2
SAMPLE_CHARACTERS = 240
HEAT_MAP = (
    "Each cell is a config's ratio to the base, and its verdict. Blue is better, and red is worse. A pale cell with a "
    "question mark is unresolved. The studies follow, one for each group of columns."
)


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


def method(comparison: Comparison) -> str:
    if comparison.study and len(comparison.study.design.budgets) > 1:
        return (
            "The deciding figure is the number of steps that a config needs to reach the base's test loss, over the "
            "base's steps. Where more steps do not clearly lower the loss, it is the ratio of losses. The intervals "
            f"cover seeds, test lines, tuning and the slope of the curve. At most {ERROR_RATE:.0%} of studies hold any "
            "false verdict. A verdict describes a typical run, with this corpus, size and optimiser."
        )
    return (
        "There is one budget, so the deciding figure is the test loss in bits a character, as a ratio between paired "
        "runs. The intervals cover both seeds and test lines. As long as bad runs are rare, the chance that any of "
        f"them misses is at most {ERROR_RATE:.0%}. A verdict describes a typical run, with this corpus, size, "
        "optimiser and budget."
    )


def answer(comparison: Comparison) -> Iterator[Block]:
    measured, is_ladder = any(found.ratio for found in comparison.verdicts), len(comparison.ladders[0]) > 1
    if measured and is_ladder:
        caption = "Each point on the left is a budget of its own, at its own rate. The grey band is the margin."
        yield Plot("answer", caption, answer_plot(comparison))
    yield Bullets(comparison.answers)
    if measured and not is_ladder:
        yield Plot("forest", "Each ratio and its interval.", forest_plot(comparison))
    if measured:
        yield tables.verdict_table(comparison)
    yield Paragraph(method(comparison))
    if is_ladder and comparison.study:
        steps = comparison.study.design.steps_of(0, comparison.study.design.middle)
        yield Paragraph(f"Apart from the rates, all that follows describes the middle budget, of {steps:,} steps.")


def further(comparison: Comparison) -> Iterator[Block]:
    yield Heading("Further test sets", 3)
    said = "The rates and the checkpoints were not chosen for these lines."
    if comparison.verdicts:
        said += (
            f" The intervals share an error rate of {ERROR_RATE:.0%} of their own, for one look at the seeds there are."
        )
    yield from (Paragraph(said + comparison.cut_caveat), tables.further_table(comparison))


def quality(variants: list[Variant]) -> Iterator[Block]:
    """Of the runs that were decoded."""
    yield Heading("Quality", 3)
    yield Paragraph(
        f"Greedy decoding of {variants[0].runs[0].metrics.test['lines']:,} test lines. Here and below, figures are the "
        "mean ± the standard deviation over seeds."
    )
    yield tables.quality_table(variants)
    yield Plot("quality", "Bars are means, and dots are seeds.", plots.reference_bars(variants, *plots.QUALITY_PLOTS))
    yield from (Plot(f"bars-{name}", "", plots.reference_bars(variants, name), False) for name in plots.QUALITY_PLOTS)
    if searched := [variant for variant in variants if variant.values("test_beam")]:
        yield Heading("Greedy against beam", 3)
        yield tables.search_table(searched)


def learning(variants: list[Variant]) -> Iterator[Block]:
    yield Heading("Learning", 3)
    yield Paragraph("Losses are nats a token, so only bits a character compare across tokenizers.")
    yield tables.loss_table(variants)
    if losses := milestones(variants):
        yield tables.steps_table(variants, losses)
    yield Plot("curves", "Loss by step, as a mean over seeds.", plots.learning_curves(variants, "step"))
    yield Plot("epochs", "Loss by epoch, as a mean over seeds.", plots.learning_curves(variants, "epoch"))


def cost(variants: list[Variant]) -> Iterator[Block]:
    yield Heading("Cost", 3)
    yield Paragraph(
        "Tensor memory is the weights, their gradients, the optimiser's state and what a step keeps for its backward "
        "pass. Peak memory is all that torch allocated on a GPU, or the whole process on a CPU, which is mostly "
        "libraries."
    )
    yield tables.cost_table(variants)
    yield Plot("cost", "Memory, speed and epoch time of training.", plots.reference_bars(variants, *plots.COST_PLOTS))
    yield from (Plot(f"bars-{name}", "", plots.reference_bars(variants, name), False) for name in plots.COST_PLOTS)


def errors(variants: list[Variant], base: Variant) -> Iterator[Block]:
    """Of the configs that have predictions."""
    yield Heading("Errors", 3)
    yield Plot("errors", "Error by position and by line length.", plots.error_plot(variants))
    yield Plot("bleu", "BLEU by sentence length and by word rarity.", plots.bleu_plot(variants))
    yield Heading("Samples", 3)
    yield Paragraph(
        "The first test lines, from each config's first seed. The prediction is on the left. On the right it is marked "
        "against the reference: missing text is struck out, and wrong text is coloured."
    )
    for index in range(min(SAMPLE_LINES, len(variants[0].runs[0].predictions))):
        for variant in variants:
            reference, prediction = (variant.runs[0].predictions[index][key] for key in ("reference", "prediction"))
            start = prediction[:SAMPLE_CHARACTERS] + (" …" if len(prediction) > SAMPLE_CHARACTERS else "")
            yield Sample(f"Line {index + 1}, {variant.label}", start, marked(reference, prediction))
    if variants[0].label == base.label and len(variants) > 1:
        yield Heading(f"Other metrics against {base.label}", 3)
        yield Paragraph(
            "These describe the decoded seeds, and decide nothing. They are much noisier than the loss, and are not "
            "corrected for their number, so up to one in twenty can miss. Not distinguishable does not mean equal."
        )
        yield tables.difference_table(variants[0], variants[1:])


def section(comparison: Comparison, notes: list[str]) -> Iterator[Block]:
    trained = [variant for variant in comparison.variants if variant.runs]
    decoded = [variant.decoded for variant in trained if variant.decoded.runs]
    where = f" on {comparison.corpus}" if comparison.study and comparison.corpus else ""
    if comparison.across and comparison.across != f"data={comparison.corpus}":
        where += f", with {comparison.across}"
    yield Heading(comparison.title[0].upper() + comparison.title[1:] + where)
    if comparison.verdicts:
        yield from answer(comparison)
    if comparison.on_test_sets:
        yield from further(comparison)
    if warnings := [*warnings_on(comparison), *notes]:
        yield from (Heading("Warnings", 3), Bullets(warnings))
    if comparison.variants[0].runs:
        yield from (Heading("Setup", 3), *setup(trained))
    if comparison.study and any(tuning.scores for own in comparison.tunings for tuning in own.values()):
        yield Heading("Learning rates", 3)
        yield Paragraph("Rates are chosen on the validation split, with a seed of their own.")
        caption = "A ring marks the chosen rate. A rate that diverged has no point."
        yield Plot("rates", caption, rate_plot(comparison, comparison.study.design))
    if decoded:
        yield from quality(decoded)
    if decoded and all(run.metrics.readings for variant in decoded for run in variant.runs):
        yield from unknown_keys(decoded)
    if trained:
        yield from (*learning(trained), *cost(trained))
    if predicted := [variant for variant in decoded if variant.has_predictions]:
        yield from errors(predicted, comparison.variants[0])


def outline(comparisons: list[Comparison], notes: list[str]) -> list[list[Block]]:
    """The opening, and then one list of blocks for each comparison. The notes go with the first one's warnings."""
    opening: list[Block] = [Heading("cipherseq report", 1)]
    if side_by_side(comparisons):
        caption = HEAT_MAP + "".join(comparison.cut_caveat for comparison in comparisons)
        opening += [Plot("atlas", caption, heat_map(comparisons)), tables.across_table(comparisons)]
    elif len(comparisons) > 1:
        opening.append(
            Paragraph("These runs differ in study, corpus, split or protocol, so each group stands by itself.")
        )
    return [opening, *(list(section(one, notes if one is comparisons[0] else [])) for one in comparisons)]


def warnings_on(comparison: Comparison) -> Iterator[str]:
    yield from comparison.notes
    variants = comparison.variants
    runs = [run for variant in variants for run in variant.runs]
    if len({(run.metrics.hardware.device, run.metrics.hardware.threads) for run in runs}) > 1:
        yield "These runs used different hardware, so their costs do not compare."
    if len(variants) > 1 and not comparison.study:
        yield "No learning rate was tuned here, and one rate can suit one config better. A study tunes them."
    recipes = [variant.config.recipe for variant in variants]
    if length := recipes[0].piece_length:
        yield f"A hint: if the key's length divides {length}, every piece starts at the same place in the key."
    if any(recipe.crops for recipe in recipes):
        yield "A hint: training on crops assumes that source and target align byte for byte."
    if any(recipe.crops and recipe.crops.spliced for recipe in recipes):
        yield "A hint: crops are spliced if each training target byte follows from its source byte and its offset."
    for variant in variants:
        if variant.diverged:
            yield (
                f"{variant.label} diverged in {len(variant.diverged)} of {len(variant.diverged) + len(variant.runs)} "
                f"seeds. Its verdict counts each as at least {DIVERGED_BITS:g} bits a character. "
                "The tables leave them out."
            )
        if variant.decoded.runs and not variant.decoded.has_predictions:
            yield f"{variant.label} has no predictions.jsonl, so it has no breakdowns or samples."
    if unlearnt := [variant.label for variant in variants if variant.at_floor]:
        yield (
            f"These are at the task's floor, so they have not learnt it: {'; '.join(unlearnt)}. "
            "A verdict between two of them says nothing about the task."
        )
    yield from warnings_of_runs(variants)


def warnings_of_runs(variants: Sequence[Variant]) -> Iterator[str]:
    """One of each kind for a config, with the figures of the first seed that has it. What all have is said once."""
    kinds: defaultdict[str, defaultdict[str, list[tuple[int, str]]]] = defaultdict(lambda: defaultdict(list))
    for variant in variants:
        for run in variant.runs:
            for kind, text in caveats_on(run.metrics.test, run.metrics.diagnostics):
                kinds[kind][variant.label].append((run.config.seed, text))
    for by_label in kinds.values():
        for label, ((seed, text), *others) in by_label.items():
            if len(by_label) == len(variants) > 1:
                yield f"All configs, as in seed {seed} of {label}: {text}"
                break
            also = f" The same goes for {len(others)} more of its seeds." if others else ""
            yield f"{label}, seed {seed}: {text}{also}"
