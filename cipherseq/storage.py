"""Writes that leave either the old file or the new one, and locks that give a folder one writer."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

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


LOCK = ".lock"


class Busy(CipherseqError):
    """Another process holds a lock."""


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """On a file system without locks, the file itself is the lock, and a kill can leave it behind."""
    lock, remedy = FileLock(path), f"If there is none on any machine, delete {path}."
    try:
        lock.acquire(blocking=False)
    except Timeout:
        busy = f"Another process is running in {path.parent}."
        if not wait:
            raise Busy(f"{busy} Wait for it to end, or choose another folder. {remedy}") from None
        print(f"{busy} Waiting for it. {remedy}", file=sys.stderr, flush=True)
        lock.acquire()
    except OSError as error:
        if error.errno != errno.ENOLCK:
            raise
        raise CipherseqError(
            f"Cannot lock {path}, because its file system gives no locks. Put the folder on one that does, such as a "
            "local disk (CIPHERSEQ_CACHE moves the cache), or have the lock service of NFS started."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def sole_writer(folder: Path, wait: bool = False, keep_lock: bool = True) -> Iterator[None]:
    """A folder that is made here goes again if nothing is written into it. One that is handed on keeps no lock."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CipherseqError(f"Cannot write into {folder}: {error.strerror}.") from error
    with locked(folder / LOCK, wait):
        try:
            yield
        finally:
            with suppress(OSError):
                is_unused = is_new and [path.name for path in folder.iterdir()] == [LOCK]
                if is_unused or not keep_lock:
                    (folder / LOCK).unlink()
                if is_unused:
                    folder.rmdir()


def is_being_written(folder: Path) -> bool:
    try:
        with locked(folder / LOCK, wait=False):
            return False
    except Busy:
        return True
