"""The two sides of a corpus from one file of TSV, CSV, JSON Lines or Parquet. A guess that could be wrong is asked."""

import csv
import json
import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cipherseq.data.cells import cells_of, text_of, values_of, whole_text
from cipherseq.data.direction import is_named_order, may_be_backwards
from cipherseq.data.reader import checked, is_parquet, uncompressed_name
from cipherseq.data.sides import Side, Sides, are_row_numbers, corpus_lines
from cipherseq.errors import CipherseqError, require

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|"}
SAMPLE_LINES, FIRST_ROWS = 1_000, 10  # a title may stand above the header
MANY_ROWS = 20
TEXT = "text"  # the column of documents, as the Hub names it
SHORT_SYMBOL = 4  # characters
SHAPES = str.maketrans(string.ascii_letters + string.digits, "a" * 26 + "A" * 26 + "0" * 10)
QUOTATION = re.compile('"[^"]*"')
QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t]|"")*+)"(?![^\t\n])')
NAMES = """source target src tgt trg input output cipher ciphertext plain plaintext text sentence translation original
    reference question answer prompt response arabic chinese czech dutch english finnish french german hindi italian
    japanese korean polish portuguese romanian russian spanish swedish turkish ukrainian anglais français deutsch
    englisch español inglés ar zh cs nl en fi fr de hi it ja ko pl pt ro ru es sv tr uk eng fra deu spa"""
USUAL_NAMES = frozenset(NAMES.split())
Column = str | int  # a name, or a number from 1


class Row(NamedTuple):
    line: int  # of the file, from 1
    cells: list[str]


Table = tuple[list[str], Iterator[Row]]  # what each chosen column is called, and the rows of those columns


@dataclass(frozen=True)
class Layout:
    columns: Sequence[Column | Sequence[Column]] | None = None  # a side may join several
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    by_item: bool = False  # as runs before format 3 read them: a list is a column for each item
    flags: bool = False  # the user sets these with flags, and not with config keys

    def __post_init__(self) -> None:
        for column in self.chosen:
            require(
                isinstance(column, str) or (isinstance(column, int) and column >= 1),
                f"Columns count from 1, so there is no column {column}.",
            )
        require(
            self.separator is None or (len(self.separator) == 1 and self.separator not in '"\r\n'),
            f"A delimiter is one character, or one of {', '.join(DELIMITERS)}. It cannot be {self.delimiter!r}.",
        )

    @property
    def as_they_stand(self) -> bool:
        """[] is for the runs of earlier releases: the first two values, whatever their names and types."""
        return self.by_item or (self.columns is not None and not self.columns)

    @property
    def sides(self) -> list[Sequence[Column]]:
        return [[side] if isinstance(side, Column) else side for side in self.columns or []]

    @property
    def chosen(self) -> list[Column]:
        return list(chain.from_iterable(self.sides))

    @property
    def separator(self) -> str | None:
        return (DELIMITERS | {r"\t": "\t"}).get(self.delimiter or "", self.delimiter)

    def setting(self, name: str, value: str) -> str:
        """As the user would type it."""
        return f"--{name} {value}" if self.flags else f"data.{name}={value}"

    @property
    def format_setting(self) -> str:
        return "--source-format" if self.flags else "data.source_format"

    @property
    def columns_example(self) -> str:
        return self.setting("columns", "SOURCE,TARGET" if self.flags else "[SOURCE,TARGET]")

    def check_two_columns(self, shown: Sequence[str], name: str) -> None:
        require(
            len(shown) <= 2 or self.columns is not None,
            f"{name} has {len(shown)} columns: {', '.join(shown[:20])}. Choose with {self.columns_example}, by names "
            f"or numbers. To join two into the source, write {self.setting('columns', '[[1,3],2]')}.",
        )

    def is_backwards(self, names: Sequence[str], name: str) -> bool:
        """Whether two columns that the user did not choose have the target first."""
        if self.columns is not None or not may_be_backwards(*names):
            return False
        first, second = map(str.strip, names)
        forwards, backwards = (
            self.setting("columns", both if self.flags else f"[{both}]")
            for both in (f"{first},{second}", f"{second},{first}")
        )
        require(
            is_named_order(second, first),
            f"Cannot tell whether {first!r} or {second!r} is the source in {name}. "
            f"Name the source first: {backwards} or {forwards}.",
        )
        return True


