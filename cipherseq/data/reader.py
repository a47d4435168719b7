"""The one reader behind every command: a file or standard input, as a stream of lines."""

import codecs
import io
import os
import select
import stat
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import webencodings
from xopen import xopen

from cipherseq.errors import CipherseqError, require
from cipherseq.limits import MAX_LINE_BYTES

CHUNK = 1 << 16
LONGEST = 12 * MAX_LINE_BYTES  # characters: a byte takes eight bits, and spaces may stand between them
PAUSE_SECONDS = 0.02
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
PARQUET = (".parquet", ".parq", ".pq")
NOT_LINES = dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "a workbook. Save its sheet as CSV in UTF-8") | {
    **dict.fromkeys(PARQUET, "a Parquet table. Give it as a file of pairs, with data.pairs or --pairs"),
    ".zip": "an archive. Unpack it first",
}


def uncompressed_name(name: str) -> str:
    """In lower case, so that its suffix says what kind of file it is."""
    path = Path(name.lower())
    return path.stem if path.suffix in COMPRESSED else path.name


def is_parquet(path: Path) -> bool:
    return uncompressed_name(path.name).endswith(PARQUET)


def name_of(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def read_lines(path: Path | None, allow_nul: bool = False, longest: int | None = LONGEST) -> Iterator[str]:
    """Lines without their endings, from UTF-8 or marked UTF-16, compressed or not. None is standard input."""
    return chain.from_iterable(read_blocks(path, allow_nul, longest))


def line_of(path: Path | None, number: int) -> str:
    """Counted from 1."""
    found = list(islice(read_lines(path), number - 1, number))
    require(found, f"{name_of(path)} has no line {number}.")
    return found[0]


def read_blocks(path: Path | None, allow_nul: bool = False, longest: int | None = LONGEST) -> Iterator[list[str]]:
    """The lines that each read completes, and an empty block whenever a pipe pauses."""
    name, count = name_of(path), 0
    require(path or sys.stdin, "Standard input is closed. Give a file with --input.")
    if path and path.suffix.lower() in NOT_LINES:
        raise CipherseqError(f"{name} is {NOT_LINES[path.suffix.lower()]}.")
    try:
        with open_unnamed(path) if path else nullcontext(sys.stdin.buffer) as file:
            stream: Any = xopen(file, "rb", threads=0)
            _, encoding = webencodings.decode(stream.peek(3)[:3], "utf-8")  # by its byte-order mark
            # Bad bytes pass through as surrogates, so that the error can name their line.
            chunks = codecs.iterdecode(iter(partial(stream.read1, CHUNK), b""), encoding.name, "surrogateescape")
            for lines in split_lines(chunks, name, longest):
                numbered, count = enumerate(lines, count + 1), count + len(lines)
                if lines:
                    yield [checked(line, f"{name}, line {number}", "UTF-8", allow_nul) for number, line in numbered]
                if has_paused(file):
                    yield []
    except CipherseqError:
        raise
    except UnicodeError as error:
        raise CipherseqError(f"{name} is truncated or is not valid UTF-16: {error}.") from error
    except Exception as error:  # each kind of compression has errors of its own
        if cause := getattr(error, "strerror", None):
            raise CipherseqError(f"Cannot read {name}: {cause}.") from error
        raise CipherseqError(f"{name} is a truncated or damaged compressed file: {error}.") from error


def open_unnamed(path: Path) -> IO[bytes]:
    """So that its content says whether it is compressed. A browser can unpack a download and keep its name."""
    with path.open("rb") as named:
        return os.fdopen(os.dup(named.fileno()), "rb")


def has_paused(file: IO[bytes]) -> bool:
    """Its writer may then be waiting for our answer."""
    try:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):  # not `seekable`, which a pipe claims to be on Windows
            return False
    except io.UnsupportedOperation:  # it is in memory
        return False
    # Windows cannot ask a pipe whether there is more.
    return sys.platform == "win32" or not select.select([file], [], [], PAUSE_SECONDS)[0]


def split_lines(chunks: Iterator[str], name: str, longest: int | None) -> Iterator[list[str]]:
    """LF and CRLF end a line. A lone CR does only in a short file without LF, and nothing else ever does."""
    pending, count = io.StringIO(newline=""), 0
    for chunk in chain([next(chunks, "").removeprefix("\ufeff")], chunks):
        *lines, rest = chunk.split("\n")
        if lines:
            lines[0], pending = pending.getvalue() + lines[0], io.StringIO(newline="")
        pending.write(rest)
        count += len(lines)
        yield [line.rstrip("\r") for line in lines]  # Windows can double the CR
        require(
            not longest or pending.tell() <= longest,
            f"{name}, line {count + 1}: it is past the limit of {MAX_LINE_BYTES:,} bytes a line. Split the line, or "
            "if lines end in CR alone, save the file with LF.",
        )
    if pending.tell():
        last = pending.getvalue().removesuffix("\r")
        yield [last] if count else last.split("\r")


def checked(line: str, where: str, encoding: str, allow_nul: bool = False) -> str:
    try:
        line.encode()
    except UnicodeEncodeError as error:
        raise CipherseqError(
            f"{where}: invalid {encoding} at character {error.start + 1}. Save the file as UTF-8."
        ) from None
    require(
        allow_nul or "\0" not in line,
        f"{where}: a NUL character. The file is binary, UTF-32, or UTF-16 without a byte-order mark. Save text as "
        "UTF-8, and cipher text as bits or hex.",
    )
    return line
