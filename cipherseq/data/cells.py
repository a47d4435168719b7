"""The cells of a record of JSON Lines or Parquet: each is the whole of its value as text, or an error."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from cipherseq.errors import require


def values_of(array: pa.Array) -> list[Any]:
    """As JSON would hold them. Arrow's own `to_pylist` makes pairs of a map, and widens a float32 with wrong digits."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray) and pa.types.is_nested(kind.storage_type):
        return values_of(array.storage)
    if pa.types.is_struct(kind):
        rows = zip(*map(values_of, array.flatten()), strict=True)
        return [dict(zip((field.name for field in kind), row, strict=True)) for row in rows]
    if pa.types.is_map(kind):
        return [as_dict(*map(values_of, one.values.flatten())) if one.is_valid else None for one in array]
    if pa.types.is_nested(kind):
        return [values_of(one.values) if one.is_valid else None for one in array]
    if pa.types.is_floating(kind):
        return [float(str(number)) for number in array.to_numpy(zero_copy_only=False)]
    if pa.types.is_time64(kind):  # an error, where Python would drop the nanoseconds
        array = array.cast(pa.time64("us"))
    return [format(value, "f") if isinstance(value, Decimal) else value for value in array.to_pylist()]


def as_dict(keys: list[Any], values: list[Any]) -> dict[str, Any]:
    found = dict(zip(map(text_of, keys), values, strict=True))
    if len(found) < len(keys):
        raise ValueError("a map holds a key twice")
    return found


def cells_of(node: Any, by_item: bool, path: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted key. A list of plain values is one cell, unless it is taken `by_item`. Items count from 1."""
    if isinstance(node, dict):
        children = node.items()
    elif isinstance(node, list) and (by_item or not path or any(isinstance(item, dict | list) for item in node)):
        children = dict(enumerate(node, start=1)).items()
    else:
        yield path, node
        return
    for key, child in children:
        yield from cells_of(child, by_item, f"{path}.{key}" if path else str(key))


def text_of(value: Any) -> str:
    """Null and NaN are blank."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "" if value is None or value != value else str(value).lower() if isinstance(value, bool) else str(value)


def whole_text(value: Any, key: str, where: str) -> str:
    """A list is a line of tokens. Several sentences, such as the references of one source, are no such line."""
    if not isinstance(value, list):
        return text_of(value)
    items = list(map(text_of, value))
    require(
        len(items) == 1 or " ".join(items).split() == items,
        f"{where}: column {key} is a list with an item that is blank or holds a space, so its items cannot be joined "
        f"with spaces. Join them in the file, or choose one as the column {key}.1.",
    )
    return " ".join(items)
