"""From Hydra's command line to a config of plain data."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cipherseq.config.sweeps import choices_of, job_name
from cipherseq.errors import CipherseqError, require

DATA_PATHS = (
    "path",
    *(f"{split}{name}" for split in ("", "validation_", "test_") for name in ("source", "target", "pairs")),
)
LITERAL_KEYS = (
    "output",
    "resume",
    "init_from",
    "data.key",
    "data.url",
    "data.delimiter",
    *(f"data.{name}" for name in DATA_PATHS),
)
LISTED_VALUE = r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^,]+"""
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")


def config_folder() -> str:
    """Inside the package when it is installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return str(package / "conf" if (package / "conf").is_dir() else package.parent / "conf")


def unquoted(value: str) -> str:
    in_quotes = len(value) >= 2 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1].replace(f"\\{value[0]}", value[0]) if in_quotes else value


def quoted(value: str, interpolates: bool = False) -> str:
    if not interpolates:
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value) + "'"


def quoted_columns(value: str) -> str:
    """One list, with or without its brackets, or a multirun's several."""

    def one(listed: str) -> str:
        columns = (column.strip() for column in re.findall(rf"\s*(?:{LISTED_VALUE})", listed))
        return f"[{','.join(c if re.fullmatch('-?[0-9]+', c) else quoted(unquoted(c)) for c in columns)}]"

    return ",".join(map(one, re.split(r"\],\[", value.removeprefix("[").removesuffix("]"))))


def quote_literals(arguments: Sequence[str]) -> list[str]:
    """Quote paths and keys. Hydra's grammar rejects accents and brackets, and reads the key 007 as 7."""
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)

    def rewrite(argument: str) -> str:
        key, equals, value = argument.partition("=")
        name = key.lstrip("+")
        if name == "data.columns" and equals and value != "null":
            return f"{key}={quoted_columns(value)}"
        if not equals or value == "null" or name not in LITERAL_KEYS + FOLDER_KEYS:
            return argument
        many = sweeping and name in LITERAL_KEYS
        values = re.findall(LISTED_VALUE, value) if many and value != "," else [value]
        literals = (one if one == "null" else quoted(unquoted(one), name in FOLDER_KEYS) for one in values)
        return f"{key}={','.join(literals)}"

    return [rewrite(argument) for argument in arguments]


OmegaConf.register_new_resolver("job_name", job_name, replace=True)


def absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


def to_plain(composed: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Resolved, with absolute data paths, so that the stored config means the same from any folder."""
    try:
        config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise CipherseqError(f"The config cannot be resolved: {error}") from error
    data = config["data"] if isinstance(config["data"], dict) else {}
    data |= {name: absolute(data[name]) for name in DATA_PATHS if data.get(name)}
    if isinstance(data.get("test_sets"), dict):
        data["test_sets"] = {
            str(name): list(map(absolute, files)) if isinstance(files, list) else absolute(files)
            for name, files in data["test_sets"].items()
        }
    if config.get("init_from"):
        config["init_from"] = absolute(config["init_from"])
    return config | {"overrides": [override for override in overrides if not override.startswith("hydra")]}


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Left to itself, Hydra prints a traceback for anything that it does not know, such as a full disk."""
    earlier = os.environ.get("HYDRA_FULL_ERROR", "0")
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else ""
        raise CipherseqError(f"{error}\n{cause}".strip()) from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        raise CipherseqError("A group takes the name of one of its files, as in model=blt or logger=csv.") from error
    finally:
        if earlier != "1":
            os.environ.pop("HYDRA_FULL_ERROR", None)


@contextmanager
def hydra_over(config_dir: Path | None) -> Iterator[list[str]]:
    """Gives the override that adds a user's own folder of configs."""
    require(config_dir is None or config_dir.is_dir(), f"The folder of configs {config_dir} is not a folder.")
    with hydra_errors(), hydra.initialize_config_dir(config_folder(), version_base="1.3"):
        yield [f"hydra.searchpath=[{quoted(f'file://{config_dir.absolute()}')}]"] if config_dir else []


def compose_quoted(overrides: Sequence[str], config_dir: Path | None = None, name: str = "config") -> DictConfig:
    with hydra_over(config_dir) as search:
        return hydra.compose(name, [*search, *overrides])


def sweep_choices(overrides: Sequence[str], config_dir: Path | None) -> list[list[str]]:
    """The values of each of a multirun's overrides, quoted."""
    with hydra_over(config_dir) as search:
        hydra.compose("config", search)  # it tells the loader where to look, for glob(...)
        return choices_of(quote_literals(["-m", *overrides])[1:], GlobalHydra.instance().config_loader())
