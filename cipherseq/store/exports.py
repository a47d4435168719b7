"""The exported folder: what another person needs to use a model, and nothing that can run."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

from cipherseq.errors import CipherseqError, require
from cipherseq.metrics.readings import KNOWN, reading_rows
from cipherseq.metrics.summary import ROWS, floor_column
from cipherseq.storage import write_file
from cipherseq.store import records
from cipherseq.store.checkpoints import Stored
from cipherseq.store.folders import read_metrics
from cipherseq.store.redaction import redacted
from cipherseq.store.schema import Description, Metrics

LEAKAGE = {
    "crops": "It was trained on crops, which assumes that source and target align byte for byte.",
    "keys": "Every line had a random key of its own, of {0.shortest} to {0.longest} bytes.",
    "piece_length": "Lines are decoded in pieces of {} bytes. If the key's length divides that, it is a hint.",
    "cut_at": "Lines were cut to {} bytes, in training and in scoring.",
}


def scored_folder(stored: Stored) -> Path | None:
    """The folder whose test scores were measured on exactly these weights."""
    folder = stored.path if stored.path.is_dir() else stored.path.absolute().parent.parent
    if not records.is_finished(folder):
        return None
    return folder if stored.path.is_dir() or stored.path.name == Path(records.BEST).name else None


def model_card(description: Description, metrics: Metrics | None, title: str = "", about: str = "") -> str:
    """`title` and `about` are Markdown, and say which config of a study this is."""
    config, corpus = description.config, description.corpus
    model, recipe = config.model["_target_"].rpartition(".")[2], config.recipe
    scores = "These weights have not been scored. Run `python -m cipherseq.evaluate` on them."
    if metrics and metrics.decoded:
        test, ((heading, floor),) = metrics.test, floor_column(metrics.baselines).items()
        rows = [
            f"| {label} | {style.format(test[name])} | {style.format(floor[name]) if name in floor else ''} |"
            for name, (label, style) in ROWS.items()
            if name in test
        ]
        scores = "\n".join(
            [
                f"{metrics.parameters:,} parameters. Greedy decoding of {test['lines']:,} test lines, one seed.\n",
                f"| Metric | This model | {heading} |\n|---|--:|--:|",
                *rows,
                f"\nBLEU signature: `{metrics.protocol.bleu_signature}`",
            ]
        )
    if metrics and metrics.readings:
        first, *others = (f"| {' | '.join(row)} |" for row in reading_rows(metrics.readings))
        table = "\n".join([first, "|---" * (first.count("|") - 1) + "|", *others])
        scores += f"\n\nA cell has the characters right, and then the lines exact. {KNOWN}\n\n{table}"
    leakage = "".join(f" {note.format(value)}" for name, note in LEAKAGE.items() if (value := getattr(recipe, name)))
    if recipe.crops and recipe.crops.spliced:
        leakage += " Crops are spliced if each training target byte follows from its source byte and its offset."
    if config.origin:
        leakage += " It began with the weights of an earlier run."
    return f"""---
library_name: cipherseq
pipeline_tag: translation
tags: [cipherseq, seq2seq]
---

# {title}{model} trained on {corpus.name}

{about}Trained with cipherseq's `{recipe.name}` recipe and seed {config.seed}, on {corpus.lines["train"]:,} lines \
(fingerprint `{corpus.fingerprint}`). It reads {description.protocol.source_format}.{leakage} \
The corpus's own terms of use still apply.

## Scores

{scores}

## Use

```python
import cipherseq

cipherseq.load("path/to/this/folder").predict(lines)
```
"""


def read_export(folder: Path) -> Stored:
    tokenizers = records.read_record(folder / records.EXPORT_TOKENIZERS)
    config, weights = folder / records.EXPORT_CONFIG, folder / records.EXPORT_WEIGHTS
    description = Description.parse(records.read_record(config) | {"tokenizers": tokenizers}, config)
    try:
        return Stored(folder, description, safetensors.torch.load_file(weights))
    except (safetensors.SafetensorError, OSError) as error:
        raise CipherseqError(f"{weights} is missing, truncated or damaged: {error}") from error


def check_empty(output: Path) -> None:
    require(
        not output.exists() or (output.is_dir() and not any(output.iterdir())),
        f"{output} exists and is not an empty folder. Choose another --output.",
    )


@dataclass(frozen=True)
class Contents:
    with_predictions: bool = False
    redact: bool = False  # leave out the key and the user's paths


def write_export(stored: Stored, output: Path, contents: Contents, title: str = "", about: str = "") -> list[str]:
    """Returns what the user should know before publishing the folder."""
    check_empty(output)
    scored = scored_folder(stored)
    metrics = read_metrics(scored) if scored else None
    card = model_card(stored.description, metrics, title, about)
    description = (redacted(stored.description) if contents.redact else stored.description).model_dump()
    # Tied matrices are stored once for each use, because safetensors refuses shared memory.
    weights = {name: tensor.contiguous().clone() for name, tensor in stored.weights.items()}
    write_file(output / records.EXPORT_WEIGHTS, safetensors.torch.save(weights, {"format": "pt"}))
    records.write_record(output / records.EXPORT_TOKENIZERS, description.pop("tokenizers"))
    write_file(output / "README.md", card)
    if scored and metrics:
        records.write_record(
            output / records.METRICS, metrics.model_dump(exclude_unset=True, exclude={"recovered_key"})
        )
        for name in (records.CURVES, records.LINE_LOSSES, *[records.PREDICTIONS] * contents.with_predictions):
            if (path := records.curves_in(scored) if name == records.CURVES else scored / name).exists():
                write_file(output / name, path.read_bytes())
    records.write_record(output / records.EXPORT_CONFIG, description)  # last: it marks the export as whole
    notices = (
        [] if metrics and metrics.decoded else ["No test scores exist for these weights, so the model card has none."]
    )
    if description["config"]["data"]:
        notices.append(
            f"{records.EXPORT_CONFIG} holds the data settings for `evaluate`: the key, if any, and file paths. "
            "--redact leaves them out."
        )
    return notices
