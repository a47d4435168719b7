"""A model's description without what its owner may not want to publish: the key, and anything about their machine."""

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


def redacted(description: Description) -> Description:
    """The record of training's source bytes goes too, since the key follows from it."""
    config = description.config
    read = {name: value for name, value in config.model_dump().items() if name in type(config).model_fields}
    experiment = [override for override in config.overrides if override.startswith("experiment=")]
    kept = without_paths(read) | {"data": {}, "logger": None, "overrides": experiment}
    return Description.parse(description.model_dump() | {"config": kept, "familiarity": None})
