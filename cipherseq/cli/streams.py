"""Reading in bounded chunks, and writing to a file or to standard output."""

import gzip
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from cipherseq.errors import require
from cipherseq.runs.records import is_stored
from cipherseq.storage import atomic_file

CHUNK_LINES = 4_096
CHUNK_CHARACTERS = 4_000_000


def chunks(blocks: Iterable[list[str]], most_lines: int = CHUNK_LINES) -> Iterator[tuple[list[str], bool]]:
    """Large enough to sort by length, and small enough that memory does not grow with the file.

    An empty block means that a pipe has paused, and its writer may be waiting for our answer. Each chunk comes with
    whether it ended so.
    """
    chunk, size = [], 0
    for block in blocks:
        for line in block:
            chunk.append(line)
            size += len(line)
            if len(chunk) >= most_lines or size >= CHUNK_CHARACTERS:
                yield chunk, False
                chunk, size = [], 0
        if chunk and not block:
            yield chunk, True
            chunk, size = [], 0
    if chunk:
        yield chunk, False


def identity(path: Path | None, stream: IO[Any] | None) -> tuple[int, int] | None:
    """Of the ordinary file at `path` or, without a path, behind a redirected stream."""
    with suppress(OSError):
        found = path.stat() if path else os.fstat(stream.fileno()) if stream else None
        if found and stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """None stands for standard output, or for standard input."""
    require(output or sys.stdout, "Standard output is closed, so the results would be lost.")
    name, written = f"--output {output}" if output else "Standard output", identity(output, sys.stdout)
    require(
        written is None or written not in [identity(path, sys.stdin) for path in inputs],
        f"{name} is also an input. Choose another file.",
    )
    if output:
        require(not is_stored(output), f"{name} is part of a stored run or model. Choose another name.")
        require(
            output.suffix.lower() not in (".bz2", ".xz", ".zip", ".zst"),
            f"{name} would not be compressed as its name says. Only .gz is.",
        )


@contextmanager
def output_file(path: Path | None) -> Iterator[IO[bytes]]:
    """Gzipped for a name in .gz. A file appears only once it is whole."""
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path is None else stack.enter_context(atomic_file(path))
        if path and path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile(path.name, "wb", fileobj=file, mtime=0))
        yield file
        file.flush()


@contextmanager
def line_writer(path: Path | None) -> Iterator[Callable[[Iterable[object]], None]]:
    """Writes UTF-8 with LF, whatever the locale."""
    with output_file(path) as file:

        def write(lines: Iterable[object]) -> None:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.flush()

        yield write
