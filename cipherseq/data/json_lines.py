"""The rows of a JSON Lines file. A nested key is a column, named with dots."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from cipherseq.data.layout import Layout, Row
from cipherseq.data.reader import checked
from cipherseq.errors import CipherseqError, require


def is_json_lines(lines: Sequence[str], name: str) -> bool:
    first = next(line for line in lines if line.strip())
    return name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson")) or first.lstrip().startswith('{"')


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The items of a list count from 1, as columns do."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, start=1):
            yield from leaves(child, f"{path}.{key}" if path else str(key))
    else:
        yield path, node if isinstance(node, str) else "" if node is None else json.dumps(node)


def records_in(lines: Iterable[str], name: str) -> Iterator[tuple[int, dict[str, str]]]:
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield number, dict(leaves(json.loads(line, parse_int=str, parse_float=str)))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise CipherseqError(f"{name}, line {number}: not one whole JSON record ({cause}).") from error


def row_of(number: int, record: dict[str, str], keys: Sequence[str], name: str) -> Row:
    where = f"{name}, line {number}"
    for key in keys:
        if key not in record:
            raise CipherseqError(f"{where} has no key {key!r}. It has: {', '.join(list(record)[:20]) or 'none'}.")
    return Row(number, [checked(record[key], where, "Unicode") for key in keys])


def json_rows(lines: Sequence[str], rest: Iterable[str], name: str, layout: Layout) -> tuple[list[str], Iterator[Row]]:
    """The two keys that were taken, and a row of their values for each record."""
    require(
        sum(bool(line.strip()) for line in lines) > 1 or not lines[-1].lstrip().startswith(("[{", "[[")),
        f"{name} is one JSON array. Write one record on each line.",
    )
    records = records_in(chain(lines, rest), name)
    first = next(records)
    known, columns = list(first[1]), layout.columns or [1, 2]
    keys = [c if isinstance(c, str) else known[c - 1] if c <= len(known) else str(c) for c in columns]
    return keys, (row_of(number, record, keys, name) for number, record in chain([first], records))
