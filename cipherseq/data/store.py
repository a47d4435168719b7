"""The cache: downloads, fitted tokenizers, and the store of large corpora.

A stored corpus is an Arrow file that is mapped into memory, so that every process on a machine shares one copy of it.
Whatever is worked out from its rows is stored beside them, and is worked out only once.
"""

import hashlib
import json
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from rich.console import Console
from rich.progress import track

from cipherseq.data.reader import COMPRESSED, PARQUET
from cipherseq.edits import edits
from cipherseq.errors import CipherseqError
from cipherseq.jobs.pool import on_all_cores
from cipherseq.storage import atomic_file, locked, write_file

StoredRow = tuple[Any, ...]
Work = Callable[[list[Any]], Sequence[StoredRow]]  # from a block of rows to any number of others
Value = TypeVar("Value")
PAIRS = pa.schema({"source": pa.binary(), "target": pa.binary()})
ENTRY = ".checked.json"  # a small value with its checksum
CACHE_FAILURES = (OSError, ValueError, TypeError, CipherseqError)
STORE_FORMAT = 3  # raise it whenever the same files would be read, sampled or tokenized differently
LARGE_BYTES = 50_000_000
COMPRESSION = 3  # about what text has
BLOCK_LINES = 8_192


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cipherseq"
    return Path(os.environ.get("CIPHERSEQ_CACHE") or usual)


def download(url: str, sha256: str, path: Path, advice: str) -> Path:
    """`path` appears only once it is whole and has this checksum. `advice` says how else to supply the file."""
    import pooch  # slow to import

    try:
        return Path(pooch.retrieve(url, sha256, path.name, path.parent))
    except (OSError, ValueError) as error:
        raise CipherseqError(f"Cannot download {url}: {str(error).rstrip('.')}. {advice}") from error


def digest_of(*key: object) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]


def are_large(paths: Sequence[Path]) -> bool:
    """A pipe is never large, since it can be read only once."""
    if not all(path.is_file() for path in paths):
        return False
    return (
        sum(path.stat().st_size * (COMPRESSION if path.suffix in (*COMPRESSED, *PARQUET) else 1) for path in {*paths})
        >= LARGE_BYTES
    )


def contents_of(paths: Sequence[Path]) -> str:
    """A file's date and size would miss some edits."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest_of(*digests)


def store_folder(*key: object) -> Path:
    """The `key` must hold the files' contents, and all that decides how they are read."""
    return cache_folder() / f"corpora-{STORE_FORMAT}" / digest_of(*key, edits(("data/",)))


def damaged(path: Path) -> CipherseqError:
    return CipherseqError(f"{path} is missing or damaged. Delete its folder, and it will be made again.")


