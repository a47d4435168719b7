"""The list of metrics, a table of scores, and the warnings that belong beside it."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from cipherseq.metrics.notices import MESSAGES, counted

Scores = dict[str, int | float]  # by the metric's name


class Diagnostics(TypedDict):
    shuffled_source_loss: NotRequired[float]
    chunk_length: NotRequired[float]
    wrong_length_outputs: NotRequired[int]
    unscorable: NotRequired[list[str]]  # the metrics that would be 0 even for perfect output
    behind_copying: NotRequired[list[str]]  # the metrics on which the source itself scores better
    unaligned: NotRequired[bool]  # the recipe cuts lines, and their sides do not seem to align
    test_lines_in_training: NotRequired[int]
    test_lines_in_origin: NotRequired[int | None]  # that the run of `init_from` trained on; None is unknown
    unknown_symbols: dict[str, int]  # for each side


FLOORS = {
    "task_floor": "Task's floor",
    "trigrams": "Byte trigrams",
    "copy": "Copying the source",
    "spaces": "Only spaces",
}
NEAR_THE_FLOOR = 0.9  # of its errors
# If wrong sources raise the loss by less than this share, the model is little more than a language model.
IGNORING_MARGIN = 0.1
WHOLE_LINES = "Train on whole lines, with recipe=strings, or recipe=translation tokenizer=bytes for long ones."
UNALIGNED = (
    "a target byte does not seem to follow from the source bytes near its own offset, though the sides are "
    f"equally long. This recipe cuts both sides at the same offsets, which would ruin such a task. {WHOLE_LINES}"
)


class Metric(NamedTuple):
    label: str
    style: str  # of its figure, for `format`
    higher_is_better: bool = True


# Every decoded run has these. `metrics/text.py` computes them.
TEXT_METRICS = {
    "sequence_accuracy": Metric("Lines exact", ".1%"),
    "bit_accuracy": Metric("Bit accuracy", ".4f"),
    "levenshtein": Metric("Levenshtein", ".2f", higher_is_better=False),
    "bleu": Metric("BLEU", ".2f"),
    "chrf": Metric("chrF", ".2f"),
    "rouge1": Metric("ROUGE-1", ".4f"),
    "rouge2": Metric("ROUGE-2", ".4f"),
    "rougeL": Metric("ROUGE-L", ".4f"),
}
METRICS = TEXT_METRICS | {
    "moses_bleu": Metric("BLEU, lower-cased and tokenised", ".2f"),
    "accuracy": Metric("Answers right", ".1%"),
    "bits_per_char": Metric("Bits per character", ".4f", higher_is_better=False),
    "nats_per_char": Metric("Nats per character", ".4f", higher_is_better=False),
    "loss": Metric("Loss per token", ".4f", higher_is_better=False),
    "perplexity": Metric("Perplexity", ".3f", higher_is_better=False),
}


def bleu_label(tokenizer: str) -> str:
    """Only sacreBLEU's default goes by the plain name, since the others can be many points apart from it."""
    return "BLEU" if tokenizer == "13a" else f"BLEU (tok:{tokenizer})"


def metrics_under(bleu_tokenizer: str) -> dict[str, Metric]:
    return METRICS | {"bleu": METRICS["bleu"]._replace(label=bleu_label(bleu_tokenizer))}


class Caveat(NamedTuple):
    """A warning about a run's scores. Its kind is the same in every run, whatever the figures in its text."""

    kind: str
    text: str

    def __str__(self) -> str:
        return f"Warning: {self.text}"


def floor_column(baselines: dict[str, Scores]) -> dict[str, Scores]:
    """The task's own floor, where it has one."""
    return next(({label: baselines[name]} for name, label in FLOORS.items() if name in baselines), {})


def unseen_column(scores: Scores, prefix: str = "") -> dict[str, Scores]:
    """For the scores of the test lines that training lacks, if they have any of their own."""
    return {f"{prefix}{scores['lines']:,} unseen": scores} if scores else {}


def above_the_floor(scores: Scores, baselines: dict[str, Scores]) -> float | None:
    """By how much its errors stay below those of a model that has not learnt the task. None if that is unknown."""
    if floor := baselines.get("trigrams"):
        return floor["bits_per_char"] - scores["bits_per_char"]
    if not (floor := baselines.get("task_floor")):
        return None
    ours, theirs = (1 - one["accuracy"] if "accuracy" in floor else one["levenshtein"] for one in (scores, floor))
    return NEAR_THE_FLOOR * theirs - ours