def regularity(sample: Sequence[str], delimiter: str) -> float:
    """The share of the lines that this delimiter splits into the usual number of cells. Prose seldom holds a tab."""
    if delimiter == "\t":
        return sum("\t" in line for line in sample) / len(sample)
    widths = Counter(len(next(csv.reader([line], delimiter=delimiter))) for line in sample)
    return max((count for width, count in widths.items() if width > 1), default=0) / len(sample)


def find_delimiter(sample: Sequence[str], name: str, layout: Layout) -> str:
    shares = {word: regularity(sample, delimiter) for word, delimiter in DELIMITERS.items()}
    best, named_tsv = max(shares.values()), uncompressed_name(name).endswith(".tsv")
    if shares["tab"] > 0.5 and (named_tsv or shares["tab"] == best):
        return "\t"
    require(
        best == 1 or (best > 0.5 and not named_tsv),
        f"{name} has no regular columns. Separate them with tabs, commas or semicolons, and quote any cell that holds "
        f"one, or set {layout.setting('delimiter', 'CHARACTER')}.",
    )
    likely = [word for word, share in shares.items() if share >= 0.7 * best]
    likely = [word for word in likely if DELIMITERS[word] in sample[0]] or likely
    require(
        len(likely) == 1,
        f"Cannot tell whether a {' or a '.join(likely)} separates the columns of {name}. "
        f"Say which, as in {layout.setting('delimiter', likely[0])}.",
    )
    return DELIMITERS[likely[0]]


def tabs_are_quoted(lines: Sequence[str]) -> bool:
    """In most TSV files a quotation mark is text. A spreadsheet quotes whole cells: all, or those that need it."""
    text = "\n".join(lines)
    cells, rest = QUOTED_CELL.findall(text), QUOTED_CELL.sub("", text)
    if not cells or '"' in rest:
        return False
    needed = all(re.search('[",;\n]', cell) for cell in cells)
    return needed or any('"' in cell for cell in cells) or not re.search(r"[^\W\d]", rest)


def unless_in_doubt(first: Sequence[str], rest: Iterable[str], quoted: bool, doubt: str) -> Iterator[str]:
    """The `rest` of a large TSV file. Its `first` lines can show that it is not quoted, but never that it is."""
    marked: list[str] = []
    for line in rest:
        require(not quoted, doubt)
        if '"' in line and len(marked) < SAMPLE_LINES:
            marked.append(line)
        yield line
    require(quoted or not tabs_are_quoted([*first, *marked]), doubt)


def parsed(lines: Iterable[str], name: str, layout: Layout, delimiter: str, sample: Sequence[str]) -> Iterator[Row]:
    """If the first row has a space after every delimiter, the table is typed, and such spaces are no part of it."""
    first = QUOTATION.sub("x", next((line for line in sample if delimiter in line), ""))
    spaced = delimiter != "\t" and first.count(delimiter) == first.count(f"{delimiter} ")
    tight, (ended, raw) = not (spaced or layout.quoted or delimiter == "\t"), tee(f"{text}\n" for text in lines)
    reader, line = csv.reader(ended, strict=True, delimiter=delimiter, skipinitialspace=spaced), 1
    try:
        for cells in reader:
            unquoted = QUOTATION.sub("x", "".join(islice(raw, reader.line_num + 1 - line)))
            require(
                not (tight and re.search(rf"{re.escape(delimiter)} +[^\s{re.escape(delimiter)}]", unquoted)),
                f"{name}, line {line}: a space follows a {delimiter!r}, which may be part of a text. Put quotation "
                f"marks around that text, or remove the space. {layout.setting('quoted', 'true')} keeps it as it is.",
            )
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise CipherseqError(
            f"{name}, line {line}: a quoted cell does not end where it should ({error}). If quotation marks are "
            f"ordinary text in this file, set {layout.setting('quoted', 'false')}."
        ) from error


