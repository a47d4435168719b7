"""Tells a pipe that is pouring from one whose writer waits for an answer."""

import os
import select
import stat
import sys
import time
from dataclasses import dataclass
from typing import IO

PATIENCE_SECONDS = 0.02


def is_pipe(stream: IO[bytes]) -> bool:
    """Or a terminal, or anything else that can keep its reader waiting."""
    try:
        return not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:  # it lives in memory
        return False


@dataclass
class Pauses:
    stream: IO[bytes]
    waited: float = 0.0  # since the last pause; a slow trickle adds up to one too

    def has_paused(self) -> bool:
        if not is_pipe(self.stream):
            return False
        if sys.platform == "win32":  # it cannot ask a pipe whether there is more
            return True
        started = time.monotonic()
        ready = select.select([self.stream], [], [], PATIENCE_SECONDS - self.waited)[0]
        self.waited += time.monotonic() - started
        paused = not ready or self.waited >= PATIENCE_SECONDS
        self.waited *= not paused
        return paused
