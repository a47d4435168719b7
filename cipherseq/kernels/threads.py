"""Fits torch's threads to the cores that other programs leave free.

Threads spin while they wait for each other, so one that has to share its core slows all of them several times over.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from joblib import cpu_count

WATCHED_SECONDS = 0.4  # the system counts in hundredths of a second
SPARED = 0.25  # of a core, which other programs may take before we give it up


def busy_cores() -> tuple[float, float, int]:
    """The time now, the seconds for which other programs have worked on our cores, and how many cores those are."""
    times = psutil.cpu_times(percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    ours = [core for number, core in enumerate(times) if number in allowed] or times
    busy = sum(core.user + core.system + getattr(core, "nice", 0) for core in ours)
    return time.monotonic(), busy - time.process_time(), len(ours)


class Threads:
    def __init__(self) -> None:
        self.most = 0  # while it is 0, the threads are left alone
        self.is_held = False
        self.watched, self.free = busy_cores(), cpu_count()

    @contextmanager
    def held(self, fixed: int | None = None) -> Iterator[None]:
        """Within this, `fit` may lower the number that is set, unless one is `fixed`. The outermost call decides."""
        if self.is_held:
            yield
            return
        before = torch.get_num_threads()
        self.is_held, self.most = True, 0 if fixed or before == 1 else min(before, cpu_count())
        try:
            self.use(fixed or before)
            yield
        finally:
            self.is_held, self.most = False, 0
            self.use(before)

    def use(self, threads: int) -> None:
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    def fit(self) -> None:
        """To be called between two pieces of work."""
        if not self.most:
            return
        if time.monotonic() - self.watched[0] >= WATCHED_SECONDS:
            (then, earlier, _), self.watched = self.watched, busy_cores()
            now, busy, cores = self.watched
            self.free = max(1, int(cores - (busy - earlier) / (now - then) + SPARED))
        self.use(min(self.most, self.free))


THREADS = Threads()
