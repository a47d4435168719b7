"""The exported folder: what another person needs to use a model, its card, and nothing that can run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch

from cipherseq.config.labels import difference
from cipherseq.errors import require
from cipherseq.limits import EXPORT_FORMATS
from cipherseq.markdown import markdown_table, markdown_text
from cipherseq.metrics.summary import data_caveats, floor_column, score_rows, unseen_column
from cipherseq.runs import records
from cipherseq.runs.conversion import convert
from cipherseq.runs.folder import Description, Metrics, read_metrics
from cipherseq.runs.loading import Stored, read_checkpoint
from cipherseq.runs.privacy import redacted
from cipherseq.storage import LOCK, sole_writer, write_file
from cipherseq.tasks import task_for
from cipherseq.unknown_key.scores import KNOWN, reading_rows

LEAKAGE = {
    "crops": "It was trained on crops, which assumes that source and target align byte for byte.",
    "keys": "Every line had a random key of its own, of {0.shortest} to {0.longest} bytes.",
    "piece_length": "Lines are decoded in pieces of {} bytes. If the key's length divides that, it is a hint.",
    "cut_at": "Lines were cut to {} bytes, in training and in scoring.",
}


def giveaways(description: Description) -> list[str]:
    """What no setting can leave out of an export."""
    kinds = {description.tokenizers[side]["kind"] for side in ("source", "target")}
    found = ["A model can repeat lines that it was trained on."]
    if description.protocol.reads_a_cipher and not description.config.recipe.keys:
        found.append("Anyone who can run a model of a cipher can work its key out.")
    if description.familiarity and description.familiarity.plain:
        found.append("To check its output, it lists how often runs of three bytes recur in the training text.")
    if kinds != {"bytes"}:
        found.append("Its vocabulary, in tokenizers.json, lists words or parts of words of the training text.")
    return found


def model_card(description: Description, metrics: Metrics | None, title: str = "", about: str = "") -> str:
    """`title` and `about` are Markdown, and say which config of a study this is."""
    config, corpus = description.config, description.corpus
    model, recipe = config.model["_target_"].rpartition(".")[2], config.recipe
    scores = "These weights have not been scored. Run `python -m cipherseq.evaluate` on them."
    if metrics and metrics.scored_in_full:
        columns = {"This model": metrics.test} | unseen_column(metrics.test_unseen) | floor_column(metrics.baselines)
        how, bleu = "Greedy decoding" if metrics.decoded else "Teacher-forced scores", metrics.protocol.bleu_tokenizer
        scores = (
            f"{metrics.parameters:,} parameters. {how} of {metrics.test['lines']:,} test lines, one seed.\n\n"
            + markdown_table([["Metric", *columns], *score_rows(columns, bleu, metrics.protocol.unsuited(bleu))])
        )
    if metrics and metrics.decoded:
        scores += f"\n\nBLEU signature: {markdown_text(metrics.protocol.bleu_signature)}"
    if metrics and metrics.readings:
        table = markdown_table(reading_rows(metrics.readings))
        scores += f"\n\nA cell has the characters right, and then the lines exact. {KNOWN}\n\n{table}"
    leakage = "".join(f" {note.format(value)}" for name, note in LEAKAGE.items() if (value := getattr(recipe, name)))
    task = task_for(recipe.changed(task=None), description.protocol.source_format, description.protocol.scored)
    if not task.reads_source:
        leakage = f" It sees at most {recipe.piece_length} bytes at once." if recipe.piece_length else ""
    if recipe.crops and recipe.crops.spliced:
        leakage += " Crops are spliced if each training target byte follows from its source byte and its offset."
    if config.aligns_subwords:
        leakage += " Positions count characters, which lines the subwords of the two sides up. That is a hint."
    if config.origin:
        leakage += " It began with the weights of an earlier run."
    if corpus.repeats_left_out:
        leakage += f" Training left out {corpus.repeats_left_out:,} pairs that are also held out."
    for warning in data_caveats(metrics.diagnostics) if metrics else ():
        scores += f"\n\n{markdown_text(warning)}"
    return f"""---
library_name: cipherseq
pipeline_tag: {"translation" if task.reads_source else "text-generation"}
tags: [cipherseq, seq2seq]
---

# {title}{markdown_text(model)} trained on {markdown_text(corpus.name)}

## Scores

{scores}

{about}## How it was trained

It was trained with cipherseq's {markdown_text(recipe.name)} recipe and seed {config.seed}, \
on {corpus.lines["train"]:,} lines (fingerprint {markdown_text(corpus.fingerprint)}). \
It reads {markdown_text(description.protocol.source_format)}.{leakage} \
The corpus's own terms of use still apply.

## What it can give away

{" ".join(giveaways(description))}

## Use