def delimited_rows(
    lines: Sequence[str], rest: Iterable[str], name: str, layout: Layout
) -> tuple[Iterator[Row], list[str]]:
    """The rows that are not empty, and what the user should know. The first `lines` show how to read the `rest`."""
    csv.field_size_limit(2**31 - 1)  # its own is too low for a line of bits, or a document
    delimiter, notices = layout.separator, []
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # Excel's way of saying it
        delimiter, lines = delimiter or declared[1], ["", *lines[1:]]
    sample = list(islice((line.replace("\r", " ") for line in lines if line.strip()), SAMPLE_LINES))
    require(sample, f"{name} is empty.")
    delimiter, quoted = delimiter or find_delimiter(sample, name, layout), layout.quoted is not False
    if delimiter == "\t" and layout.quoted is None:
        quoted, keep, remove = (
            tabs_are_quoted(lines),
            layout.setting("quoted", "false"),
            layout.setting("quoted", "true"),
        )
        doubt = f"Cannot tell whether {name} has quoted cells. Set {remove}, or {keep} to keep the marks as text."
        rest = unless_in_doubt(lines, rest, quoted, doubt)
        if quoted:
            notices.append(f"{name} has quoted cells, as a spreadsheet writes them. {keep} keeps the marks as text.")
    if quoted:
        rows = parsed(chain(lines, rest), name, layout, delimiter, sample)
    else:
        rows = (Row(number, line.split(delimiter)) for number, line in enumerate(chain(lines, rest), start=1))
    return (row for row in rows if any(map(str.strip, row.cells))), notices


def folded(name: str) -> str:
    return name.strip().casefold()


def is_usual_name(cell: str) -> bool:
    return USUAL_NAMES.issuperset(re.split(r"[ _.-]+", folded(cell).rstrip("0123456789").strip()))


def could_be_a_name(cell: str) -> bool:
    return is_usual_name(cell) or bool(re.fullmatch(r"[^\W\d]([\w-]{1,23}( [\w()-]{2,24})?)?", cell.strip()))


def is_figure(cell: str) -> bool:
    """Such as a date or an amount. A word above a whole column of them is its heading."""
    return bool(re.match(r"\W*\d", cell))


def mentions_a_name(cell: str) -> bool:
    """As in "Source text (EN)". A sentence may name a language too, but it ends in a mark."""
    words = {word for word in re.findall(r"[^\W\d_]+", folded(cell)) if len(word) > 2}
    return bool(words & USUAL_NAMES) and len(cell) <= 40 and not cell.rstrip().endswith(tuple(".!?"))


def is_one_of_its_symbols(cell: str, *below: str) -> bool:
    """As AY1 is, in a column of sounds such as K AE1 T."""
    symbols = " ".join(below).split()
    shapes = {symbol.translate(SHAPES) for symbol in symbols if len(symbol) <= SHORT_SYMBOL}
    return (
        sum(len(symbol) > SHORT_SYMBOL for symbol in symbols) < len(symbols) / 20 and cell.translate(SHAPES) in shapes
    )


def named_header(rows: Sequence[Row], names: Sequence[str], name: str) -> int:
    for index, row in enumerate(rows[:FIRST_ROWS]):
        if {*map(folded, names)} <= {*map(folded, row.cells)}:
            return index
    widest = max(rows[:FIRST_ROWS], key=lambda row: sum(map(bool, row.cells)))
    missing = next(wanted for wanted in names if folded(wanted) not in map(folded, widest.cells))
    found = ", ".join(repr(cell[:30]) for cell in widest.cells[:20])
    raise CipherseqError(f"{name} has no column named {missing!r}. Line {widest.line} has: {found}.")


