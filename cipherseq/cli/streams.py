"""Reading in bounded chunks, and writing to a file or to standard output."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from cipherseq.storage import atomic_file

CHUNK_LINES = 4_096
CHUNK_CHARACTERS = 4_000_000


def chunks(lines: Iterable[str], most_lines: int = CHUNK_LINES) -> Iterator[list[str]]:
    """Large enough to sort by length, and small enough that memory does not grow with the file."""
    chunk, size = [], 0
    for line in lines:
        chunk.append(line)
        size += len(line)
        if len(chunk) >= most_lines or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


@contextmanager
def line_writer(path: Path | None) -> Iterator[Callable[[Iterable[object]], None]]:
    """Writes UTF-8 with LF, whatever the locale. A file appears only once it is whole."""
    with nullcontext(sys.stdout.buffer) if path is None else atomic_file(path) as file:

        def write(lines: Iterable[object]) -> None:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.flush()

        yield write
