"""Torch and Lightning take seconds to import, and a third of that goes to searching their objects for garbage."""

import atexit
import gc


def collect_seldom() -> None:
    """This holds for the whole process, so it is only for one of our own."""
    gc.set_threshold(5_000, 10, 100)
    atexit.register(gc.freeze)  # or Python searches them all once more as it exits
