"""Torch and Lightning take seconds to import, and half of that goes to searching their objects for garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Whatever exists at the end is never searched again, so this is only for the start of a process of our own."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