def unnamed_header(rows: Sequence[Row], places: Sequence[int], name: str, layout: Layout) -> int | None:
    """The index of the header among the rows, judged by the cells at these places."""
    pairs = [[row.cells[place] if place < len(row.cells) else "" for place in places] for row in rows[:1_000]]
    first = next((index for index, pair in enumerate(pairs) if all(map(str.strip, pair))), 0)
    if layout.header is not None:
        return first if layout.header else None
    if len({*map(folded, pairs[first])}) < len(places):  # no two columns have one name
        return None
    if all(map(is_usual_name, pairs[first])):
        return first
    is_named = len(places) > 1 and (is_named_order(*pairs[first][:2]) or is_named_order(*pairs[first][1::-1]))
    if layout.columns is None and is_named and all(map(could_be_a_name, pairs[first])):
        return first
    alike = [list(map(could_be_a_name, column)) for column in zip(*pairs[first:], strict=True)]
    below = list(zip(*pairs[first + 1 :], strict=True)) if len(pairs) > MANY_ROWS else []
    if all(column[0] for column in alike) and any(all(map(is_figure, column)) for column in below):
        return first
    unlike_the_rest = any(
        sum(column) - 1 < len(column) / 5 and not is_one_of_its_symbols(*cells)
        for column, cells in zip(alike, zip(*pairs[first:], strict=True), strict=True)
    )
    stands_out = all(column[0] for column in alike) and (unlike_the_rest or any(map(is_usual_name, pairs[first])))
    doubts = [first] if stands_out or all(map(mentions_a_name, pairs[first])) else []
    titled = (index for index, pair in enumerate(pairs[:FIRST_ROWS]) if all(map(is_usual_name, pair)))
    doubts += [index for index in titled if unlike_the_rest and len({*pairs[index]}) > 1]  # among words, it is a pair
    if doubts:
        raise CipherseqError(
            f"{name}, line {rows[doubts[-1]].line}: cannot tell whether {' and '.join(map(repr, pairs[doubts[-1]]))} "
            f"are a header. If they are, give them as {layout.columns_example}. If they are a pair, set "
            f"{layout.setting('header', 'false')}."
        )
    return None


def place_in(header: Row, column: str | int, name: str) -> int:
    if isinstance(column, int):
        return column - 1
    places = [place for place, cell in enumerate(header.cells) if folded(cell) == folded(column)]
    require(len(places) == 1, f"{name}, line {header.line}: several columns are named {column!r}. Give its number.")
    return places[0]


def chosen_cells(row: Row, places: Sequence[int], width: int, usual: int, name: str) -> Row:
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


def delimited_table(rows: list[Row], later: Iterator[Row], name: str, layout: Layout, notices: list[str]) -> Table:
    require(rows, f"{name} is empty.")
    columns, header = layout.chosen, None
    width = usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    if names := [column for column in columns if isinstance(column, str)]:
        header = named_header(rows, names, name)
        places = [place_in(rows[header], column, name) for column in columns]
    elif not (places := [int(column) - 1 for column in columns]):  # a sheet's table need not begin in its first column
        filled = Counter(place for row in rows for place, cell in enumerate(row.cells) if cell.strip())
        places = sorted(place for place, count in filled.items() if (count > 1 or len(rows) < 3) and place < usual)
        require(len(places) >= 2, f"{name} has fewer than two columns.")
        top = next(row for row in rows if len(row.cells) > places[-1])
        layout.check_two_columns([f"{place + 1} ({top.cells[place][:30]!r})" for place in places], name)
        places = places[:2]
    called, header = (
        [str(place + 1) for place in places],
        header if names else unnamed_header(rows, places, name, layout),
    )
    if header is not None:
        top, width = rows[header], len(rows[header].cells)
        headings = chosen_cells(top, places, width, usual, name).cells
        called = [f"{number} ({cell.strip()})" for number, cell in zip(called, headings, strict=True)]
        if layout.is_backwards(headings, name):
            called, places = called[::-1], places[::-1]
        if header or not (names or layout.header):
            title = ", and the lines above as a title" if header else ""
            notices.append(f"Line {top.line} of {name} is read as its header{title}.")
        below = chain(rows[header + 1 :], later)
        rows, later = [], (row for row in below if row.cells != top.cells or width == 1)  # joined files repeat it
    return called, (chosen_cells(row, places, width, usual, name) for row in chain(rows, later))


def is_json(path: Path, first: str) -> bool:
    return uncompressed_name(path.name).endswith((".json", ".jsonl", ".ndjson")) or first.startswith('{"')


