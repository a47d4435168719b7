"""A run folder: what it holds, and whether a run may start in it."""

from pathlib import Path

from cipherseq.config.labels import difference
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.store import records
from cipherseq.store.schema import Metrics

ELSEWHERE = "Choose another folder, which for a sweep is hydra.sweep.dir."


def read_config(folder: Path) -> Config:
    """The config of a run folder or of an export."""
    if (folder / records.CONFIG).exists():
        return Config.parse(records.read_record(folder / records.CONFIG), folder / records.CONFIG)
    path = folder / records.EXPORT_CONFIG
    return Config.parse(records.read_record(path).get("config"), path)


def read_metrics(folder: Path) -> Metrics:
    path = folder / records.METRICS
    metrics = Metrics.parse(records.read_record(path), path)
    require(not metrics.missing(), f"{path} is damaged: it lacks {', '.join(metrics.missing()[:3])}.")
    return metrics


def holds_run(folder: Path) -> bool:
    """One that has finished, or can go on."""
    return (folder / records.CONFIG).exists() and bool(records.is_finished(folder) or records.checkpoints_in(folder))


def check_same_run(config: Config, folder: Path) -> None:
    changed = "dry_run=false" if config.dry_run else difference(config, read_config(folder))
    require(not changed, f"This folder holds a run with other settings: {changed}. {ELSEWHERE}")


def check_no_foreign_files(folder: Path) -> None:
    """A run writes its config first, so without one, a file by one of its other names is someone else's."""
    if not (folder / records.CONFIG).exists():
        names = [records.METRICS, records.CURVES, records.NEWER_CURVES, records.PREDICTIONS, records.LINE_LOSSES]
        if not (folder / records.LOG).exists():  # a job can fail before it has a config
            names.append(records.FAILURE)
        for path in [*(folder / name for name in names), *records.kept_checkpoints(folder)]:
            require(not path.exists(), f"A run would replace {path}, which no run has written. {ELSEWHERE}")
    else:
        try:
            records.read_record(folder / records.CONFIG)
        except CipherseqError as error:
            raise CipherseqError(f"{error} A run would replace it, so choose another hydra.run.dir.") from error


def check_unused(folder: Path) -> None:
    require(
        not records.is_finished(folder) and not (folder / records.EXPORT_WEIGHTS).exists(),
        f"{folder} holds a finished run, which a new run never overwrites. Choose another hydra.run.dir.",
    )
    require(
        not records.checkpoints_in(folder),
        f"{folder} holds an unfinished run. Choose another hydra.run.dir, or go on with it:\n"
        f"{records.resume_command(folder)}",
    )
