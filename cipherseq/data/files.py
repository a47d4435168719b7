"""A corpus from the user's own files: two that match line for line, or one that holds both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cipherseq.data.corpus import Corpus, Pair, split_pairs
from cipherseq.data.large_files import are_large, stored_pairs
from cipherseq.data.layout import Layout
from cipherseq.data.parallel import (
    Findings,
    Opened,
    Parallel,
    Parser,
    Sides,
    are_row_numbers,
    looks_enciphered,
    side_by_side,
    without_blanks,
)
from cipherseq.data.tables import read_table
from cipherseq.errors import require

BLOCK_LINES = 8_192
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def is_table(path: Path, lines: Sequence[str]) -> bool:
    with_columns = sum("\t" in line or line.startswith('{"') for line in lines)
    return path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES) or with_columns > len(lines) / 2


def doubts_on_plain(path: Path, lines: list[str]) -> list[str]:
    kind = "cipher text" if looks_enciphered(lines) else "a table" if is_table(path, lines) else ""
    return [f"Warning: {path} looks like {kind}, and its whole lines are taken as plain text."] * bool(kind)


@dataclass(frozen=True)
class Reader:
    layout: Layout
    form: str = "auto"  # of the source
    allow_text: bool = True
    trusting: bool = False  # the user has said that the source is text, so it is taken as it is
    one_sided: bool = False  # only the target is wanted, and it stands in for the source

    @property
    def format_setting(self) -> str:
        return "--source-format" if self.layout.flags else "data.source_format"

    def open(self, paths: Sequence[Path], size: int | None) -> Opened:
        """One file of pairs, or two files, in blocks of `size` pairs. None makes one block of them all."""
        if len(paths) == 1:
            first, rest, notices = read_table(paths[0], self.layout, size)
        else:
            rest = side_by_side(paths[0], paths[1], size)
            first = next(rest)
            notices = (
                doubts_on_plain(paths[1], first[1].lines)
                if self.one_sided
                else self.check_two_files(paths[0], paths[1], first)
            )
        return Opened(first, rest, Parser.for_sides(*first, self.form, self.format_setting, self.allow_text), notices)

    def check_two_files(self, source: Path, target: Path, sides: Sides) -> list[str]:
        intended, same = f"or set {self.format_setting} to text if this is intended", source.samefile(target)
        require(
            self.trusting or not (same and is_table(source, sides[0].lines)),
            f"{source} is both the source and the target, so the task would be to copy it. Give a file that holds "
            f"both sides as {self.layout.setting('pairs', 'FILE')}, {intended}.",
        )
        for side in () if self.trusting else sides:
            require(
                not are_row_numbers([line.partition("\t")[0] * ("\t" in line) for line in side.lines if line.strip()]),
                f"{side}, line 1: every line begins with a row number and a tab. Remove that column, {intended}.",
            )
        return [f"Warning: {source} is both the source and the target, so the task is to copy it."] * same

    def read(self, paths: Sequence[Path]) -> Parallel:
        opened = self.open(paths, None)
        parallel = opened.parser.parse(*opened.first)
        return replace(parallel, findings=replace(parallel.findings, notices=opened.notices))

    def read_to_train(self, paths: Sequence[Path]) -> tuple[Sequence[Pair], Findings]:
        """Without the pairs that have a blank side, and on disk if the files are large."""
        if are_large(paths):
            return stored_pairs(paths, self.layout, self.open(paths, BLOCK_LINES))
        return without_blanks(self.read(paths))


def paths_of(prefix: str, pairs: str | None, source: str | None, target: str | None) -> list[Path]:
    """From the config's keys that begin with `prefix`."""
    require(
        not (source or target) if pairs else source and target,
        f"data=files needs both data.{prefix}source=FILE and data.{prefix}target=FILE, or else "
        f"data.{prefix}pairs=FILE alone.",
    )
    return [Path(path).expanduser() for path in (pairs, source, target) if path]


def files(
    source: str | None = None,
    target: str | None = None,
    validation_source: str | None = None,
    validation_target: str | None = None,
    test_source: str | None = None,
    test_target: str | None = None,
    source_format: str = "auto",
    seed: int = 0,
    validation_size: int | None = None,
    test_size: int | None = None,
    name: str = "files",
    pairs: str | None = None,
    validation_pairs: str | None = None,
    test_pairs: str | None = None,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    quoted: bool | None = None,
    sources_needed: bool = True,
) -> Corpus:
    """A split that has no files of its own is drawn from the main ones."""
    alone = not sources_needed and bool(target) and not source
    if alone:  # each file of targets is read as both sides
        source, validation_source, test_source, source_format = target, validation_target, test_target, "text"
    layout = Layout(columns, header, delimiter, quoted)
    require(
        pairs or validation_pairs or test_pairs or layout == Layout(),
        "data.columns, data.header, data.delimiter and data.quoted describe a file of pairs. Set data.pairs=FILE.",
    )
    reader = Reader(layout, source_format, trusting=source_format == "text", one_sided=alone)
    kept, main = reader.read_to_train(paths_of("", pairs, source, target))
    reader = replace(reader, form="text" if main.source_format == "text" else source_format, allow_text=False)
    held_out = {
        "validation": (validation_pairs, validation_source, validation_target),
        "test": (test_pairs, test_source, test_target),
    }
    own = {split: reader.read(paths_of(f"{split}_", *paths)) for split, paths in held_out.items() if any(paths)}
    parts = [main, *(parallel.findings for parallel in own.values())]
    for part in parts[1:]:
        require(
            not (all(main.headings) and len(set(main.headings)) == 2 and part.headings == main.headings[::-1]),
            f"{part.file} has its two columns in the opposite order to {main.file}. "
            f"Name them with {layout.columns_example}.",
        )
    notices = [notice for part in parts for notice in part.notices]
    if main.blanks:
        notices.append(
            f"Left out {main.blanks:,} pairs with a blank side, the first at line {main.first_blank} of {main.file}."
        )
    train, validation, test = split_pairs(
        kept, seed, 0 if "validation" in own else validation_size, 0 if "test" in own else test_size
    )
    return Corpus(
        name,
        main.source_format,
        train,
        own["validation"].pairs if "validation" in own else validation,
        own["test"].pairs if "test" in own else test,
        notices,
        next(filter(None, (part.unequal for part in parts)), None),
        in_order=kept,
    )
