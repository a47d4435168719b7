"""A way for any part to add a named term to the training loss, such as the balance loss of a mixture of experts."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from cipherseq.errors import require

Term = tuple[str, Tensor, float]  # its name, its value and its weight
OPEN: list[list[Term]] = []  # the terms of the training step, while one is under way


def add_loss(name: str, value: Tensor, weight: float = 1.0) -> None:
    """`value` is one number, on the scale of the loss of one token. Outside a training step, this does nothing."""
    if OPEN:
        require(isinstance(value, Tensor) and value.ndim == 0, f"The loss term {name} must be a tensor of one number.")
        require(
            value.requires_grad or not (weight and torch.is_grad_enabled()),
            f"The loss term {name} has no gradient, so it would change nothing. To log it only, give it weight=0.",
        )
        OPEN[-1].append((name, value, weight))


@contextmanager
def collected_losses() -> Iterator[list[Term]]:
    OPEN.append([])
    try:
        yield OPEN[-1]
    finally:
        OPEN.pop()
