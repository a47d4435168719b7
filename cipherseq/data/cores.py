"""One function over many blocks of a corpus, on all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

Block = TypeVar("Block")
Result = TypeVar("Result")
IDLE_SECONDS = 10  # after which a worker ends, so that none outlives a killed parent for long
MOST_WORKERS = 16  # one process reads and writes for them all, and cannot feed more


def on_all_cores(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """The results in order. Only a few blocks are under way at a time, so memory does not grow with their number."""
    workers = min(cpu_count(), MOST_WORKERS)
    pool = ProcessPoolExecutor(workers, timeout=IDLE_SECONDS)
    pending: deque[Future[Result]] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)
