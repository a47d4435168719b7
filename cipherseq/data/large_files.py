"""Reads and checks large files once, into a store in the cache."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from cipherseq.data.cores import on_all_cores
from cipherseq.data.download import cache_folder
from cipherseq.data.formats import DOUBTFUL
from cipherseq.data.layout import Layout
from cipherseq.data.mapped import PAIRS, MappedRows, as_block, digest_of, make_once, read_json, write_blocks
from cipherseq.data.parallel import Findings, Opened, Parser, Sides, without_blanks
from cipherseq.errors import require
from cipherseq.storage import write_file

STORE_FORMAT = 1  # raise it whenever the same files would be read, sampled or tokenized differently
LARGE_BYTES = 50_000_000
GZIP_RATIO = 3  # about what text has


def are_large(paths: Sequence[Path]) -> bool:
    """A pipe is never large, since it can be read only once."""
    if not all(path.is_file() for path in paths):
        return False
    return sum(path.stat().st_size * (GZIP_RATIO if path.suffix == ".gz" else 1) for path in {*paths}) >= LARGE_BYTES


def contents_of(paths: Sequence[Path]) -> str:
    """A file's date and size would miss some edits."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest_of(*digests)


def checked_block(parser: Parser, sides: Sides) -> tuple[pa.RecordBatch, Findings, int]:
    pairs, findings = without_blanks(parser.parse(*sides))
    return as_block(pairs, PAIRS), findings, len(sides[0].lines)


def checked_blocks(opened: Opened, record: Path, unchanged: Callable[[], bool]) -> Iterator[pa.RecordBatch]:
    """Ends by writing what it found into `record`."""
    found: Findings | None = None
    columns = "Checking and storing the corpus", BarColumn(), "{task.completed:,} pairs", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task, work = progress.add_task("", total=None), partial(checked_block, opened.parser)
        for block, findings, lines in on_all_cores(work, chain([opened.first], opened.rest)):
            found = found.followed_by(findings) if found else findings
            progress.advance(task, lines)
            yield block
    assert found
    require(unchanged(), f"The corpus in {found.file} changed while it was being read. Run the command again.")
    write_file(record, json.dumps(asdict(found)))


def stored_pairs(paths: Sequence[Path], layout: Layout, opened: Opened) -> tuple[MappedRows, Findings]:
    """Each way of reading the files has one store, which is replaced when they change."""
    parser, names = opened.parser, [(str(path), str(path.resolve())) for path in paths]
    key = digest_of(names, repr(layout), parser.form, parser.guessed and parser.form in DOUBTFUL)
    folder = cache_folder() / f"corpora-{STORE_FORMAT}" / key / contents_of(paths)
    path, record = folder / "pairs.arrow", folder / "findings.json"

    def make() -> None:
        for outdated in set(folder.parent.iterdir()) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
        write_blocks(path, PAIRS, checked_blocks(opened, record, lambda: contents_of(paths) == folder.name))

    make_once(path, make)
    return MappedRows(path), replace(Findings(**read_json(record)), notices=opened.notices)
