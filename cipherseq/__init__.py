"""A sequence-to-sequence laboratory: hand-written transformer, BLT, H-Net and LSTM models."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import cipherseq.edits  # noqa: F401 (it notes the sources as they are now)
from cipherseq.check import check
from cipherseq.errors import CipherseqError, CipherseqWarning

if TYPE_CHECKING:
    from os import PathLike

    from cipherseq.inference.predictor import Predictor

__version__ = "0.4.0"
__all__ = ["CipherseqError", "CipherseqWarning", "__version__", "check", "load"]


def __getattr__(name: str) -> ModuleType:
    """So that `cipherseq.train.run` works after `import cipherseq`, which stays quick."""
    if name not in ("cipher", "draw", "evaluate", "explain", "export", "report", "study", "train"):
        raise AttributeError(f"module 'cipherseq' has no attribute {name!r}")
    return import_module(f"cipherseq.{name}")


def load(
    *runs: str | PathLike[str], device: str = "cpu", trust_code: bool = False, longest_key: int | None = None
) -> Predictor:
    """Open a run folder, a checkpoint or an exported folder. Several of them form an ensemble.

    `trust_code` allows a stored config to import components from outside cipherseq. `longest_key` is for a
    model of unknown keys, in place of the longest that it was trained on.
    """
    from cipherseq.runs.loading import join, read_stored  # torch is slow to import

    return join([read_stored(run).with_longest_key(longest_key) for run in runs], device, trust_code)
