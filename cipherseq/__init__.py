"""A sequence-to-sequence laboratory: hand-written transformer, BLT and LSTM models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cipherseq.errors import CipherseqError

if TYPE_CHECKING:
    from os import PathLike

    from cipherseq.inference.predictor import Predictor

__version__ = "0.2.0"
__all__ = ["CipherseqError", "__version__", "load"]


def load(*runs: str | PathLike[str], device: str = "cpu", trust_code: bool = False) -> Predictor:
    """Open a run folder, a checkpoint or an exported folder. Several of them form an ensemble.

    `trust_code` allows a stored config to import components from outside cipherseq.
    """
    from cipherseq.assembly.loading import load_predictor  # torch is slow to import

    return load_predictor(runs, device=device, trust_code=trust_code)
