"""What the report says, in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cipherseq.config.labels import losses_compare
from cipherseq.metrics.summary import bleu_label, caveats_on
from cipherseq.report import plots, tables
from cipherseq.report.breakdowns import milestones
from cipherseq.report.comparisons import ONE_SEED, Comparison
from cipherseq.report.document import Block, Bullets, Heading, Paragraph, Part, Plot
from cipherseq.report.paired import DIVERGED_BITS
from cipherseq.report.runs import Variant
from cipherseq.report.samples import samples
from cipherseq.report.tables import setup
from cipherseq.report.verdict_plots import (
    heat_map,
    interval_plot,
    loss_plot,
    number_of,
    rate_plot,
    saving_plot,
    side_by_side,
)
from cipherseq.study.scores import ERROR_RATE
from cipherseq.study.sentences import main_metric, remarks
from cipherseq.unknown_key.plots import unknown_keys

LOSSES = "A loss is in nats a token, so only bits a character compare across tokenizers."
ARITHMETIC = "GFLOP counts a step's matrix products in their written-out form, and is the same on every machine."
PROCESSOR_TIME = (
    "A step's time is the processor's, so waiting for a busy machine is left out. Steps are timed in tens. The range "
    "holds eight in ten of those, and times whose ranges overlap cannot be told apart. Epochs and speeds follow from "
    "the median. Decoding is timed by the clock."
)
CLOCK_TIME = (
    "Times are by the clock, so they compare only if nothing else used the device. Steps are timed in tens, and the "
    "range holds eight in ten of those."
)
HELD_UP = "Times are left out for runs whose threads had to wait on a busy machine. With threads=1 they never are."
UNCHECKED = "Times without a range are by the clock, and other work on the machine can have put them in any order."
MEMORY = (
    "Tensor memory is the weights, their gradients, the optimiser's state and what a step keeps for its backward pass. "
    "Peak memory is all that torch allocated on a GPU, or the whole process on a CPU, which is mostly libraries."
)
FUSED = (
    "Memory and time are those of the fast forms, and not of the formulas. On a CPU, for one, torch's RMSNorm keeps "
    "more than its LayerNorm. With model.fused=false they are those of the written-out forms."
)
HEAT_MAP = (
    "Each cell is a config's ratio to the base, and its verdict. Blue is better, and red is worse. A pale cell with a "
    "question mark is unresolved. The studies follow, one for each group of columns."
)


def method(comparison: Comparison) -> str:
    if not comparison.study:
        return (
            "The deciding figure is the test loss in bits a character, as a ratio between paired runs. The intervals "
            "cover both seeds and test lines. As long as bad runs are rare, the chance that any of them misses is at "
            f"most {ERROR_RATE:.0%}. A verdict describes a typical run, with this corpus, size, optimiser and budget."
        )
    metric, tuning = main_metric(comparison.ladders), ", tuning" * comparison.study.design.tuned
    figure = (
        "the test loss in bits a character, over the base's"
        if metric == "bits_per_char"
        else f"the {metric} that a config needs to reach the base's test loss, over the base's. Where more steps do "
        "not clearly lower the loss, it is the ratio of losses"
    )
    return (
        f"The deciding figure is {figure}. The intervals cover seeds, test lines{tuning} and the slope of the curve. "
        f"At most {ERROR_RATE:.0%} of studies hold any false verdict. A verdict describes a typical run, with this "
        "corpus, size and optimiser."
    )


def answer(comparison: Comparison) -> Iterator[Block]:
    yield Bullets(comparison.answers)
    if not any(found.ratio for found in comparison.verdicts):
        return
    yield tables.answer_table(comparison)
    if comparison.study and len(comparison.ladders[0]) > 1:
        yield Plot("answer", "Lower is better. The grey band is the margin.", interval_plot(comparison))
        yield Plot("budgets", "Each point is a budget of its own.", loss_plot([comparison]))
        steps = comparison.study.design.steps_of(0, comparison.study.design.shown)
        near = " near the best rate" * comparison.study.design.tuned
        yield Paragraph(f"The scores, costs and samples below describe the runs of {steps:,} steps{near}.")
    else:
        yield Plot("forest", "Each ratio and its interval. Lower is better.", interval_plot(comparison))


def further(comparison: Comparison) -> Iterator[Block]:
    yield Heading("Further test sets", 3)
    said = "The rates and the checkpoints were not chosen for these lines."
    if comparison.verdicts and comparison.has_seeds:
        said += f" The intervals share an error rate of {ERROR_RATE:.0%} of their own, and got no seeds for their sake."
    yield from (Paragraph(said + comparison.cut_caveat), tables.further_table(comparison))


def scores(trained: list[Variant], decoded: list[Variant]) -> Iterator[Block]:
    """The losses take the place of the scores where nothing was decoded."""
    yield Heading("Scores", 3)
    several = any(len(variant.runs) > 1 for variant in decoded or trained)
    spread = " A figure is the mean ± the standard deviation over seeds." if several else ""
    if decoded:
        lines = decoded[0].runs[0].metrics.test["lines"]
        yield from (
            Paragraph(f"Greedy decoding of {lines:,} test lines. {LOSSES}{spread}"),
            tables.quality_table(decoded),
        )
    else:
        yield from (Paragraph(LOSSES + spread), tables.loss_table(trained))
    if (unseen := tables.unseen_table(trained)).rows:
        yield from (Paragraph(tables.UNSEEN), unseen)


def cost(variants: list[Variant]) -> Iterator[Block]:
    yield from (Heading("Cost", 3), tables.cost_table(variants))
    runs = [run for variant in variants for run in variant.runs]
    said = [ARITHMETIC] if any("step_gflop" in run.metrics.cost for run in runs) else []
    if any("waiting_share" in run.metrics.cost and run.metrics.step_seconds for run in runs):
        said.append(PROCESSOR_TIME)
    elif any(run.metrics.step_seconds for run in runs):
        said.append(CLOCK_TIME)
    if any(run.metrics.was_held_up for run in runs):
        said.append(HELD_UP)
    if any("step_seconds" not in run.metrics.cost for run in runs):
        said.append(UNCHECKED)
    yield Paragraph(" ".join(said))
    fused = any(variant.config.model.get("fused", True) for variant in variants)
    yield Paragraph(f"{MEMORY} {FUSED}" if fused else MEMORY)


def main_plots(trained: list[Variant], decoded: list[Variant]) -> Iterator[Block]:
    yield Heading("Plots", 3)
    for name, variants, names, caption in (
        ("quality", decoded, tables.COMPARED, "Scores on the test lines."),
        ("cost", trained, plots.cost_plots(trained), "The cost of training."),
    ):
        if variants:
            yield Plot(name, f"{caption} Bars are means, and dots are seeds.", plots.reference_bars(variants, *names))
            yield from (Plot(f"bars-{one}", "", plots.reference_bars(variants, one), False) for one in names)
    yield Plot("curves", plots.curves_caption(trained, "step"), plots.learning_curves(trained, "step"))


def main_part(comparison: Comparison, notes: list[str]) -> Iterator[Block]:
    trained, decoded, predicted = comparison.trained, comparison.decoded, comparison.predicted
    if comparison.verdicts and comparison.has_seeds:
        yield from answer(comparison)
    if trained:
        yield from scores(trained, decoded)
    if comparison.verdicts and not comparison.has_seeds:
        yield Paragraph(f"{ONE_SEED} Add seeds, or run a study.")
    if warnings := [*warnings_on(comparison), *notes]:
        yield from (Heading("Warnings", 3), Bullets(warnings))
    if comparison.on_test_sets:
        yield from further(comparison)
    if decoded and all(run.metrics.readings for variant in decoded for run in variant.runs):
        yield from unknown_keys(decoded)
    if trained:
        yield from (*cost(trained), *main_plots(trained, decoded))
    if predicted:
        yield Plot("errors", "Error by position and by line length.", plots.error_plot(predicted))
        yield from (Heading("Samples", 3), *samples(predicted))


def appendix(comparison: Comparison) -> Iterator[Block]:
    trained, decoded, predicted = comparison.trained, comparison.decoded, comparison.predicted
    if comparison.verdicts and comparison.has_seeds:
        yield from (Heading("The verdicts in full", 3), Paragraph(method(comparison)))
        if any(found.ratio for found in comparison.verdicts):
            yield tables.verdict_table(comparison)
        if said := [line for variant, ladder in comparison.judged for line in remarks(variant.label, ladder)]:
            yield Bullets(said)
    if comparison.study and any(cell.fit and cell.fit.parabola[1:] for cell in comparison.cells.values()):
        yield Heading("Learning rates", 3)
        caption = "Each dot is a run that did not diverge. A ring marks the lowest point of the parabola through them."
        yield Plot("rates", caption, rate_plot(comparison, comparison.study.design))
    if trained:
        yield Heading("Learning", 3)
        if decoded:
            yield tables.loss_table(trained)
        if losses := milestones(trained):
            yield tables.steps_table(trained, losses)
        yield Plot("epochs", plots.curves_caption(trained, "epoch"), plots.learning_curves(trained, "epoch"))
    if searched := [variant for variant in decoded if variant.values("test_beam")]:
        yield from (Heading("Greedy against beam", 3), tables.search_table(searched))
    if predicted:
        caption = f"{bleu_label(predicted[0].bleu_tokenizer)} by sentence length and by word rarity."
        yield Plot("bleu", caption, plots.bleu_plot(predicted))
    if comparison.has_seeds and len(predicted) > 1 and predicted[0].label == comparison.variants[0].label:
        yield Heading(f"Other metrics against {predicted[0].label}", 3)
        yield Paragraph(
            "These describe the decoded seeds, and decide nothing. They are much noisier than the loss, and are not "
            "corrected for their number, so up to one in twenty can miss. Not distinguishable does not mean equal."
        )
        yield tables.difference_table(predicted[0], predicted[1:])
    if comparison.variants[0].runs:
        yield from (Heading("Setup", 3), *setup(trained))


def part_of(comparison: Comparison, notes: list[str], is_alone: bool) -> Part:
    where = f" on {comparison.corpus}" if comparison.study and comparison.corpus else ""
    if comparison.across and comparison.across != f"data={comparison.corpus}":
        where += f", with {comparison.across}"
    title = Heading(comparison.title[0].upper() + comparison.title[1:] + where)
    last = Heading("Appendix" if is_alone else f"Appendix: {comparison.title}{where}")
    return Part([title, *main_part(comparison, notes)], [last, *appendix(comparison)])


def against_a_number(comparisons: list[Comparison]) -> Iterator[Block]:
    """Of studies of the same configs across a setting such as the size. Their losses compare on the same lines."""
    studies = [one.study for one in comparisons if one.study]
    if None in map(number_of, comparisons) or len({study.design.budgets for study in studies}) > 1:
        return
    if any(found.ratio for one in comparisons for found in one.verdicts):
        caption = "Each config against the base at the same value, with its interval. Lower is better."
        yield Plot("savings", caption, saving_plot(comparisons, studies[0].design))
        base = studies[0].configs[0]
        if all(
            study.record.fingerprint == studies[0].record.fingerprint and losses_compare(study.configs[0], base)
            for study in studies
        ):
            yield Plot(
                "scaling", "All the studies together. Each point is a budget of its own.", loss_plot(comparisons)
            )


def outline(comparisons: list[Comparison], notes: list[str]) -> list[Part]:
    """The opening, and then each comparison. The notes go with the first one's warnings."""
    opening = Part([Heading("cipherseq report", 1)], [])
    if side_by_side(comparisons):
        caption = HEAT_MAP + "".join(comparison.cut_caveat for comparison in comparisons)
        opening.main.extend(against_a_number(comparisons))
        opening.main.append(Plot("atlas", caption, heat_map(comparisons)))
        unlearnt = [one for one in comparisons if one.variants[0].at_floor]
        opening.main.extend(Paragraph(f"With {one.across or one.corpus}: {one.floor_notes[0]}") for one in unlearnt)
        opening.main.append(tables.across_table(comparisons))
    elif len(comparisons) > 1:
        opening.main.append(
            Paragraph("These runs differ in study, corpus, split or protocol, so each group stands by itself.")
        )
    return [
        opening,
        *(part_of(one, notes if one is comparisons[0] else [], len(comparisons) == 1) for one in comparisons),
    ]


