"""Ends a worker when whatever started it is gone. A parent that is killed cannot tell its children."""

import os
import signal
import threading
import time
from collections.abc import Callable

import psutil

POLL_SECONDS = 0.2
SAVING_SECONDS = 300


def has_ended(pid: int) -> Callable[[], bool]:
    """A test of that process, which is not fooled if another one gets its number."""
    try:
        process = psutil.Process(pid)
    except psutil.NoSuchProcess:
        return lambda: True

    def ended() -> bool:
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return ended


def end_when(condition: Callable[[], bool], save: bool) -> None:
    """To `save`, the process signals itself. On Windows, a signal from outside would kill it at once."""

    def watch() -> None:
        while not condition():
            time.sleep(POLL_SECONDS)
        if save:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(SAVING_SECONDS)
        os._exit(128 + signal.SIGTERM)

    if condition():
        os._exit(128 + signal.SIGTERM)
    threading.Thread(target=watch, daemon=True).start()