```python
import cipherseq

{task.usage}
```
"""


DRAFT = ".export.part"


def scored_folder(stored: Stored) -> Path | None:
    """The folder whose test scores were measured on exactly these weights."""
    folder = stored.path if stored.path.is_dir() else stored.path.absolute().parent.parent
    if not records.is_finished(folder):
        return None
    return folder if stored.path.is_dir() or stored.path.name == Path(records.BEST).name else None


def check_empty(output: Path) -> None:
    require(
        not output.exists() or (output.is_dir() and all(path.name in (DRAFT, LOCK) for path in output.iterdir())),
        f"{output} exists and is not an empty folder. Choose another --output.",
    )


@contextmanager
def whole_or_nothing(output: Path) -> Iterator[Path]:
    """A folder whose files move into `output` if the block ends well. So a failed export can be repeated."""
    check_empty(output)
    draft = output / DRAFT
    with sole_writer(output, keep_lock=False):
        check_empty(output)  # another writer may have just finished
        shutil.rmtree(draft, ignore_errors=True)  # of an export that was killed
        try:
            yield draft
            for path in sorted(draft.iterdir(), key=lambda path: path.name == records.EXPORT_CONFIG):
                path.rename(output / path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@dataclass(frozen=True)
class Contents:
    with_predictions: bool = False
    with_data: bool = False  # keep the key, the paths and the command line
    redact: bool = False  # leave out even the settings of a public corpus
    format: str = "cipherseq"  # ctranslate2 adds that engine's files

    def __post_init__(self) -> None:
        require(not (self.with_data and self.redact), "--with-data keeps what --redact leaves out. Choose one.")
        require(self.format in EXPORT_FORMATS, f"The format is {' or '.join(EXPORT_FORMATS)}, not {self.format!r}.")


def write_export(stored: Stored, output: Path, contents: Contents, title: str = "", about: str = "") -> list[str]:
    """Returns what the user should know before publishing the folder."""
    scored = scored_folder(stored)
    metrics = read_metrics(scored) if scored else None
    shared = stored.description
    if not contents.with_data:
        shared = redacted(shared, metrics.recovered_key if metrics else None, keep_public=not contents.redact)
    description = shared.model_dump()
    # Tied matrices are stored once for each use, because safetensors refuses shared memory.
    weights = {name: tensor.contiguous().clone() for name, tensor in stored.weights.items()}
    with whole_or_nothing(output) as draft:
        example = ""
        if contents.format == "ctranslate2":
            example = convert(stored, draft)
        write_file(draft / records.EXPORT_WEIGHTS, safetensors.torch.save(weights, {"format": "pt"}))
        records.write_record(draft / records.EXPORT_TOKENIZERS, description.pop("tokenizers"))
        records.write_record(draft / records.EXPORT_CONFIG, description | {"sha256": records.export_checksums(draft)})
        write_file(draft / "README.md", model_card(shared, metrics, title, about) + example)
        if scored and metrics:
            secret = None if contents.with_data else {"recovered_key"}
            records.write_record(draft / records.METRICS, metrics.model_dump(exclude_unset=True, exclude=secret))
            copied = {records.CURVES: records.curves_in(scored), records.LINE_LOSSES: scored / records.LINE_LOSSES}
            if contents.with_predictions and (scored / records.PREDICTIONS).exists():
                rows = records.read_predictions(scored / records.PREDICTIONS)
                if not contents.with_data:  # beside its reference, a source would give the key away
                    rows = [{key: value for key, value in row.items() if key != "source"} for row in rows]
                records.write_predictions(draft / records.PREDICTIONS, rows)
            for name, path in copied.items():
                if path.exists():
                    write_file(draft / name, path.read_bytes())

    notices = [" ".join(giveaways(shared))]
    if not (metrics and metrics.scored_in_full):
        notices.append("No test scores exist for these weights, so the model card has none.")
    if contents.with_data:
        notices.append(f"{records.EXPORT_CONFIG} holds your command line, your paths and the key, if there is one.")
    elif stored.description.familiarity and not shared.familiarity:
        notices.append("Without its record of the key, it cannot check its input. --with-data keeps that, and the key.")
    return notices


def is_same_run(first: Description, second: Description) -> bool:
    """Its data may have moved in between."""
    changed = difference(first.config, second.config, on_any_machine=True)
    return not changed and first.corpus.fingerprint == second.corpus.fingerprint


def mean_of(paths: list[Path]) -> Stored:
    """Only one checkpoint is in memory at a time. Tables that are counted, and not trained, are the same in all."""
    last = read_checkpoint(paths[-1])
    sums = {name: weight.double() for name, weight in last.weights.items() if weight.is_floating_point()}
    for other in map(read_checkpoint, paths[:-1]):
        require(is_same_run(other.description, last.description), f"{other.path} and {last.path} are not of one run.")
        sums = {name: total + other.weights[name] for name, total in sums.items()}
    means = {name: (total / len(paths)).to(last.weights[name].dtype) for name, total in sums.items()}
    return replace(last, weights=last.weights | means)


def write_average(folder: Path, count: int, output: Path, contents: Contents) -> list[str]:
    """Writes an export, and returns what the user should know."""
    require((folder / records.CONFIG).is_file(), f"{folder} is not a run folder: it has no {records.CONFIG}.")
    check_empty(output)
    kept = records.kept_checkpoints(folder)
    require(
        len(kept) >= count,
        f"{folder} has kept {len(kept)} of its last checkpoints, and not {count}. A run keeps one for each validation, "
        f"if it is trained with callbacks.checkpoint.keep_last={count}.",
    )
    about = f"These weights are the mean of {', '.join(path.name for path in kept[-count:])}."
    return [about, *write_export(mean_of(kept[-count:]), output, contents, about=f"{about}\n\n")]
