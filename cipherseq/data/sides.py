"""From two sides of lines, as the user wrote them, to pairs of bytes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice, tee
from pathlib import Path
from typing import Self

from cipherseq.data.corpus import Pair
from cipherseq.data.formats import detect_format, parse_lines
from cipherseq.data.reader import read_lines, uncompressed_name
from cipherseq.errors import CipherseqError, require

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
# The tags of WMT, IWSLT, Europarl and translation memories, or any tag alone on a line above another.
MARKUP = re.compile(
    r"(?i)<(\?xml|!doctype|seg|doc|(src|ref|tst)set|url|chapter|tmx|xliff)[\s>]|<(?!unk>)\w[^<>\n]*>(?=\n<)"
)


@dataclass(frozen=True)
class Side:
    file: str
    lines: list[str]
    numbers: Sequence[int]  # where each line stands in the file
    column: str = ""

    @property
    def heading(self) -> str:
        """`column` is a key, a number, or a number with its heading in brackets."""
        return re.sub(r"^[0-9]+(?: \((.*)\))?$", r"\1", self.column).casefold()

    @property
    def place(self) -> int:
        """The column's number, or 0 if it has none."""
        return int(found[0]) if (found := re.match("[0-9]+(?= |$)", self.column)) else 0

    def __str__(self) -> str:
        return f"{self.file}, column {self.column}," if self.column else self.file


Sides = tuple[Side, Side]  # the source and the target


@dataclass(frozen=True)
class FileFacts:
    """What reading some pairs has shown."""

    file: str  # of the source
    source_format: str
    headings: list[str]  # of the two columns, if they have names
    unequal: str | None  # names the first pair whose sides differ in length
    notices: list[str] = field(default_factory=list)
    blanks: int = 0  # pairs that were left out for a blank side
    first_blank: int | None = None
    target_first: bool = False  # of a table's columns

    def followed_by(self, later: Self) -> Self:
        return replace(
            self,
            unequal=self.unequal or later.unequal,
            blanks=self.blanks + later.blanks,
            first_blank=self.first_blank or later.first_blank,
        )


@dataclass(frozen=True)
class Parallel:
    pairs: list[Pair]
    numbers: Sequence[int]  # where each pair stands in the source's file
    findings: FileFacts


def without_blank_end(lines: Iterable[str]) -> Iterator[str]:
    """Editors add blank lines at the end, and they are no part of a corpus."""
    waiting = []
    for line in lines:
        waiting.append(line)
        if line.strip():
            yield from waiting
            waiting = []


def corpus_lines(path: Path) -> Iterator[str]:
    lines = without_blank_end(read_lines(path))
    require((first := next(lines, None)) is not None, f"{path} is empty.")
    yield first or ""
    yield from lines


def read_corpus_lines(path: Path) -> list[str]:
    return list(corpus_lines(path))


def lines_matching(lines: list[str], path: Path, other: Path, count: int) -> list[str]:
    """Those of a file that has a line for each of the other's. Its last ones may be blank."""
    while len(lines) > count and not lines[-1].strip():
        lines.pop()
    check_same_count(path, len(lines), other, count)
    return lines


def check_same_count(source: Path, sources: int, target: Path, targets: int) -> None:
    require(
        sources == targets,
        f"{source} has {sources:,} lines and {target} has {targets:,}. They must match line for line.",
    )


def side_by_side(source: Path, target: Path, size: int | None) -> Iterator[Sides]:
    """In blocks of `size` lines. None makes one block of them all. A pipe that is both sides is read only once."""
    left, right = tee(corpus_lines(source)) if source == target else (corpus_lines(source), corpus_lines(target))
    done = 0
    while True:
        sources, targets = list(islice(left, size)), list(islice(right, size))
        if len(sources) != len(targets):
            counts = [done + len(block) + sum(1 for _ in rest) for block, rest in ((sources, left), (targets, right))]
            check_same_count(source, counts[0], target, counts[1])
        if not sources:
            return
        numbers, done = range(done + 1, done + 1 + len(sources)), done + len(sources)
        yield Side(str(source), sources, numbers), Side(str(target), targets, numbers)