def warnings_on(comparison: Comparison) -> Iterator[str]:
    yield from comparison.notes
    variants = comparison.variants
    runs = [run for variant in variants for run in variant.runs]
    if len({(used.device, used.threads, used.ranks) for used in (run.metrics.hardware for run in runs)}) > 1:
        yield "These runs used different hardware, so their costs do not compare."
    if len(variants) > 1 and not (comparison.study and comparison.study.design.tuned):
        advice = "" if comparison.study else " A study tunes them."
        yield f"No learning rate was tuned here, and one rate can suit one config better.{advice}"
    recipes = [variant.config.recipe for variant in variants]
    if (length := recipes[0].piece_length) and all(run.metrics.protocol.decodes for run in runs):
        yield f"A hint: if the key's length divides {length}, every piece starts at the same place in the key."
    if any(recipe.crops for recipe in recipes):
        yield "A hint: training on crops assumes that source and target align byte for byte."
    if any(recipe.crops and recipe.crops.spliced for recipe in recipes):
        yield "A hint: crops are spliced if each training target byte follows from its source byte and its offset."
    if hinted := [variant.label for variant in variants if variant.config.aligns_subwords]:
        yield f"A hint: positions count characters, which lines up the two sides' subwords, in {'; '.join(hinted)}."
    for variant in variants:
        if variant.diverged:
            counted = (
                "" if comparison.study else f" Its verdict counts each as at least {DIVERGED_BITS:g} bits a character."
            )
            yield (
                f"{variant.label} diverged in {len(variant.diverged)} of {len(variant.diverged) + len(variant.runs)} "
                f"seeds.{counted} The tables leave them out."
            )
        if variant.decoded.runs and not variant.decoded.has_predictions:
            yield f"{variant.label} has no predictions.jsonl, so it has no breakdowns or samples."
    yield from comparison.floor_notes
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
