"""From overrides, or from what Hydra has composed, to a typed config."""

import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeVar

from omegaconf import DictConfig, OmegaConf

from cipherseq.config.compose import compose_quoted, quote_literals, to_plain
from cipherseq.config.origin import origin_of
from cipherseq.config.schema import Config
from cipherseq.config.unread import unread_warnings
from cipherseq.config.user_code import code_digests
from cipherseq.config.values import Checked
from cipherseq.errors import require

Schema = TypeVar("Schema", bound=Checked)


def typed(schema: type[Schema], composed: DictConfig, overrides: Sequence[str], warn: bool = True) -> Schema:
    plain = to_plain(composed, overrides)
    if schema is Config:
        plain |= {
            "code": code_digests(plain),
            "origin": origin_of(start) if (start := plain.get("init_from")) else None,
        }
    config = schema.parse(plain)
    for warning in unread_warnings(config, str(OmegaConf.to_container(composed))) if warn else []:
        print(warning, file=sys.stderr)
    return config


def config_from(overrides: Sequence[str], config_dir: str | PathLike[str] | None = None) -> Config:
    require(not isinstance(overrides, str), 'Give the overrides as a list, as in ["model=blt", "seed=2"].')
    overrides = quote_literals(overrides)
    return typed(Config, compose_quoted(overrides, Path(config_dir) if config_dir else None), overrides)
