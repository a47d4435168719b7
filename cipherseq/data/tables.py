"""The two sides of a corpus from one file of TSV, CSV or JSON Lines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from cipherseq.data.delimited import delimited_rows
from cipherseq.data.headers import folded, named_header, unnamed_header
from cipherseq.data.json_lines import is_json_lines, json_rows
from cipherseq.data.layout import Layout, Row
from cipherseq.data.parallel import Side, Sides, are_row_numbers, corpus_lines
from cipherseq.errors import CipherseqError, require


def first_two(rows: Sequence[Row], name: str) -> list[int]:
    """A sheet's table need not begin in its first column."""
    filled = Counter(place for row in rows for place, cell in enumerate(row.cells) if cell.strip())
    used = sorted(place for place, count in filled.items() if count > 1 or len(rows) < 3)
    require(len(used) >= 2, f"{name} has fewer than two columns.")
    return used[:2]


def place_in(header: Row, column: str | int, name: str) -> int:
    if isinstance(column, int):
        return column - 1
    places = [place for place, cell in enumerate(header.cells) if folded(cell) == folded(column)]
    require(len(places) == 1, f"{name}, line {header.line}: several columns are named {column!r}. Give its number.")
    return places[0]


def two_cells(row: Row, places: Sequence[int], width: int, usual: int, name: str) -> Row:
    """A cell too many means a stray delimiter, which has moved part of a text into the next column.

    It may be blank if the table has a further column, which can be empty. `usual` counts the cells of most rows.
    """
    if max(places) >= len(row.cells):
        raise CipherseqError(f"{name}, line {row.line} has no column {max(places) + 1}.")
    if any(map(str.strip, row.cells[width:])) or len(row.cells) > max(width, usual) > max(places) + 1:
        raise CipherseqError(
            f"{name}, line {row.line} has {len(row.cells)} columns, and the table has {width}. Put quotation marks "
            "around a cell that holds the delimiter."
        )
    return Row(row.line, [row.cells[place] for place in places])


def delimited_columns(
    lines: list[str], rest: Iterable[str], name: str, layout: Layout
) -> tuple[list[str], Iterator[Row], list[str]]:
    """What the two columns are called, their rows, and what the user should know."""
    later, notices = delimited_rows(lines, rest, name, layout)
    rows = list(islice(later, len(lines)))
    require(rows, f"{name} is empty.")
    columns = layout.columns or []
    header: int | None
    if names := [column for column in columns if isinstance(column, str)]:
        header = named_header(rows, names, name)
        places = [place_in(rows[header], column, name) for column in columns]
    else:
        places = [int(column) - 1 for column in columns] or first_two(rows, name)
        header = unnamed_header(rows, places, name, layout)
    called = [str(place + 1) for place in places]
    width = usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    if header is not None:
        top, width = rows[header], len(rows[header].cells)
        called = [
            f"{n} ({cell.strip()})"
            for n, cell in zip(called, two_cells(top, places, width, usual, name).cells, strict=True)
        ]
        if header or not (names or layout.header):
            notices.append(
                f"Line {top.line} of {name} is read as its header{', and the lines above as a title' * bool(header)}."
            )
        rows, later = [], (row for row in chain(rows[header + 1 :], later) if row.cells != top.cells)  # joined files
    return called, (two_cells(row, places, width, usual, name) for row in chain(rows, later)), notices


def in_blocks(rows: Iterator[Row], name: str, called: Sequence[str], size: int | None) -> Iterator[Sides]:
    while block := list(islice(rows, size)):
        for row in block:
            if any("\n" in cell or "\r" in cell for cell in row.cells):
                raise CipherseqError(
                    f"{name}, line {row.line}: a cell holds a line break, and each side must be one line."
                )
        numbers = [row.line for row in block]
        source, target = (Side(name, [row.cells[side] for row in block], numbers, called[side]) for side in (0, 1))
        yield source, target


def read_table(path: Path, layout: Layout, size: int | None = None) -> tuple[Sides, Iterator[Sides], list[str]]:
    """The first block of `size` pairs, the later ones, and what the user should know. None makes one block of all."""
    rest, name = (line.removeprefix("\ufeff") for line in corpus_lines(path)), str(path)  # of joined files
    lines = list(islice(rest, size))
    notices: list[str] = []
    require(any(map(str.strip, lines)), f"{name} begins with nothing but blank lines.")
    if is_json_lines(lines, name):
        called, rows = json_rows(lines, rest, name, layout)
    else:
        called, rows, notices = delimited_columns(lines, rest, name, layout)
    require(called[0] != called[1], f"The source and the target are both column {called[0]} of {name}.")
    blocks = in_blocks(rows, name, called, size)
    if not (sides := next(blocks, None)):
        raise CipherseqError(f"{name} has a header and no pairs.")
    if not layout.columns:
        for side in sides:
            require(
                not are_row_numbers(side.lines),
                f"{side} holds row numbers. Choose the two columns of text with {layout.columns_example}.",
            )
        notices.append(
            f"Took column {called[0]} of {name} as the source and column {called[1]} as the target. "
            f"{layout.columns_example} chooses others."
        )
    return sides, blocks, notices
