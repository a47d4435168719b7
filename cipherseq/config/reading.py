"""From overrides, or from what Hydra has composed, to a typed config."""

import sys
from collections.abc import Sequence
from typing import TypeVar

from omegaconf import DictConfig, OmegaConf

from cipherseq.config.compose import compose, to_plain
from cipherseq.config.schema import Config
from cipherseq.config.unread import unread_warnings
from cipherseq.config.user_code import code_digests
from cipherseq.config.values import Checked

Schema = TypeVar("Schema", bound=Checked)


def typed(schema: type[Schema], composed: DictConfig, overrides: Sequence[str], warn: bool = True) -> Schema:
    plain = to_plain(composed, overrides)
    config = schema.parse(plain | {"code": code_digests(plain)} if schema is Config else plain)
    for warning in unread_warnings(config, str(OmegaConf.to_container(composed))) if warn else []:
        print(warning, file=sys.stderr)
    return config


def config_from(overrides: Sequence[str]) -> Config:
    return typed(Config, *compose(overrides))
