"""The rows of a TSV or CSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from cipherseq.data.layout import DELIMITERS, Layout, Row
from cipherseq.data.reader import LONGEST
from cipherseq.errors import CipherseqError, require

SAMPLE_LINES = 1_000
QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t]|"")*+)"(?![^\t\n])')


@contextmanager
def long_cells() -> Iterator[None]:
    earlier = csv.field_size_limit(LONGEST)  # it is global, and too low for a line of bits
    try:
        yield
    finally:
        csv.field_size_limit(earlier)


def sample_of(lines: Sequence[str]) -> list[str]:
    return list(islice((line.replace("\r", " ") for line in lines if line.strip()), SAMPLE_LINES))


def regularity(sample: Sequence[str], delimiter: str) -> float:
    """The share of the lines that this delimiter splits into the usual number of cells. Prose seldom holds a tab."""
    if delimiter == "\t":
        return sum("\t" in line for line in sample) / len(sample)
    widths = Counter(len(next(csv.reader([line], delimiter=delimiter))) for line in sample)
    return max((count for width, count in widths.items() if width > 1), default=0) / len(sample)


def find_delimiter(sample: Sequence[str], name: str, layout: Layout) -> str:
    shares = {word: regularity(sample, delimiter) for word, delimiter in DELIMITERS.items()}
    best, named_tsv = max(shares.values()), name.lower().endswith((".tsv", ".tsv.gz"))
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


def is_spaced(sample: Sequence[str], delimiter: str) -> bool:
    """Whether a space follows every delimiter, as when people type a table."""
    outside_quotes = "\n".join(re.sub('"[^"]*"', "x", line) for line in sample)
    return outside_quotes.count(delimiter) == outside_quotes.count(f"{delimiter} ")


def parsed(lines: Iterable[str], name: str, layout: Layout, **dialect: object) -> Iterator[Row]:
    reader, line = csv.reader((f"{line}\n" for line in lines), strict=True, **dialect), 1  # type: ignore[arg-type]
    try:
        with long_cells():
            for cells in reader:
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
    delimiter, notices = layout.separator, []
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # Excel's way of saying it
        delimiter, lines = delimiter or declared[1], ["", *lines[1:]]
    sample = sample_of(lines)
    require(sample, f"{name} is empty.")
    with long_cells():
        delimiter = delimiter or find_delimiter(sample, name, layout)
    quoted = layout.quoted
    if quoted is None:
        quoted = delimiter != "\t" or tabs_are_quoted(lines)
        keep, remove = layout.setting("quoted", "false"), layout.setting("quoted", "true")
        if delimiter == "\t":
            doubt = f"Cannot tell whether {name} has quoted cells. Set {remove}, or {keep} to keep the marks as text."
            rest = unless_in_doubt(lines, rest, quoted, doubt)
        if quoted and delimiter == "\t":
            notices.append(f"{name} has quoted cells, as a spreadsheet writes them. {keep} keeps the marks as text.")
    if quoted:
        spaced = is_spaced(sample, delimiter)
        rows = parsed(chain(lines, rest), name, layout, delimiter=delimiter, skipinitialspace=spaced)
    else:
        rows = (Row(number, line.split(delimiter)) for number, line in enumerate(chain(lines, rest), start=1))
    return (row for row in rows if any(map(str.strip, row.cells))), notices
