"""Which process of a distributed run speaks and writes."""

import os

from rich import get_console


def is_first_rank() -> bool:
    """True in the one process that writes the run folder, under SLURM, torchrun or our own launch."""
    return all(os.environ.get(name, "0") == "0" for name in ("RANK", "SLURM_PROCID", "NODE_RANK", "LOCAL_RANK"))


def say(*lines: str) -> None:
    if is_first_rank():
        for line in lines:
            get_console().print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
