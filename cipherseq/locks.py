"""One writer for each folder. The system releases a lock when its holder dies, so a kill leaves none stuck."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cipherseq.errors import CipherseqError, require

LOCK = ".lock"


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """On a file system without locks, the file itself is the lock, and a kill can leave it behind."""
    lock, remedy = FileLock(path), f"If there is none on any machine, delete {path}."
    try:
        lock.acquire(blocking=False)
    except Timeout:
        busy = f"Another process is running in {path.parent}."
        require(wait, f"{busy} Wait for it to end, or choose another folder. {remedy}")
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
def sole_writer(folder: Path, wait: bool = False) -> Iterator[None]:
    """A folder that is made here goes again if nothing is written into it."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / LOCK, wait):
        try:
            yield
        finally:
            with suppress(OSError):
                if is_new and [path.name for path in folder.iterdir()] == [LOCK]:
                    (folder / LOCK).unlink()
                    folder.rmdir()


@contextmanager
def sole_writers(folders: Iterable[Path]) -> Iterator[None]:
    with ExitStack() as locks:
        for folder in dict.fromkeys(folders):
            locks.enter_context(sole_writer(folder))
        yield
