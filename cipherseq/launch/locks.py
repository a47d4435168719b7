"""One writer for each folder. The system releases a lock when its holder dies, so a kill leaves none stuck."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cipherseq.errors import CipherseqError
from cipherseq.store import records


@contextmanager
def sole_writer(folder: Path, wait: bool = False) -> Iterator[None]:
    """A folder that is made here goes again if nothing is written into it."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / records.LOCK).acquire(blocking=wait)
    except Timeout:
        raise CipherseqError(
            f"Another process is running in {folder}. Wait for it to end, or choose another folder."
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                if is_new and [path.name for path in folder.iterdir()] == [records.LOCK]:
                    (folder / records.LOCK).unlink()
                    folder.rmdir()


@contextmanager
def sole_writers(folders: Iterable[Path]) -> Iterator[None]:
    with ExitStack() as locks:
        for folder in dict.fromkeys(folders):
            locks.enter_context(sole_writer(folder))
        yield