def behind_copying(scores: Scores, baselines: dict[str, Scores]) -> list[str]:
    """The metrics by which a model does worse than its source would. One alone can be chance, so it gives none."""
    floor = baselines.get("copy") if "chrf" in scores else None
    worse = [
        name
        for name in ("sequence_accuracy", "levenshtein", "chrf")
        if floor and (scores[name] < floor[name] if METRICS[name].higher_is_better else scores[name] > floor[name])
    ]
    return worse if len(worse) > 1 else []


def score_rows(columns: dict[str, Scores], bleu_tokenizer: str, unsuited: Collection[str] = ()) -> list[list[str]]:
    """A row for each metric that any column has, beginning with its label."""
    filled = [
        scores | ({"perplexity": math.exp(min(scores["loss"], 700))} if "loss" in scores else {})
        for scores in columns.values()
    ]
    return [
        [metric.label, *(format(scores[name], metric.style) if name in scores else "" for scores in filled)]
        for name, metric in metrics_under(bleu_tokenizer).items()
        if name not in unsuited and any(name in scores for scores in filled)
    ]


def unscorable_caveats(metrics: Collection[str]) -> Iterator[Caveat]:
    if names := " and ".join(metric.label for name, metric in METRICS.items() if name in metrics):
        text = f"the references have too few words for {names}, so even perfect output scores 0."
        if "bleu" in metrics:
            text += " BLEU needs a line of four words. Read chrF, or set the BLEU tokenizer to char."
        yield Caveat("unscorable", text)


def data_caveats(diagnostics: Diagnostics) -> Iterator[Caveat]:
    """Those that are known before training."""
    if diagnostics.get("unaligned"):
        yield Caveat("unaligned", UNALIGNED)
    if count := diagnostics.get("test_lines_in_training"):
        lines = "test line also occurs" if count == 1 else "test lines also occur"
        yield Caveat("repeats", f"{count:,} {lines} in training, which flatters the scores.")
    if count := diagnostics.get("test_lines_in_origin"):
        text = f"the weights of init_from were trained on at least {count:,} test lines, which flatters the scores."
        yield Caveat("origin", text)
    elif diagnostics.get("test_lines_in_origin", 0) is None:
        yield Caveat(
            "unknown origin",
            "it is unknown whether the run of init_from trained on these test lines, since its data cannot be read "
            "here. If it did, that flatters the scores.",
        )


def ignores_source(scores: Scores, diagnostics: Diagnostics) -> bool:
    shuffled = diagnostics.get("shuffled_source_loss", math.inf)
    return scores.get("lines", 0) > 1 and shuffled < (1 + IGNORING_MARGIN) * scores["loss"]


def caveats_on(scores: Scores, diagnostics: Diagnostics, unsuited: Collection[str] = ()) -> Iterator[Caveat]:
    yield from data_caveats(diagnostics)
    yield from unscorable_caveats((scores.keys() - set(unsuited)) & {*diagnostics.get("unscorable", [])})
    if names := [METRICS[name].label for name in diagnostics.get("behind_copying", [])]:
        text = f"the model does worse than copying its source ({', '.join(names)}). It needs more pairs or more steps."
        yield Caveat("copying", text)
    if ignores_source(scores, diagnostics):
        shuffled = diagnostics["shuffled_source_loss"]
        yield Caveat(
            "ignoring",
            f"the model is ignoring its source. Its loss is {scores['loss']:.3f}, and {shuffled:.3f} with the sources "
            f"shuffled.{'' if diagnostics.get('unaligned') else ' Train for longer.'}",
        )
    for side, count in diagnostics["unknown_symbols"].items():
        if count:
            yield Caveat(side, f"{count:,} {side} symbols of the scored lines are not in the vocabulary, and are UNK.")
    if cut := scores.get("cut_outputs"):
        yield Caveat("cut", counted(int(cut), MESSAGES["cut"]))
    if wrong := diagnostics.get("wrong_length_outputs"):
        yield Caveat("wrong_length", counted(wrong, MESSAGES["wrong_length"]))
