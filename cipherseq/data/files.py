"""A corpus from the user's own files: two that match line for line, or one that holds both sides."""

import json
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

import pyarrow as pa
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from cipherseq.data.corpus import Corpus, Draw, Pair
from cipherseq.data.formats import DOUBTFUL
from cipherseq.data.sides import (
    FileFacts,
    Opened,
    Parallel,
    Parser,
    Sides,
    are_row_numbers,
    check_no_markup,
    doubts_on_plain,
    is_table,
    side_by_side,
    without_blanks,
)
from cipherseq.data.store import (
    BLOCK_LINES,
    CACHE_FAILURES,
    PAIRS,
    MappedRows,
    are_large,
    as_block,
    contents_of,
    make_once,
    read_json,
    store_folder,
    write_blocks,
)
from cipherseq.data.tables import Column, Layout, read_table
from cipherseq.data.text import TextReader, text_corpus
from cipherseq.errors import require
from cipherseq.jobs.pool import on_all_cores
from cipherseq.storage import write_file


def checked_block(parser: Parser, sides: Sides) -> tuple[pa.RecordBatch, FileFacts, int]:
    pairs, findings = without_blanks(parser.parse(*sides))
    return as_block(pairs, PAIRS), findings, len(sides[0].lines)


def checked_blocks(opened: Opened) -> Generator[pa.RecordBatch, None, FileFacts]:
    found: FileFacts | None = None
    columns = "Checking and storing the corpus", BarColumn(), "{task.completed:,} pairs", TimeElapsedColumn()
    if not (console := Console(stderr=True)).is_terminal:
        console.print(f"{columns[0]}.")
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        task, work = progress.add_task("", total=None), partial(checked_block, opened.parser)
        for block, findings, lines in on_all_cores(work, chain([opened.first], opened.rest)):
            found = found.followed_by(findings) if found else findings
            progress.advance(task, lines)
            yield block
    assert found
    return found


def stored_pairs(paths: Sequence[Path], layout: Layout, opened: Opened) -> tuple[MappedRows, FileFacts]:
    """A store is named by the files' contents and by what is read from them, however the user has spelt either."""
    parser, contents, names = opened.parser, contents_of(paths), list(map(str, paths))
    sides = [(side.column, side.lines) for side in opened.first]
    doubtful = parser.guessed and parser.form in DOUBTFUL
    folder = store_folder(contents, sides, layout.quoted, parser.form, doubtful)
    path, record = folder / "pairs.arrow", folder / "findings.json"

    def blocks() -> Iterator[pa.RecordBatch]:
        found = yield from checked_blocks(opened)
        require(contents_of(paths) == contents, f"{found.file} changed while it was being read. Run the command again.")
        write_file(record, json.dumps({"files": names, "findings": asdict(found)}))

    def findings() -> tuple[FileFacts, dict[str, str]]:
        stored = read_json(record)
        return FileFacts(**stored["findings"]), dict(zip(stored["files"], names, strict=True))

    if path.exists():
        try:
            findings()
        except (*CACHE_FAILURES, KeyError):  # only storing the files again can tell what they hold
            path.unlink(missing_ok=True)
    make_once(path, lambda: write_blocks(path, PAIRS, blocks()))
    found, called = findings()
    earlier = "|".join(map(re.escape, sorted(called, key=len, reverse=True)))
    unequal = found.unequal and re.sub(earlier, lambda name: called[name[0]], found.unequal)
    return MappedRows(path), replace(found, file=names[0], unequal=unequal, notices=opened.notices)


Alone = Literal["lines", "passages"] | None  # how a file of plain text is read


