"""Overrides as text: how paths and keys are quoted, a multirun's lists of values, and the names of its jobs."""

import hashlib
import re
from collections.abc import Container, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

from cipherseq.errors import require
from cipherseq.limits import MAX_LISTED_VALUES

if TYPE_CHECKING:
    from hydra.core.config_loader import ConfigLoader

LONGEST_NAME = 120
SHORT_NAME = 72


DATA_PATHS = (
    "path",
    *(f"{split}{name}" for split in ("", "validation_", "test_") for name in ("source", "target", "pairs")),
)
LITERAL_KEYS = (
    "output",
    "resume",
    "init_from",
    "data.key",
    "data.url",
    "data.delimiter",
    *(f"data.{name}" for name in DATA_PATHS),
)
QUOTED = r"'(?:\\.|[^'])*'" + r'|"(?:\\.|[^"])*"'
LISTED_VALUE = rf"{QUOTED}|[^,]+"
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")


def unquoted(value: str) -> str:
    in_quotes = len(value) >= 2 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1].replace(f"\\{value[0]}", value[0]) if in_quotes else value


def quoted(value: str, interpolates: bool = False) -> str:
    if not interpolates:
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value) + "'"


def parse_columns(value: str) -> list[Any]:
    """Names and numbers, and lists of those, as the user typed them. A name needs quotes only around , [ or ]."""
    lists: list[list[Any]] = [[]]
    for token in map(str.strip, re.findall(rf"\s*(?:{QUOTED}|[\[\]]|[^,\[\]]+)", value)):
        if token == "[":
            lists.append([])
            lists[-2].append(lists[-1])
        elif token == "]" and len(lists) > 1:
            lists.pop()
        elif token:
            lists[-1].append(int(token) if re.fullmatch("-?[0-9]+", token) else unquoted(token))
    return lists[0]


def quoted_columns(value: str) -> str:
    """One list, with or without its brackets, or a multirun's several."""

    def written(node: Any) -> str:
        if isinstance(node, list):
            return f"[{','.join(map(written, node))}]"
        return str(node) if isinstance(node, int) else quoted(node)

    found = parse_columns(value)
    return ",".join(map(written, found if all(isinstance(one, list) for one in found) else [found]))


def quote_literals(arguments: Sequence[str]) -> list[str]:
    """Quote paths and keys. Hydra's grammar rejects accents and brackets, and reads the key 007 as 7."""
    require(not isinstance(arguments, str), 'Give the overrides as a list, as in ["model=blt", "seed=2"].')
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)

    def rewrite(argument: str) -> str:
        key, equals, value = argument.partition("=")
        name = key.lstrip("+")
        if name == "data.columns" and equals and value != "null":
            return f"{key}={quoted_columns(value)}"
        if not equals or value == "null" or name not in LITERAL_KEYS + FOLDER_KEYS:
            return argument
        many = sweeping and name in LITERAL_KEYS
        values = re.findall(LISTED_VALUE, value) if many and value != "," else [value]
        literals = (one if one == "null" else quoted(unquoted(one), name in FOLDER_KEYS) for one in values)
        return f"{key}={','.join(literals)}"

    return [rewrite(argument) for argument in arguments]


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


def overrides_in(text: str) -> list[str]:
    """Those of 'a=1 b=2'. A space parts them only before a key, and outside quotes and brackets."""
    depth, starts = 0, [0]
    for found in re.finditer(rf"{QUOTED}|[][(){{}}]|\s(?=\+*[\w./@-]+=|~\w)", text):
        depth += (found[0] in "[({") - (found[0] in "])}")
        if found[0].isspace() and not depth:
            starts.append(found.end())
    return list(filter(None, (text[start:end].strip() for start, end in pairwise([*starts, len(text)]))))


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


def job_digest(overrides: Sequence[str]) -> str:
    return hashlib.sha256(",".join(sorted(overrides)).encode()).hexdigest()[:8]


def short_job_name(overrides: Sequence[str], shared: Container[str]) -> str:
    """What sets a job apart from the others of its sweep, and a digest by which a later sweep finds it again."""
    own = sorted(override for override in overrides if override not in shared) or overrides
    return f"{folder_safe(','.join(map(abbreviated, own)))[: SHORT_NAME - 9]}-{job_digest(overrides)}"


def job_name(overrides: Sequence[str]) -> str:
    """A name that depends only on these overrides."""
    whole = ",".join(sorted(overrides)) or "default"
    readable, digest = folder_safe(whole), job_digest(overrides)
    if readable == whole.replace("model/", "") and len(readable) <= LONGEST_NAME:
        return readable
    # Where the data lies is least often what a sweep varies, so it is the first to be cut.
    ordered = sorted(overrides, key=lambda override: (key_of(override).startswith("data"), override))
    return f"{folder_safe(','.join(map(abbreviated, ordered)))[:LONGEST_NAME]}-{digest}"
