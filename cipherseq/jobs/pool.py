"""Worker processes that end with their parent, even if it is killed. Every process of ours is started here."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, TypeVar

from joblib import cpu_count

from cipherseq.errors import CipherseqError

Block = TypeVar("Block")
Result = TypeVar("Result")
MOST_WORKERS = 16  # one process reads and writes a corpus for them all, and cannot feed more

held: list[Callable[..., Any]] = []  # a worker is sent its function once, so that a tokenizer keeps its cache


def begin(work: Callable[..., Any], environment: dict[str, str], parent: Connection, saving_seconds: float) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent.recv()  # nothing is ever sent, so this returns when the parent closes its end or dies
        signal.raise_signal(signal.SIGTERM)  # from within, since on Windows one from outside would kill at once
        time.sleep(saving_seconds)
        os._exit(128 + signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and stops its workers
    os.environ.clear()
    os.environ.update(environment)
    held.append(work)
    threading.Thread(target=end_with_parent, daemon=True).start()


def call_held(*arguments: Any) -> Any:
    return held[0](*arguments)


class Pool:
    """Calls `work` in other processes. One that is told to end gets SIGTERM, and then `saving_seconds`."""

    def __init__(
        self,
        work: Callable[..., Any],
        workers: int = 1,
        environment: Mapping[str, str] | None = None,
        saving_seconds: float = 0,
        start_method: str = "spawn",
    ) -> None:
        context = multiprocessing.get_context(start_method)
        theirs, self.pipe = context.Pipe(duplex=False)
        arguments = work, {**os.environ, **(environment or {})}, theirs, saving_seconds
        self.executor = ProcessPoolExecutor(workers, context, begin, arguments)

    def submit(self, *arguments: Any) -> Future[Any]:
        # A new process would import the main module, and so run again a script that trains at its top level.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            with ThreadPoolExecutor(1) as starter:  # so that Ctrl-C cannot leave a process half started
                return starter.submit(self.executor.submit, call_held, *arguments).result()
        finally:
            sys.modules["__main__"] = main

    def stop(self) -> None:
        self.pipe.close()

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Waits for the workers. After an error, it first tells them to end."""
        if error:
            self.stop()
        self.executor.shutdown()
        self.stop()


def on_all_cores(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """The results in order. Only a few blocks are under way at a time, so memory does not grow with their number."""
    workers = min(cpu_count(), MOST_WORKERS)
    pending: deque[Future[Result]] = deque()
    try:
        with Pool(work, workers) as pool:
            for block in blocks:
                pending.append(pool.submit(block))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    except BrokenExecutor as error:
        raise CipherseqError("A process that prepares the corpus was killed, perhaps for want of memory.") from error
