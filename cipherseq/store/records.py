"""The files of a run folder, and the version that they carry."""

import csv
import io
import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from cipherseq.errors import CipherseqError, require
from cipherseq.storage import write_file

# Raise this when a stored file changes meaning, and migrate the older versions where they are read.
FORMAT = 1

CONFIG = "config.yaml"
METRICS = "metrics.json"
PREDICTIONS = "predictions.jsonl"
CURVES = "curves.csv"
LINE_LOSSES = "line_losses.json"
FAILURE = "failure.txt"
LOG = "train.log"
LAUNCHER_LOG = "launcher.log"
LOCK = ".lock"
STUDY = "study.json"
SWEEPS = "sweeps.json"
BEST = "checkpoints/best.ckpt"
LAST = "checkpoints/last.ckpt"
EXPORT_CONFIG = "config.json"
EXPORT_TOKENIZERS = "tokenizers.json"
EXPORT_WEIGHTS = "model.safetensors"
DIVERGED = "The loss or the weights are not finite"  # a failure that begins so is a result, and not an accident


def check_format(record: object, path: Path) -> dict[str, Any]:
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise CipherseqError(f"{path} is not a cipherseq file: it has no format version.")
    require(
        record["format"] <= FORMAT,
        f"{path} has the newer format {record['format']}, and this cipherseq reads up to {FORMAT}. Upgrade cipherseq.",
    )
    return record


def read_record(path: Path) -> dict[str, Any]:
    """A versioned JSON or YAML file."""
    parse = yaml.safe_load if path.suffix == ".yaml" else json.loads
    try:
        return check_format(parse(path.read_text(encoding="utf-8-sig")), path)
    except OSError as error:
        raise CipherseqError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, yaml.YAMLError) as error:
        raise CipherseqError(f"{path} is truncated or damaged: {error}") from error


def write_record(path: Path, record: dict[str, Any]) -> None:
    record = {"format": FORMAT} | record
    if path.suffix == ".yaml":
        write_file(path, yaml.safe_dump(record, sort_keys=False, allow_unicode=True))
    else:
        write_file(path, json.dumps(record, indent=2) + "\n")


def resume_command(folder: Path) -> str:
    return f"python -m cipherseq.train {shlex.quote(f'resume={folder}')}"


def is_finished(folder: Path) -> bool:
    """Test scores are written last, so they mark a finished run."""
    return (folder / METRICS).is_file() and "test" in read_record(folder / METRICS)


def has_diverged(folder: Path) -> bool:
    return (folder / FAILURE).is_file() and (folder / FAILURE).read_text(errors="replace").startswith(DIVERGED)


def write_predictions(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    write_file(path, "".join(json.dumps(row) + "\n" for row in rows))


def read_predictions(path: Path) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            rows.append(json.loads(line))
        except ValueError as error:
            raise CipherseqError(f"{path}, line {number}: damaged JSON ({error}).") from error
    return rows


def write_curves(path: Path, rows: Sequence[dict[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, text.getvalue())


def read_curves(path: Path) -> list[dict[str, float]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]
    except (ValueError, TypeError) as error:
        raise CipherseqError(f"{path} is damaged: {error}") from error
