"""A model's description without what its owner may not want to publish: the key, and anything about their machine."""

from functools import reduce
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from cipherseq.store.schema import Description

WITHHELD = "withheld"


def without_paths(node: Any) -> Any:
    """A setting of the user's own component or callback can hold one too."""
    if isinstance(node, dict):
        return {key: without_paths(child) for key, child in node.items()}
    if isinstance(node, list):
        return list(map(without_paths, node))
    is_path = isinstance(node, str) and (PurePosixPath(node).root or PureWindowsPath(node).drive or node[:1] == "~")
    return WITHHELD if is_path else node


def unnamed(origin: str) -> str:
    """The digest of the weights that a run began with, without their folder's name."""
    return WITHHELD + origin[origin.rindex("@") :]


def withheld_from(text: str, node: Any) -> str:
    """`text` without the paths that these settings hold."""
    if isinstance(node, dict) and (origin := node.get("init_from")):
        text = text.replace(origin, unnamed(origin))
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return reduce(withheld_from, sorted(children, key=lambda child: -len(str(child))), text)
    return text.replace(node, WITHHELD) if without_paths(node) != node and isinstance(node, str) else text


def redacted(description: Description) -> Description:
    """The record of training's source bytes goes too, since the key follows from it, if there was only one."""
    config = description.config
    read = {name: value for name, value in config.model_dump().items() if name in type(config).model_fields}
    experiment = [override for override in config.overrides if override.startswith("experiment=")]
    kept = without_paths(read) | {"data": {}, "logger": None, "overrides": experiment}
    if config.origin:
        kept["origin"] = unnamed(config.origin)
    hidden = {} if config.recipe.keys else {"familiarity": None}
    return Description.parse(description.model_dump() | {"config": kept} | hidden)
