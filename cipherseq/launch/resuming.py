"""What it takes to go on with a run."""

from collections.abc import Sequence
from pathlib import Path

from cipherseq.config.components import check_trusted
from cipherseq.config.compose import DATA_PATHS, unquoted
from cipherseq.config.schema import Config
from cipherseq.errors import require
from cipherseq.store import records
from cipherseq.store.folders import read_config


def resumed(arguments: Sequence[str]) -> tuple[Config, Path]:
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
    config = read_config(folder).model_dump()
    check_trusted(config, folder, given.pop("trust_code", "false").lower() == "true")
    for key, value in given.items():
        name = key.removeprefix("data.")
        require(
            name != key and name in DATA_PATHS and name in config["data"],
            f"resume takes its settings from the run, so {key} cannot be set. Only trust_code and data paths can.",
        )
        config["data"][name] = str(Path(value).expanduser().absolute())
    return Config.parse(config | {"dry_run": False}), folder
