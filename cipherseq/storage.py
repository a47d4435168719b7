"""Writes that leave either the old file or the new one, whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cipherseq.errors import CipherseqError


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    is_stream = path.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if is_stream or (path.exists() and not path.is_file() and not path.is_dir()):
        with path.open("ab") as device:  # a device or a pipe must not be replaced
            yield device
        return
    # Beside the target, because a rename is atomic only within one filesystem.
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise CipherseqError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier version of it is unchanged."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