@dataclass(frozen=True)
class Reader:
    layout: Layout
    form: str = "auto"  # of the source
    allow_text: bool = True
    trusting: bool = False  # the user has said that the source is text, so it is taken as it is
    alone: bool = False  # there is only a target, which stands in for the source

    def open(self, paths: Sequence[Path], size: int | None) -> Opened:
        """One file of pairs, or two files, in blocks of `size` pairs. None makes one block of them all."""
        if len(paths) == 1:
            first, rest, notices = read_table(paths[0], self.layout, size)
        else:
            rest = side_by_side(paths[0], paths[1], size)
            first = next(rest)
            notices = (
                doubts_on_plain(paths[1], first[1].lines)
                if self.alone
                else self.check_two_files(paths[0], paths[1], first)
            )
        parser = Parser.for_sides(*first, self.form, self.layout.format_setting, self.allow_text)
        for side in first if len(paths) == 2 and parser.form == "text" and not self.trusting else ():
            check_no_markup(side.lines, side.file, self.layout.format_setting)
        return Opened(first, rest, parser, notices)

    def check_two_files(self, source: Path, target: Path, sides: Sides) -> list[str]:
        intended, same = f"or set {self.layout.format_setting} to text if this is intended", source.samefile(target)
        require(
            self.trusting or not (same and is_table(source, sides[0].lines)),
            f"{source} is both the source and the target, so the task would be to copy it. Give a file that holds "
            f"both sides as {self.layout.setting('pairs', 'FILE')}, {intended}.",
        )
        for side in () if self.trusting else sides:
            require(
                not are_row_numbers(
                    [line.partition("\t")[0] if "\t" in line else "" for line in side.lines if line.strip()]
                ),
                f"{side}, line 1: every line begins with a row number and a tab. Remove that column, {intended}.",
            )
        return [f"Warning: {source} is both the source and the target, so the task is to copy it."] if same else []

    def read(self, paths: Sequence[Path]) -> Parallel:
        opened = self.open(paths, None)
        parallel = opened.parser.parse(*opened.first)
        return replace(parallel, findings=replace(parallel.findings, notices=opened.notices))

    def read_to_train(self, paths: Sequence[Path]) -> tuple[Sequence[Pair], FileFacts]:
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
    columns: Sequence[Column | Sequence[Column]] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    quoted: bool | None = None,
    by_item: bool = False,
    alone: Alone = None,
    test_sets: Sequence[str] = (),  # the files of further ones, which a folder of text must leave out
) -> Corpus:
    """A split that has no files of its own is drawn from the main ones. `alone` is for a recipe with no sources."""
    alone = alone if target and not source else None
    layout, draw = Layout(columns, header, delimiter, quoted, by_item), Draw(seed, validation_size, test_size)
    if target and alone == "passages":
        require(
            not (pairs or validation_pairs or test_pairs),
            "A text has no pairs. Give its splits as data.target, data.validation_target and data.test_target.",
        )
        return text_corpus(
            name, target, validation_target, test_target, test_sets, TextReader(layout, source_format), draw
        )
    if alone:  # each file of targets is read as both sides
        source, validation_source, test_source, source_format = target, validation_target, test_target, "text"
    require(
        pairs or validation_pairs or test_pairs or layout == Layout(),
        "data.columns, data.header, data.delimiter and data.quoted describe a file of pairs. Set data.pairs=FILE.",
    )
    reader = Reader(layout, source_format, trusting=source_format == "text", alone=bool(alone))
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
    for split, parallel in own.items():
        require(
            columns is not None or not (main.target_first and held_out[split][0]) or all(parallel.findings.headings),
            f"{main.file} has its target first, and {parallel.findings.file} has no header to say which its own is. "
            "Give it the same header.",
        )
    notices = [notice for part in parts for notice in part.notices]
    if main.blanks:
        notices.append(
            f"Left out {main.blanks:,} pairs with a blank side, the first at line {main.first_blank} of {main.file}."
        )
    draw = draw.without("validation" in own, "test" in own)
    train, validation, test = draw.split(kept)
    return Corpus(
        name,
        main.source_format,
        train,
        own["validation"].pairs if "validation" in own else validation,
        own["test"].pairs if "test" in own else test,
        notices,
        next(filter(None, (part.unequal for part in parts)), None),
        in_order=kept,
        draw=draw,
    )


def with_test_sets(
    corpus: Corpus, files: Mapping[str, str | list[str]], layout: Layout, form: str, alone: Alone = None
) -> Corpus:
    """Each name has one file of pairs, or a source file and a target file. `alone` makes it one file of targets."""
    reader = Reader(
        layout, "text" if corpus.source_format == "text" or alone else form, False, form == "text", bool(alone)
    )
    is_joined = corpus.of_passages and not layout.as_they_stand
    for name, given in files.items():
        require(
            name not in corpus.test_sets, f"{corpus.name} has a test set named {name} already. Choose another name."
        )
        paths = [Path(path) for path in ([given] if isinstance(given, str) else given)]
        if alone == "passages":  # with their lines joined only if the corpus has them so
            text = TextReader(layout, form, is_joined or any(b"\n" in one[:-1] for _, one in corpus.test))
            pairs, notices, unequal = list(text.read(paths[-1])), text.notices, None
        else:
            read = reader.read([paths[-1]] * 2 if alone else paths)
            pairs, notices, unequal = read.pairs, read.findings.notices, read.findings.unequal
        corpus = replace(
            corpus,
            test_sets=corpus.test_sets | {name: pairs},
            notices=corpus.notices + notices,
            misaligned=corpus.misaligned or unequal,
        )
    return corpus
