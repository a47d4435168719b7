"""From Hydra's command line to a config of plain data."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, cast

import hydra
import yaml
from hydra.conf import HydraConf
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from cipherseq.config import config_folder
from cipherseq.config.code import code_digests
from cipherseq.config.overrides import DATA_PATHS, choices_of, job_name, key_of, quote_literals, quoted
from cipherseq.config.schema import Config
from cipherseq.config.size import by_corpus, by_family, check_size, drop_shapes, shape, sized
from cipherseq.config.unread import unread_warnings
from cipherseq.edits import edits
from cipherseq.errors import CipherseqError, require
from cipherseq.values import Checked

OmegaConf.register_new_resolver("job_name", job_name, replace=True)
OmegaConf.register_new_resolver("if", lambda condition, then, other: then if condition else other, replace=True)
OmegaConf.register_new_resolver("subwords", lambda kind, size: kind != "bytes" and bool(size), replace=True)
for resolver in (sized, shape, by_family, by_corpus):
    OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)

NAMED_GROUPS = ("experiment", "model", "tokenizer", "recipe")


def absolute(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


def to_plain(composed: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Resolved, with absolute data paths, so that the stored config means the same from any folder."""
    try:
        check_size(composed)
        config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise CipherseqError(f"The config cannot be resolved: {error}") from error
    drop_shapes(config, overrides)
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


def with_choices(composed: DictConfig, settings: HydraConf) -> DictConfig:
    """Labels go by these names. The data's are left out, since an export must not show them."""
    for source in settings.runtime.config_sources:
        for preset in Path(source.path).glob("preset/*.yaml") if source.schema == "file" else ():
            raise CipherseqError(f"{preset} would not be read. Move its values into your model's or recipe's file.")
    chosen = {group: name for group, name in settings.runtime.choices.items() if group.startswith(NAMED_GROUPS)}
    if settings.job.name != JobRuntime().get("name") and "hydra.job.name" not in map(key_of, settings.overrides.hydra):
        chosen["hydra.job.name"] = settings.job.name
    with open_dict(composed):
        composed.choices = [f"{group}={name}" for group, name in chosen.items() if name]
    return composed


def composed_by_hydra(overrides: Sequence[str], name: str = "config") -> DictConfig:
    composed = hydra.compose(name, list(overrides), return_hydra_config=True)
    with open_dict(composed):
        settings = composed.pop("hydra")
    return with_choices(composed, settings) if name == "config" else composed


def compose_quoted(overrides: Sequence[str], config_dir: Path | None = None, name: str = "config") -> DictConfig:
    with hydra_over(config_dir) as search:
        return composed_by_hydra([*search, *overrides], name)


def composed_again(settings: HydraConf, overrides: Sequence[str]) -> DictConfig:
    """Within a job of Hydra's, which knows where the user's configs are."""
    search = [one for one in settings.overrides.hydra if key_of(one) == "hydra.searchpath"]
    with hydra_errors():
        return composed_by_hydra([*search, *overrides])


def launcher_settings(overrides: Sequence[str], config_dir: Path | None) -> dict[str, Any]:
    with hydra_over(config_dir) as search:
        composed = hydra.compose("config", [*search, "hydra.job.name=study", *overrides], return_hydra_config=True)
        return cast(dict[str, Any], OmegaConf.to_container(composed.hydra.launcher, resolve=True))


def sweep_choices(overrides: Sequence[str], config_dir: Path | None) -> list[list[str]]:
    """The values of each of a multirun's overrides, quoted."""
    with hydra_over(config_dir) as search:
        hydra.compose("config", search)  # it tells the loader where to look, for glob(...)
        return choices_of(quote_literals(["-m", *overrides])[1:], GlobalHydra.instance().config_loader())


WEIGHT_FILES = ("model.safetensors", "checkpoints/best.ckpt", "checkpoints/last.ckpt")  # in the order of loading


def origin_of(init_from: str) -> str:
    path = Path(init_from)
    for file in (path, *(path / name for name in WEIGHT_FILES)):
        if file.is_file():
            with file.open("rb") as weights:
                return f"{path.name}@{hashlib.file_digest(weights, 'sha256').hexdigest()[:8]}"
    raise CipherseqError(f"init_from={path} holds no model. Give a run folder, a checkpoint or an exported folder.")


Schema = TypeVar("Schema", bound=Checked)


def typed(schema: type[Schema], composed: DictConfig, overrides: Sequence[str], warn: bool = True) -> Schema:
    plain = to_plain(composed, overrides)
    if schema is Config:
        plain |= {
            "code": code_digests(plain),
            "edits": edits(),
            "origin": origin_of(start) if (start := plain.get("init_from")) else None,
        }
    config = schema.parse(plain)
    return warned(config, composed) if warn else config


def warned(config: Schema, composed: DictConfig) -> Schema:
    for warning in unread_warnings(config, str(OmegaConf.to_container(composed))):
        print(warning, file=sys.stderr)
    return config


def config_from(overrides: Sequence[str], config_dir: str | PathLike[str] | None = None) -> Config:
    """With no look at the data, so `recipe=auto` is `local`."""
    overrides = quote_literals(overrides)
    return typed(Config, compose_quoted(overrides, Path(config_dir) if config_dir else None), overrides)
