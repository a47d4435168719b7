"""Why a run ended without a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cipherseq.errors import STOP_SIGNALS, CipherseqError
from cipherseq.storage import write_file
from cipherseq.store import records

# The status of a worker that has saved and stopped, or that had not yet got as far as to handle the signal.
STOPPED = {status: 128 + number for number in STOP_SIGNALS for status in (128 + number, -number)}


@contextmanager
def divergence_recorded(folder: Path) -> Iterator[None]:
    """A report counts a run that diverged against its config, however that run was started."""
    (folder / records.FAILURE).unlink(missing_ok=True)
    try:
        yield
    except CipherseqError as error:
        if str(error).startswith(records.DIVERGED):
            write_file(folder / records.FAILURE, f"{error}\n")
        raise


def cause_of_failure(folder: Path, status: int) -> str:
    """Of the worker that trained in `folder`."""
    if failure := records.failure_of(folder):
        return failure
    if status < 0 or status in STOPPED:
        return f"It was killed by signal {abs(status) % 128}, perhaps for want of memory."
    log = next((folder / name for name in (records.LOG, records.LAUNCHER_LOG) if (folder / name).exists()), None)
    lines = log.read_text(errors="replace").strip().splitlines() if log else []
    return f"{lines[-1].removeprefix('Error: ')} (see {log})" if lines else f"It ended with status {status}."
