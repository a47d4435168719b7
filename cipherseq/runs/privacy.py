"""A model's description without what its owner may not want to publish: the key, and anything about their machine."""

import os
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import PureWindowsPath
from typing import Any

from cipherseq.runs.folder import Description

WITHHELD = "withheld"
PUBLIC_KEY = "ANLP2026"  # the default of data.key
# Anyone can build these again from their settings.
PUBLIC_CORPORA = (
    "cipherseq.data.brown.brown",
    "cipherseq.data.builtin.brown_or_builtin",
    "cipherseq.data.builtin.builtin",
    "cipherseq.data.generated.generated",
    "cipherseq.data.multi30k.multi30k",
)


FILE_SUFFIX = re.compile(r"\.(txt|[ct]sv|jsonl?|ya?ml|parquet|gz|zip|pth?|ckpt|safetensors|np[yz]|pkl)", re.IGNORECASE)


def is_path(text: str) -> bool:
    """A relative one is known by its start or its suffix, or by being there. A single plain word never counts."""
    windows = PureWindowsPath(text)  # it takes either separator
    if windows.anchor or text.startswith(("~", "./", "../")) or FILE_SUFFIX.fullmatch(windows.suffix):
        return True
    in_folder = len(windows.parts) > 1
    exists = os.path.exists(text)  # noqa: PTH110 (Path.exists raises on a text too long to be a name)
    return bool((in_folder and windows.suffix) or ((in_folder or windows.suffix) and exists))


def without_paths(node: Any) -> Any:
    """A setting of the user's own component or callback can hold one too."""
    if isinstance(node, dict):
        return {key: without_paths(child) for key, child in node.items()}
    if isinstance(node, list):
        return list(map(without_paths, node))
    return WITHHELD if isinstance(node, str) and is_path(node) else node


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


def public_data(data: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a corpus that anyone can build again. Nothing, if it takes a file or a key of the user's."""
    if data.get("_target_") not in PUBLIC_CORPORA or data.get("test_sets") or data.get("key", PUBLIC_KEY) != PUBLIC_KEY:
        return {}
    return without_paths({name: value for name, value in data.items() if name not in ("path", "url")})


def has_secret_key(description: Description, recovered_key: str | None) -> bool:
    """`recovered_key` is in hex. A cipher's key is secret unless it is known to be the public one."""
    config = description.config
    if config.recipe.keys or PUBLIC_KEY in (
        config.data.get("key"),
        bytes.fromhex(recovered_key or "").decode("latin-1"),
    ):
        return False
    return bool(recovered_key) or description.protocol.reads_a_cipher


def redacted(description: Description, recovered_key: str | None, keep_public: bool) -> Description:
    """The record of training's source bytes goes with the key, since the key follows from it."""
    config = description.config
    read = {name: value for name, value in config.model_dump().items() if name in type(config).model_fields}
    experiment = [override for override in config.overrides if override.startswith("experiment=")]
    data = public_data(config.data) if keep_public else {}
    kept = without_paths(read) | {"data": data, "logger": None, "overrides": experiment}
    if config.origin:
        kept["origin"] = unnamed(config.origin)
    hides_key = has_secret_key(description, recovered_key) if keep_public else not config.recipe.keys
    if hides_key and description.familiarity:
        description = description.changed(familiarity=description.familiarity.without_key() if keep_public else None)
    return Description.parse(description.model_dump() | {"config": kept})
