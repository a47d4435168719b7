"""From Hydra's command line to a config of plain data."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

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
    quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1].replace(f"\\{value[0]}", value[0]) if quoted else value


def quote_literals(arguments: Sequence[str]) -> list[str]:
    """Quote paths and keys. Hydra's grammar rejects accents and brackets, and reads the key 007 as 7."""
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)

    def quote(value: str, interpolates: bool) -> str:
        value = unquoted(value)
        if not interpolates:
            value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
        return "'" + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value) + "'"

    def rewrite(argument: str) -> str:
        key, equals, value = argument.partition("=")
        name = key.lstrip("+")
        if not equals or value == "null" or name not in LITERAL_KEYS + FOLDER_KEYS:
            return argument
        many = sweeping and name in LITERAL_KEYS
        values = re.findall(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^,]+""", value) if many else [value]
        return f"{key}={','.join(quote(one, name in FOLDER_KEYS) for one in values)}"

    return [rewrite(argument) for argument in arguments]


def job_name(overrides: Sequence[str]) -> str:
    """A folder name that depends only on a job's own overrides, so that a repeated sweep finds it again."""
    whole = ",".join(sorted(overrides)) or "default"
    readable = re.sub(r"[^\w=,.+-]+", "_", whole.replace("model/", "").replace("'", ""))
    if readable == whole.replace("model/", "") and len(readable) <= 120:
        return readable
    return f"{readable[:110]}-{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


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


def compose(overrides: Sequence[str], name: str = "config") -> tuple[DictConfig, list[str]]:
    """What Hydra's command line would give for these overrides, and the overrides as it would quote them."""
    quoted = quote_literals(overrides)
    try:
        with hydra.initialize_config_dir(config_folder(), version_base="1.3"):
            return hydra.compose(name, quoted), quoted
    except HydraException as error:
        raise CipherseqError(str(error)) from error
