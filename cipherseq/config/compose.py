"""From Hydra's command line to a config of plain data."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cipherseq.config.sweeps import choices_of, job_name
from cipherseq.errors import CipherseqError

DATA_PATHS = (
    "path",
    "source",
    "target",
    "validation_source",
    "validation_target",
    "test_source",
    "test_target",
)
LITERAL_KEYS = ("output", "resume", "data.key", "data.url", *(f"data.{name}" for name in DATA_PATHS))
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


def quote_literals(arguments: Sequence[str]) -> list[str]:
    """Quote paths and keys. Hydra's grammar rejects accents and brackets, and reads the key 007 as 7."""
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)

    def rewrite(argument: str) -> str:
        key, equals, value = argument.partition("=")
        name = key.lstrip("+")
        if not equals or value == "null" or name not in LITERAL_KEYS + FOLDER_KEYS:
            return argument
        many = sweeping and name in LITERAL_KEYS
        values = re.findall(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^,]+""", value) if many else [value]
        return f"{key}={','.join(quoted(unquoted(one), name in FOLDER_KEYS) for one in values)}"

    return [rewrite(argument) for argument in arguments]


OmegaConf.register_new_resolver("job_name", job_name, replace=True)


def to_plain(composed: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Resolved, with absolute data paths, so that the stored config means the same from any folder."""
    try:
        config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise CipherseqError(f"The config cannot be resolved: {error}") from error
    for name in DATA_PATHS:
        if isinstance(config["data"], dict) and config["data"].get(name):
            config["data"][name] = str(Path(str(config["data"][name])).expanduser().absolute())
    return config | {"overrides": [override for override in overrides if not override.startswith("hydra")]}


@contextmanager
def hydra_over(config_dir: Path | None) -> Iterator[list[str]]:
    """Gives the override that adds a user's own folder of configs."""
    try:
        with hydra.initialize_config_dir(config_folder(), version_base="1.3"):
            yield [f"hydra.searchpath=[{quoted(f'file://{config_dir.absolute()}')}]"] if config_dir else []
    except HydraException as error:
        raise CipherseqError(str(error)) from error


def compose_quoted(overrides: Sequence[str], config_dir: Path | None = None, name: str = "config") -> DictConfig:
    with hydra_over(config_dir) as search:
        return hydra.compose(name, [*search, *overrides])


def compose(overrides: Sequence[str], name: str = "config") -> tuple[DictConfig, list[str]]:
    """What Hydra's command line would give for these overrides, and the overrides as it would quote them."""
    overrides = quote_literals(overrides)
    return compose_quoted(overrides, name=name), overrides


def sweep_choices(overrides: Sequence[str], config_dir: Path | None) -> list[list[str]]:
    """The values of each of a multirun's overrides, quoted."""
    with hydra_over(config_dir) as search:
        hydra.compose("config", search)  # it tells the loader where to look, for glob(...)
        return choices_of(quote_literals(["-m", *overrides])[1:], GlobalHydra.instance().config_loader())
