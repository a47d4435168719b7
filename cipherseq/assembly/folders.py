"""Whether a run may start in a folder, and what it takes to go on with one."""

from collections.abc import Sequence
from pathlib import Path

from cipherseq import records
from cipherseq.assembly.components import check_trusted
from cipherseq.assembly.compose import DATA_PATHS, unquoted
from cipherseq.errors import CipherseqError, require
from cipherseq.records import Record


def check_unused(folder: Path) -> None:
    if (folder / records.CONFIG).exists():
        try:
            records.read_record(folder / records.CONFIG)
        except CipherseqError as error:
            raise CipherseqError(f"{error} A run would replace it, so choose another hydra.run.dir.") from error
    require(
        not records.is_finished(folder) and not (folder / records.EXPORT_WEIGHTS).exists(),
        f"{folder} holds a finished run, which a new run never overwrites. Choose another hydra.run.dir.",
    )
    require(
        not any((folder / name).exists() for name in (records.LAST, records.BEST)),
        f"{folder} holds an unfinished run. Choose another hydra.run.dir, or go on with it:\n"
        f"{records.resume_command(folder)}",
    )


def resumed(arguments: Sequence[str]) -> tuple[Record, Path]:
    """The stored config and the folder for `resume=RUN`. Only the data's location may be overridden."""
    given = {key.lstrip("+"): unquoted(value) for key, _, value in (argument.partition("=") for argument in arguments)}
    folder = Path(given.pop("resume")).expanduser()
    if folder.suffix == ".ckpt" and folder.is_file():
        require(
            folder.name == "last.ckpt",
            f"A run resumes from its last checkpoint. Pass its folder, not {folder}.",
        )
        folder = folder.absolute().parent.parent
    require(
        not (folder / records.EXPORT_WEIGHTS).exists(),
        f"{folder} is an export, which holds no optimiser state. Resume the run that it came from.",
    )
    require(
        (folder / records.CONFIG).is_file(),
        f"Cannot resume {folder}: it is not a run folder (no {records.CONFIG}).",
    )
    config = records.read_record(folder / records.CONFIG)
    check_trusted(config, folder, given.pop("trust_code", "false").lower() == "true")
    for key, value in given.items():
        name = key.removeprefix("data.")
        require(
            name != key and name in DATA_PATHS and name in config["data"],
            f"resume takes its settings from the run, so {key} cannot be set. Only trust_code and data paths can.",
        )
        config["data"][name] = str(Path(value).expanduser().absolute())
    return config | {"dry_run": False}, folder
