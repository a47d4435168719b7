"""One function over many blocks of a corpus, on all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from cipherseq.errors import CipherseqError

Block = TypeVar("Block")
Result = TypeVar("Result")
IDLE_SECONDS = 10  # after which a worker ends, so that none outlives a killed parent for long
MOST_WORKERS = 16  # one process reads and writes for them all, and cannot feed more
held: dict[str, Callable[[Any], Any]] = {}  # a worker is sent its function once, so that a tokenizer keeps its cache


def hold(work: Callable[[Any], Any]) -> None:
    held["work"] = work


def do_held(block: Any) -> Any:
    return held["work"](block)


def on_all_cores(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """The results in order. Only a few blocks are under way at a time, so memory does not grow with their number."""
    workers = min(cpu_count(), MOST_WORKERS)
    pool = ProcessPoolExecutor(workers, timeout=IDLE_SECONDS, initializer=hold, initargs=(work,))
    pending: deque[Future[Result]] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(do_held, block))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise CipherseqError("A process that prepares the corpus was killed, perhaps for want of memory.") from error
    finally:
        pool.shutdown(kill_workers=True)
