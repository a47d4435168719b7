"""A multirun's lists of values, and the names of its jobs."""

import hashlib
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from cipherseq.errors import require
from cipherseq.limits import MAX_LISTED_VALUES

if TYPE_CHECKING:
    from hydra.core.config_loader import ConfigLoader

LONGEST_NAME = 120


def choices_of(overrides: Sequence[str], loader: "ConfigLoader | None" = None) -> list[list[str]]:
    """For each override, one override for each of its values. `glob(...)` needs the loader."""
    from hydra.core.override_parser.overrides_parser import OverridesParser  # slow, and `predict` has no use for it

    found = []
    for override in OverridesParser.create(loader).parse_overrides(list(overrides)):
        if not override.is_sweep_override():
            found.append([str(override.input_line)])
            continue
        require(override.is_discrete_sweep(), f"{override.input_line} is not a list of values. Write it as a,b,c.")
        values = zip(range(MAX_LISTED_VALUES + 1), override.sweep_string_iterator(), strict=False)
        found.append([f"{override.get_key_element()}={value}" for _, value in values])
        require(len(found[-1]) <= MAX_LISTED_VALUES, f"{override.input_line} has over {MAX_LISTED_VALUES:,} values.")
    return found


def jobs_of(choices: Sequence[Sequence[str]]) -> list[list[str]]:
    """In Hydra's order, so the first job has the first value of each list."""
    return [list(job) for job in product(*choices)]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def folder_safe(text: str) -> str:
    return re.sub(r"[^\w=,.+-]+", "_", text.replace("model/", "").replace("'", ""))


def abbreviated(override: str) -> str:
    """The last part of its key, and the last part of its value, which for a path is the file's name."""
    key, equals, value = override.partition("=")
    return re.split(r"[./]", key)[-1] + equals + re.split(r"[/\\]", value.strip("'/\\"))[-1][-20:]


def job_name(overrides: Sequence[str], sweep_folder: str | None = None) -> str:
    """A folder name that depends only on a job's own overrides, so that a repeated sweep finds it again."""
    whole = ",".join(sorted(overrides)) or "default"
    readable, digest = folder_safe(whole), hashlib.sha256(whole.encode()).hexdigest()[:8]
    if readable == whole.replace("model/", "") and len(readable) <= LONGEST_NAME:
        return readable
    earlier = f"{readable[:110]}-{digest}"  # as release 0.1 named it
    if sweep_folder and Path(sweep_folder, earlier).is_dir():
        return earlier
    # Where the data lies is least often what a sweep varies, so it is the first to be cut.
    ordered = sorted(overrides, key=lambda override: (key_of(override).startswith("data"), override))
    return f"{folder_safe(','.join(map(abbreviated, ordered)))[:LONGEST_NAME]}-{digest}"