def is_json_lines(lines: Sequence[str]) -> bool:
    return len(lines) > 1 and lines[0].startswith("{") and lines[0].rstrip().endswith("}")


def json_records(lines: Sequence[str], rest: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    require(
        lines[0].strip() != "["
        and (sum(bool(line.strip()) for line in lines) > 1 or not lines[-1].lstrip().startswith(("[{", "[["))),
        f"{name} is one JSON array. Write one record on each line.",
    )
    for number, line in enumerate(chain(lines, rest), start=1):
        try:
            if line.strip():
                yield number, json.loads(line.removeprefix("\ufeff"), parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise CipherseqError(f"{name}, line {number}: not one whole JSON record ({cause}).") from error


def parquet_records(path: Path, layout: Layout) -> Iterator[tuple[int, Any]]:
    from pyarrow.parquet import ParquetFile  # slow to import

    def records_in(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
        columns = []
        for key, array in zip(batch.column_names, batch.columns, strict=True):
            try:
                columns.append(array.to_pylist() if layout.as_they_stand else values_of(array))
            except (pa.ArrowException, ValueError, OverflowError) as error:
                raise CipherseqError(f"Cannot read column {key} of {path} as text: {error}") from error
        return (dict(zip(batch.column_names, row, strict=True)) for row in zip(*columns, strict=True))

    try:
        file, names = ParquetFile(path), {str(column).partition(".")[0] for column in layout.chosen}
        wanted = list(names) if names and names <= {*file.schema_arrow.names} else None  # others may hold anything
        batches = file.iter_batches(SAMPLE_LINES, columns=wanted)
        yield from enumerate(chain.from_iterable(map(records_in, batches)), start=1)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise CipherseqError(f"Cannot read {path} as Parquet: {error}") from error


def record_table(records: Iterator[tuple[int, Any]], name: str, layout: Layout, notices: list[str]) -> Table:
    first: tuple[int, Any] = next(records, (0, {}))
    require(first[0], f"{name} is empty.")

    def cells_in(number: int, record: Any, by_item: bool) -> dict[str, Any]:
        try:
            return dict(cells_of(record, by_item))
        except RecursionError as error:
            raise CipherseqError(f"{name}, line {number}: the record is nested too deeply.") from error

    is_lone = len(cells_in(*first, False)) < 2 and len(layout.chosen) != 1  # a lone list holds the pair
    by_item = layout.as_they_stand or is_lone
    top = cells_in(*first, by_item)
    layout.check_two_columns(known := list(top), name)
    keys = [c if isinstance(c, str) else known[c - 1] if c <= len(known) else str(c) for c in layout.chosen or [1, 2]]
    if layout.is_backwards(keys, name):
        keys.reverse()
    for key in keys:
        if isinstance(top.get(key), list):
            notices.append(f"Column {key} of {name} holds lists, whose items are joined with spaces.")

    def row_of(number: int, record: Any) -> Row:
        where, cells = f"{name}, line {number}", cells_in(number, record, by_item)
        if layout.columns is None and len(cells) > 2:
            layout.check_two_columns([key for key in cells if key in keys or text_of(cells[key])], where)
        if not all(key in cells for key in keys):  # it may name one item of a list
            cells |= cells_in(number, record, True)
        for key in keys:
            if key not in cells and not any(key.startswith(f"{null}.") for null in cells if not text_of(cells[null])):
                raise CipherseqError(f"{where} has no key {key!r}. It has: {', '.join(list(cells)[:20]) or 'none'}.")
        return Row(number, [checked(whole_text(cells.get(key), key, where), where, "Unicode") for key in keys])

    return keys, (row_of(*record) for record in chain([first], records))


def open_table(path: Path, layout: Layout, size: int | None, notices: list[str]) -> Table:
    name = str(path)
    if is_parquet(path):
        return record_table(parquet_records(path, layout), name, layout, notices)
    rest = (line.removeprefix("\ufeff") for line in corpus_lines(path))  # of joined files
    lines = list(islice(rest, size))
    first = next(filter(None, map(str.strip, lines)), "")
    require(first, f"{name} begins with nothing but blank lines.")
    if is_json(path, first):
        return record_table(json_records(lines, rest, name), name, layout, notices)
    rows, remarks = delimited_rows(lines, rest, name, layout)
    notices += remarks
    return delimited_table(list(islice(rows, len(lines))), rows, name, layout, notices)


def text_column(path: Path, lines: Sequence[str], rest: Iterable[str], layout: Layout) -> Table | None:
    """The documents of a table that begins with these `lines`. None if the file is plain text."""
    name, example = str(path), layout.setting("columns", "NAME" if layout.flags else "[NAME]")
    require(len(layout.chosen) <= 1, f"A text is one column. Name it as in {example}, and not {layout.columns}.")
    first = next(filter(None, map(str.strip, lines)), "")
    if is_parquet(path) or (first and is_json(path, first)):
        records = parquet_records(path, layout) if is_parquet(path) else json_records(lines, rest, name)
        if not (top := next(records, None)):
            return None
        keys = [key for key, _ in cells_of(top[1], False)]
        texts = [key for key in keys if folded(key) == TEXT] or keys
        require(
            layout.columns or len(texts) == 1,
            f"{name} has {len(keys)} columns: {', '.join(keys[:20])}. Choose its text with {example}.",
        )
        return record_table(chain([top], records), name, replace(layout, columns=layout.chosen or texts), [])
    is_delimited = layout.delimiter or uncompressed_name(name).endswith((".csv", ".tsv"))
    if not (first and is_delimited and (layout.columns or TEXT in map(folded, re.split('[\t;,|"]', first)))):
        return None
    delimiter = layout.delimiter or next((one for one in DELIMITERS.values() if one in first), None)
    delimiter = delimiter or ("\t" if uncompressed_name(name).endswith(".tsv") else ",")
    quoted = layout.quoted if layout.quoted is not None or delimiter == "\t" else True
    layout = replace(layout, columns=layout.chosen or [TEXT], delimiter=delimiter, quoted=quoted)
    rows, _ = delimited_rows(lines, rest, name, layout)
    return delimited_table(list(islice(rows, len(lines))), rows, name, layout, [])


def in_blocks(table: Table, name: str, joined: int, size: int | None) -> Iterator[Sides]:
    """The first `joined` columns make the source, with a space between them, and the others make the target."""
    called, rows = table
    while block := list(islice(rows, size)):
        for row in block:
            if any("\n" in cell or "\r" in cell for cell in row.cells):
                raise CipherseqError(f"{name}, line {row.line}: a cell holds a line break, and a side is one line.")
        numbers = [row.line for row in block]
        source, target = (
            Side(name, [" ".join(filter(None, row.cells[part])) for row in block], numbers, " + ".join(called[part]))
            for part in (slice(joined), slice(joined, None))
        )
        yield source, target


def read_table(path: Path, layout: Layout, size: int | None = None) -> tuple[Sides, Iterator[Sides], list[str]]:
    """The first block of `size` pairs, the later ones, and what the user should know. None makes one block of all."""
    require(
        not layout.columns or (len(layout.columns) == 2 and not isinstance(layout.columns, str) and all(layout.sides)),
        f"Name two columns, as in {layout.columns_example}, and not {layout.columns}.",
    )
    notices: list[str] = []
    called, _ = table = open_table(path, layout, size, notices)
    joined = len(layout.sides[0]) if layout.sides else 1
    for column in called[:joined]:
        require(column not in called[joined:], f"The source and the target are both column {column} of {path}.")
    blocks = in_blocks(table, str(path), joined, size)
    if not (sides := next(blocks, None)):
        raise CipherseqError(f"{path} has a header and no pairs.")
    if not layout.columns:
        for side in sides:
            require(
                not are_row_numbers(side.lines, of_a_target=side is sides[1]),
                f"{side} holds row numbers. If they are a side of the task, say so with {layout.columns_example}.",
            )
        notices.append(
            f"Took column {called[0]} of {path} as the source and column {called[1]} as the target. "
            f"{layout.columns_example} chooses others."
        )
    return sides, blocks, notices
