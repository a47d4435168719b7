"""The one reader behind every command: a file or standard input, as a stream of lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import cast

from cipherseq.data.pipes import Pauses
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import MAX_LINE_BYTES

CHUNK = 1 << 16
LONGEST = 12 * MAX_LINE_BYTES  # characters: a byte takes eight bits, and spaces may stand between them
# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def name_of(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def read_lines(path: Path | None, allow_nul: bool = False) -> Iterator[str]:
    """Lines without their endings, from UTF-8 or marked UTF-16, gzipped or not. None is standard input."""
    return chain.from_iterable(read_blocks(path, allow_nul))


def read_blocks(path: Path | None, allow_nul: bool = False) -> Iterator[list[str]]:
    """The lines that each read completes, and an empty block whenever a pipe pauses."""
    name, count = name_of(path), 0
    require(path or sys.stdin, "Standard input is closed. Give a file with --input.")
    try:
        with ExitStack() as stack:
            stream = cast(io.BufferedReader, sys.stdin.buffer if path is None else stack.enter_context(path.open("rb")))
            pauses = Pauses(stream)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = cast(io.BufferedReader, stack.enter_context(gzip.open(stream)))
            encoding = next((found for mark, found in MARKS.items() if stream.peek(4).startswith(mark)), "UTF-8")
            for lines in split_lines(decoded_chunks(stream, encoding), name):
                numbered, count = enumerate(lines, count + 1), count + len(lines)
                if lines:
                    yield [checked(line, f"{name}, line {n}", encoding, allow_nul) for n, line in numbered]
                if pauses.has_paused():
                    yield []
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CipherseqError(f"{name} is a truncated or damaged gzip file: {error}.") from error
    except UnicodeError as error:
        raise CipherseqError(f"{name} is truncated or is not valid {encoding}: {error}.") from error
    except OSError as error:
        raise CipherseqError(f"Cannot read {name}: {error.strerror}.") from error


def decoded_chunks(stream: io.BufferedReader, encoding: str) -> Iterator[str]:
    # Bad bytes pass through as surrogates, so that the error can name their line.
    codec, errors = ("utf-8-sig", "surrogateescape") if encoding == "UTF-8" else (encoding, "surrogatepass")
    decoder = codecs.getincrementaldecoder(codec)(errors)
    while chunk := stream.read1(CHUNK):
        yield decoder.decode(chunk)
    yield decoder.decode(b"", final=True)


def split_lines(chunks: Iterator[str], name: str) -> Iterator[list[str]]:
    """LF and CRLF end a line. A lone CR does only in a file without LF, and nothing else ever does."""
    pending, ending, count = "", "", 0
    for chunk in chunks:
        pending += chunk
        if "\n" in chunk:
            require(ending != "\r", f"{name}, line {count + 1}: lines end in CR up to here, and then in LF.")
            ending = "\n"
        elif not ending and len(pending) > LONGEST and "\r" in pending:
            ending = "\r"
        *lines, pending = pending.split(ending or "\n")
        count += len(lines)
        yield [line.rstrip("\r") for line in lines]  # Windows can double the CR
        require(
            len(pending) <= LONGEST,
            f"{name}, line {count + 1}: it is past the limit of {MAX_LINE_BYTES:,} bytes a line. Split the line.",
        )
    if pending:
        last = pending.removesuffix("\r")
        yield [last] if ending else last.split("\r")


def checked(line: str, where: str, encoding: str, allow_nul: bool = False) -> str:
    try:
        line.encode()
    except UnicodeEncodeError as error:
        raise CipherseqError(
            f"{where}: invalid {encoding} at character {error.start + 1}. Save the file as UTF-8."
        ) from None
    require(
        allow_nul or "\0" not in line,
        f"{where}: a NUL character. The file is binary, or UTF-16 without a byte-order mark. Save text as "
        "UTF-8, and cipher text as bits or hex.",
    )
    return line
