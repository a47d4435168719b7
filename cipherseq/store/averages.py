"""The mean of a run's last checkpoints, as Vaswani et al. (2017) test their models."""

from dataclasses import replace
from pathlib import Path

from cipherseq.config.labels import difference
from cipherseq.errors import require
from cipherseq.store import records
from cipherseq.store.checkpoints import Stored, read_checkpoint
from cipherseq.store.exports import Contents, check_empty, write_export
from cipherseq.store.schema import Description


def is_same_run(first: Description, second: Description) -> bool:
    """Its data may have moved in between."""
    return not difference(first.config, second.config) and first.corpus.fingerprint == second.corpus.fingerprint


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
