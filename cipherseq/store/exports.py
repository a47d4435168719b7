"""The exported folder: what another person needs to use a model, and nothing that can run."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

from cipherseq.errors import CipherseqError, require
from cipherseq.storage import write_file
from cipherseq.store import records
from cipherseq.store.cards import model_card
from cipherseq.store.checkpoints import Stored
from cipherseq.store.folders import read_metrics
from cipherseq.store.redaction import redacted
from cipherseq.store.schema import Description


def scored_folder(stored: Stored) -> Path | None:
    """The folder whose test scores were measured on exactly these weights."""
    folder = stored.path if stored.path.is_dir() else stored.path.absolute().parent.parent
    if not records.is_finished(folder):
        return None
    return folder if stored.path.is_dir() or stored.path.name == Path(records.BEST).name else None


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