def are_row_numbers(cells: Sequence[str], of_a_target: bool = False) -> bool:
    """Perhaps under a heading. Bits begin with zeros, and row numbers do not. Answers differ too, but have no order."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"\s*(0|[1-9][0-9]{0,11})\s*", cell)]
    if not len(set(numbers)) == len(numbers) >= max(2, len(cells) - 1):
        return False
    return not of_a_target or numbers == sorted(numbers) or max(numbers) - min(numbers) < len(numbers)


def check_no_markup(lines: Sequence[str], name: str, setting: str) -> None:
    """Tags would be trained on and scored, and they are so easy that they lift any score."""
    first = list(islice(filter(None, map(str.strip, lines)), 2))
    require(
        not (found := MARKUP.match("\n".join(first))),
        f"{name} is SGML or XML: it begins with {found and found[0][:40]!r}. Save one segment on each line, without "
        f"the tags. If they are part of the text, set {setting} to text.",
    )


def looks_enciphered(lines: list[str]) -> bool:
    try:
        return detect_format(lines, "", "") != "text"
    except CipherseqError:
        return False


def is_table(path: Path, lines: Sequence[str]) -> bool:
    """Code has tabs too, but at the starts of its lines."""
    with_columns = sum("\t" in line.strip() or line.startswith('{"') for line in lines)
    return uncompressed_name(path.name).endswith(TABLE_SUFFIXES) or with_columns > len(lines) / 2


def doubts_on_plain(path: Path, lines: list[str]) -> list[str]:
    kind = "cipher text" if looks_enciphered(lines) else "a table" if is_table(path, lines) else ""
    advice = " A language model reads one column of a CSV or TSV file, given data.columns=[NAME]." * (kind == "a table")
    return [f"Warning: {path} looks like {kind}, and its whole lines are taken as plain text.{advice}"] if kind else []


@dataclass(frozen=True)
class Parser:
    form: str  # of the source
    setting: str  # what the user would set that with
    guessed: bool

    @classmethod
    def for_sides(cls, source: Side, target: Side, form: str, setting: str, allow_text: bool) -> Self:
        """`form` may be auto."""
        if form != "auto":
            return cls(form, setting, guessed=False)
        require(
            looks_enciphered(source.lines) or not looks_enciphered(target.lines),
            f"Source and target look swapped: the target {target} holds cipher text and the source {source} "
            f"does not. Exchange them, or set {setting} to text if this is intended.",
        )
        return cls(detect_format(source.lines, str(source), setting, allow_text), setting, guessed=True)

    def parse(self, source: Side, target: Side) -> Parallel:
        sources = parse_lines(source.lines, self.form, source.file, self.setting, source.numbers, self.guessed)
        pairs = list(zip(sources, parse_lines(target.lines, "text", target.file, "", target.numbers), strict=True))
        other = "its target" if target.column else f"that line of {target}"
        unequal = (
            f"{source.file}, line {number} holds {len(left)} bytes and {other} holds {len(right)}"
            for number, (left, right) in zip(source.numbers, pairs, strict=True)
            if len(left) != len(right) and (left or right.strip())
        )
        findings = FileFacts(source.file, self.form, [source.heading, target.heading], next(unequal, None))
        return Parallel(pairs, source.numbers, replace(findings, target_first=source.place > target.place))


@dataclass(frozen=True)
class Opened:
    """A corpus whose first block has been read, and has shown how to read the rest."""

    first: Sides
    rest: Iterator[Sides]
    parser: Parser
    notices: list[str]


def without_blanks(parallel: Parallel) -> tuple[list[Pair], FileFacts]:
    whole = [bool(source and target.strip()) for source, target in parallel.pairs]
    blank = [number for number, kept in zip(parallel.numbers, whole, strict=True) if not kept]
    findings = replace(parallel.findings, blanks=len(blank), first_blank=min(blank, default=None))
    return list(compress(parallel.pairs, whole)), findings
