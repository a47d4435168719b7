"""The exported folder: what another person needs to use a model, and nothing that can run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

from cipherseq.errors import CipherseqError, require
from cipherseq.storage import write_file
from cipherseq.store import records
from cipherseq.store.cards import giveaways, model_card
from cipherseq.store.checkpoints import Stored
from cipherseq.store.folders import read_metrics
from cipherseq.store.redaction import redacted
from cipherseq.store.schema import Description

DRAFT = ".export.part"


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
        not output.exists() or (output.is_dir() and all(path.name == DRAFT for path in output.iterdir())),
        f"{output} exists and is not an empty folder. Choose another --output.",
    )


@contextmanager
def whole_or_nothing(output: Path) -> Iterator[Path]:
    """A folder whose files move into `output` if the block ends well. So a failed export can be repeated."""
    check_empty(output)
    draft = output / DRAFT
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

    def __post_init__(self) -> None:
        require(not (self.with_data and self.redact), "--with-data keeps what --redact leaves out. Choose one.")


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
        write_file(draft / records.EXPORT_WEIGHTS, safetensors.torch.save(weights, {"format": "pt"}))
        records.write_record(draft / records.EXPORT_TOKENIZERS, description.pop("tokenizers"))
        records.write_record(draft / records.EXPORT_CONFIG, description)
        write_file(draft / "README.md", model_card(shared, metrics, title, about))
        if scored and metrics:
            secret = None if contents.with_data else {"recovered_key"}
            records.write_record(draft / records.METRICS, metrics.model_dump(exclude_unset=True, exclude=secret))
            for name in (records.CURVES, records.LINE_LOSSES, *[records.PREDICTIONS] * contents.with_predictions):
                if (path := records.curves_in(scored) if name == records.CURVES else scored / name).exists():
                    write_file(draft / name, path.read_bytes())

    notices = [" ".join(giveaways(shared))]
    if not (metrics and metrics.decoded):
        notices.append("No test scores exist for these weights, so the model card has none.")
    if contents.with_data:
        notices.append(f"{records.EXPORT_CONFIG} holds your command line, your paths and the key, if there is one.")
    elif stored.description.familiarity and not shared.familiarity:
        notices.append("Without its record of the key, it cannot check its input. --with-data keeps that, and the key.")
    return notices
