"""The files of a run folder, and the version that they carry."""

import csv
import hashlib
import io
import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from cipherseq.errors import CipherseqError, require
from cipherseq.runs.migrations import FORMAT, upgrade
from cipherseq.storage import write_file

CONFIG = "config.yaml"
METRICS = "metrics.json"
PREDICTIONS = "predictions.jsonl"
CURVES = "curves.csv"
LINE_LOSSES = "line_losses.json"
FAILURE = "failure.txt"
DIVERGED = "diverged.json"
LOG = "train.log"
STUDY = "study.json"
SWEEPS = "sweeps.json"
VERDICTS = "verdicts.json"
BEST = "checkpoints/best.ckpt"
LAST = "checkpoints/last.ckpt"
KEPT = "checkpoints/step-{}.ckpt"
EXPORT_CONFIG = "config.json"
EXPORT_TOKENIZERS = "tokenizers.json"
EXPORT_WEIGHTS = "model.safetensors"


def check_format(record: object, path: Path) -> dict[str, Any]:
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise CipherseqError(f"{path} is not a cipherseq file: it has no format version.")
    require(
        record["format"] <= FORMAT,
        f"{path} has the newer format {record['format']}, and this cipherseq reads up to {FORMAT}. Upgrade cipherseq.",
    )
    return record


def read_as_written(path: Path) -> dict[str, Any]:
    """A versioned JSON or YAML file."""
    parse = yaml.safe_load if path.suffix == ".yaml" else json.loads
    try:
        return check_format(parse(path.read_text(encoding="utf-8-sig")), path)
    except OSError as error:
        raise CipherseqError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, yaml.YAMLError) as error:
        raise CipherseqError(f"{path} is truncated or damaged: {' '.join(str(error).split())}") from error


def read_record(path: Path) -> dict[str, Any]:
    """In today's format."""
    record = read_as_written(path)
    try:
        return upgrade(record, path)
    except ValueError as error:  # in a file that a step reads beside this one
        raise CipherseqError(f"A record in {path.parent} is truncated or damaged: {error}") from error


def as_json(record: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT} | record, indent=2) + "\n"


def write_record(path: Path, record: dict[str, Any]) -> None:
    if path.suffix == ".yaml":
        write_file(path, yaml.safe_dump({"format": FORMAT} | record, sort_keys=False, allow_unicode=True))
    else:
        write_file(path, as_json(record))


def export_checksums(folder: Path) -> dict[str, str]:
    """That of the tokenizers is of their data, so it survives a checkout that changes the ends of lines."""
    with (folder / EXPORT_WEIGHTS).open("rb") as file:
        weights = hashlib.file_digest(file, "sha256")
    tokenizers = hashlib.sha256(json.dumps(read_as_written(folder / EXPORT_TOKENIZERS)).encode())
    return {EXPORT_WEIGHTS: weights.hexdigest(), EXPORT_TOKENIZERS: tokenizers.hexdigest()}


def resume_command(folder: Path) -> str:
    """Windows' shells keep single quotes as text, and its file names cannot hold double ones."""
    argument = f"resume={folder}"
    return "python -m cipherseq.train " + (f'"{argument}"' if sys.platform == "win32" else shlex.quote(argument))


def is_stored(path: Path) -> bool:
    """Whether this file exists, and is a model or one of the records of a run, an export or a study."""
    path = path.resolve()
    records = (CONFIG, METRICS, PREDICTIONS, CURVES, LINE_LOSSES, STUDY, SWEEPS, EXPORT_CONFIG, EXPORT_TOKENIZERS)
    owners = (Path(LAST).parent, METRICS, EXPORT_WEIGHTS, STUDY, SWEEPS)
    is_record = path.name in (*records, VERDICTS) and any((path.parent / name).exists() for name in owners)
    return path.is_file() and (is_record or path.suffix in (".ckpt", ".safetensors"))


def checkpoints_in(folder: Path) -> list[Path]:
    """The latest first. Each holds all that a run needs to go on."""
    return [folder / name for name in (LAST, BEST) if (folder / name).exists()]


def kept_checkpoints(folder: Path) -> list[Path]:
    """Those of `callbacks.checkpoint.keep_last`, the earliest first."""
    steps = (path.stem.removeprefix("step-") for path in folder.glob(KEPT.format("*")))
    return [folder / KEPT.format(step) for step in sorted(filter(str.isdecimal, steps), key=int)]


def delete_checkpoints(folder: Path) -> None:
    for path in [*checkpoints_in(folder), *kept_checkpoints(folder)]:
        path.unlink()
    with suppress(OSError):  # there was none, or it holds a file of the user's
        (folder / LAST).parent.rmdir()


def failure_of(folder: Path) -> str:
    path = folder / FAILURE
    return path.read_text(encoding="utf-8", errors="replace").strip() if path.is_file() else ""


def has_diverged(folder: Path) -> bool:
    """Before format 2, only the start of its message said so."""
    return (folder / DIVERGED).exists() or failure_of(folder).startswith("The loss or the weights are")


def sweeps_in(folder: Path) -> list[list[str]]:
    """The overrides of each multirun into this folder. Version 0.1 left only Hydra's record of the latest."""
    if (folder / SWEEPS).exists():
        return read_record(folder / SWEEPS)["sweeps"]
    return [yaml.safe_load((folder / "multirun.yaml").read_bytes())["hydra"]["overrides"]["task"]]


def is_finished(folder: Path) -> bool:
    """Test scores are written last, so they mark a finished run."""
    return (folder / METRICS).is_file() and "test" in read_record(folder / METRICS)


def holds_run(folder: Path) -> bool:
    """One that has finished, or can go on."""
    return (folder / CONFIG).exists() and bool(is_finished(folder) or checkpoints_in(folder))


def record_failure(folder: Path, cause: str) -> None:
    """A finished run has not failed, even if a job with other settings was refused its folder."""
    if not is_finished(folder):
        write_file(folder / FAILURE, f"{cause}\n")
        (folder / LOG).touch()


def record_divergence(folder: Path, cause: str, step: int) -> None:
    write_record(folder / DIVERGED, {"step": step})
    record_failure(folder, cause)


def write_predictions(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    write_file(path, "".join(json.dumps(row) + "\n" for row in rows))


def read_predictions(path: Path) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            row = json.loads(line)
        except ValueError as error:
            raise CipherseqError(f"{path}, line {number}: damaged JSON ({error}).") from error
        kinds = {"reference": str, "prediction": str, "word_rank": int | float}
        whole = isinstance(row, dict) and all(isinstance(row.get(key), kind) for key, kind in kinds.items())
        require(whole, f"{path}, line {number} is damaged: it needs {', '.join(kinds)}.")
        rows.append(row)
    return rows


def curves_in(folder: Path) -> Path:
    """Version 0.2 wrote them under another name while a spreadsheet held the file."""
    other = folder / "curves.new.csv"
    return other if other.exists() and read_as_written(folder / METRICS)["format"] == 1 else folder / CURVES


def write_curves(folder: Path, rows: Sequence[dict[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_file(folder / CURVES, text.getvalue())


def read_curves(path: Path) -> list[dict[str, float]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]
    except (ValueError, TypeError, csv.Error) as error:
        raise CipherseqError(f"{path} is damaged: {error}") from error
    require(all({"step", "epoch"} <= row.keys() for row in rows), f"{path} is damaged: a row has no step or no epoch.")
    return rows
