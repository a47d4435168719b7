"""From two sides of lines, as the user wrote them, to pairs of bytes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cipherseq.data.corpus import Pair
from cipherseq.data.formats import detect_format, parse_lines
from cipherseq.data.reader import read_lines
from cipherseq.errors import CipherseqError, require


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

    def __str__(self) -> str:
        return f"{self.file}, column {self.column}," if self.column else self.file


@dataclass(frozen=True)
class Parallel:
    pairs: list[Pair]
    source: Side
    source_format: str
    unequal: str | None  # names the first pair whose sides differ in length
    notices: list[str]
    headings: tuple[str, str]  # of the two columns, if they have names


def read_corpus_lines(path: Path) -> list[str]:
    """Editors add blank lines at the end, and they are no part of a corpus."""
    lines = list(read_lines(path))
    while lines and not lines[-1].strip():
        lines.pop()
    require(lines, f"{path} is empty.")
    return lines


def check_same_count(source: Path, sources: list[str], target: Path, targets: list[str]) -> None:
    require(
        len(sources) == len(targets),
        f"{source} has {len(sources):,} lines and {target} has {len(targets):,}. They must match line for line.",
    )


def are_row_numbers(cells: Sequence[str]) -> bool:
    """In any order, and perhaps under a heading. Bits begin with zeros, and row numbers do not."""
    below = cells[1:]
    return len(set(below)) == len(below) > 1 and all(re.fullmatch(r"\s*(0|[1-9][0-9]{0,11})\s*", c) for c in below)


def looks_enciphered(lines: list[str]) -> bool:
    try:
        return detect_format(lines, "", "") != "text"
    except CipherseqError:
        return False


def paired(source: Side, target: Side, notices: list[str], form: str, setting: str, allow_text: bool) -> Parallel:
    """`form` is the source's format, or auto. `setting` is what the user would set it with."""
    guessed = form == "auto"
    if guessed:
        require(
            looks_enciphered(source.lines) or not looks_enciphered(target.lines),
            f"Source and target look swapped: the target {target} holds cipher text and the source {source} "
            f"does not. Exchange them, or set {setting} to text if this is intended.",
        )
        form = detect_format(source.lines, str(source), setting, allow_text)
    sources = parse_lines(source.lines, form, source.file, setting, source.numbers, guessed)
    pairs = list(zip(sources, parse_lines(target.lines, "text", target.file, "", target.numbers), strict=True))
    other = "its target" if target.column else f"that line of {target}"
    unequal = (
        f"{source.file}, line {number} holds {len(left)} bytes and {other} holds {len(right)}"
        for number, (left, right) in zip(source.numbers, pairs, strict=True)
        if len(left) != len(right) and (left or right.strip())
    )
    return Parallel(pairs, source, form, next(unequal, None), notices, (source.heading, target.heading))
