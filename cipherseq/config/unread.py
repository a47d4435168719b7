"""Finds the keys of a config that nothing reads."""

import re
from collections.abc import Iterator

from cipherseq.config.components import is_component, nearest
from cipherseq.config.schema import Callbacks, TrainerSettings
from cipherseq.values import Checked


def keys_of(section: Checked, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Each key, and whether it is read. A component's keys are checked when it is built."""
    for name, value in section:
        key = prefix + name
        if name not in type(section).model_fields:
            handed_on = isinstance(section, TrainerSettings) or is_component(section.model_extra)
            yield key, handed_on or (isinstance(section, Callbacks) and is_component(value))
        elif isinstance(value, Checked):
            yield from keys_of(value, f"{key}.")
        elif isinstance(value, dict) and key not in ("code", "edits"):
            yield from ((f"{key}.{inner}", is_component(value)) for inner in value)
        else:
            yield key, True


def unread_warnings(config: Checked, unresolved: str) -> list[str]:
    """`unresolved` is the config's text before interpolation. A key that `${...}` names there is read."""
    interpolated = set(re.findall(r"\w+", " ".join(re.findall(r"\$\{[^}]*", unresolved))))
    keys = dict(keys_of(config))
    real = [key for key, read in keys.items() if read and not key.endswith(("_", "overrides"))]
    return [
        f"Warning: nothing reads {key}, so it changes nothing. The nearest real key is {nearest(key, real)}."
        for key, read in keys.items()
        if not read and key.rpartition(".")[2] not in interpolated
    ]