def make_once(path: Path, make: Callable[[], None]) -> None:
    """Of several ranks or runs that ask at once, one makes the file and the others wait for it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(Path(f"{path}.lock")):
            for leftover in path.parent.glob(f".{path.name}.*.part"):  # of a process that was killed
                leftover.unlink()
            if not path.exists():
                make()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise damaged(path) from error


def blocks_of(items: Iterable[Value]) -> Iterator[list[Value]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, BLOCK_LINES)), [])


def write_blocks(path: Path, schema: pa.Schema, blocks: Iterable[pa.RecordBatch]) -> None:
    with atomic_file(path) as file, pa.ipc.new_file(file, schema) as writer:
        for block in blocks:
            writer.write_batch(block)


def as_block(rows: Sequence[StoredRow], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([[row[column] for row in rows] for column in range(len(schema))], schema=schema)


def as_rows(block: pa.RecordBatch) -> list[StoredRow]:
    return list(zip(*(column.to_pylist() for column in block.columns), strict=True))


def worked_block(work: Work, schema: pa.Schema, block: pa.RecordBatch) -> pa.RecordBatch:
    return as_block(work(as_rows(block)), schema)


@dataclass(frozen=True)
class MappedRows(Sequence[Any]):
    path: Path
    left_out: Sequence[int] = ()  # the rows of the file that belong to another split, in order

    @cached_property
    def _blocks(self) -> list[pa.RecordBatch]:
        try:
            reader = pa.ipc.open_file(pa.memory_map(str(self.path)))
            return [reader.get_batch(number) for number in range(reader.num_record_batches)]
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            raise damaged(self.path) from error

    @cached_property
    def _columns(self) -> list[list[pa.Array]]:
        return [block.columns for block in self._blocks]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._blocks))]

    @cached_property
    def _kept_before(self) -> list[int]:
        """For each row that is left out, how many earlier rows are not."""
        return [row - count for count, row in enumerate(self.left_out)]

    def __len__(self) -> int:
        return self._starts[-1] - len(self.left_out)

    def _row_of(self, index: int) -> int:
        return index + bisect_right(self._kept_before, index)

    def without(self, indexes: Iterable[int]) -> "MappedRows":
        return MappedRows(self.path, sorted([*self.left_out, *map(self._row_of, indexes)]))

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[one] for one in index]
        row = self._row_of(index)
        number = bisect_right(self._starts, row) - 1
        return tuple([column[row - self._starts[number]].as_py() for column in self._columns[number]])

    def __iter__(self) -> Iterator[Any]:
        for block in self.blocks("Reading the stored corpus", briefly=True):
            yield from as_rows(block)

    def blocks(self, doing: str, briefly: bool = False) -> Iterator[pa.RecordBatch]:
        """With a bar on a terminal, or one line elsewhere, that says what the caller is `doing`."""
        console = Console(stderr=True)
        hidden = not console.is_terminal
        if hidden and not briefly:
            console.print(f"{doing}.")
        for number in track(range(len(self._blocks)), doing, console=console, transient=briefly, disable=hidden):
            start, stop = self._starts[number : number + 2]
            kept = np.ones(stop - start, bool)
            gone = self.left_out[bisect_left(self.left_out, start) : bisect_left(self.left_out, stop)]
            kept[[row - start for row in gone]] = False
            yield self._blocks[number].filter(kept)

    def numbers(self, of_block: Callable[[pa.RecordBatch], pa.Array]) -> np.ndarray:
        """One number for each row, without reading the rows into Python."""
        whole = np.concatenate([of_block(block).to_numpy() for block in self._blocks])
        return np.delete(whole, np.array(self.left_out, np.int64))

    def beside(self, key: object, suffix: str) -> Path:
        return self.path.with_name(digest_of(self.path.name, self.left_out, key) + suffix)

    def derive(self, key: object, work: Work, doing: str, schema: pa.Schema = PAIRS) -> "MappedRows":
        """The rows that `work` makes of these. The `key` must hold all else that they depend on."""
        path, each = self.beside(key, ".arrow"), partial(worked_block, work, schema)
        make_once(path, lambda: write_blocks(path, schema, on_all_cores(each, self.blocks(doing))))
        return MappedRows(path)


def derived(pairs: Sequence[Any], key: object, work: Work, doing: str) -> Sequence[Any]:
    """What `work` makes of these pairs: on disk if they are, and else in memory."""
    return pairs.derive(key, work, doing) if isinstance(pairs, MappedRows) else work(list(pairs))


def read_entry(path: Path) -> Any:
    checksum, value = json.loads(path.read_bytes())
    if checksum != digest_of(path.name, value):
        raise damaged(path)
    return value


def computed_once(path: Path, compute: Callable[[], Value]) -> Value:
    """A cache that cannot be read, locked or written has only missed. An error of `compute` is the caller's."""
    with suppress(*CACHE_FAILURES):
        return read_entry(path)
    with ExitStack() as held:
        with suppress(*CACHE_FAILURES):
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(Path(f"{path}.lock")))
            return read_entry(path)  # another process may have made it while this one waited
        value = json.loads(json.dumps(compute()))  # as a later run will read it
        with suppress(*CACHE_FAILURES):
            write_file(path, json.dumps([digest_of(path.name, value), value]))
        return value


def cached(subject: str, key: object, compute: Callable[[], Value]) -> Value:
    """Plain data that is worked out once, or every time where the cache fails."""
    return computed_once(cache_folder() / subject / f"{digest_of(key)}{ENTRY}", compute)


def remembered(pairs: Sequence[Any], key: object, compute: Callable[[], Value]) -> Value:
    """A fact about these pairs, as plain data. The `key` must hold all else that it depends on."""
    if not isinstance(pairs, MappedRows):
        return compute()
    return computed_once(pairs.beside(key, ENTRY), compute)
