"""Layers that read the earlier tokens through a state of their own."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.parts import Place

State = Any  # a tensor or a tuple of tensors, each with one row for each line


class Mixer(nn.Module):
    """Reading a line at once must give the same as reading it token by token, with the state handed on."""

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        """x [B, L, D] and the state before it, which is None at a line's start -> ([B, L, D], the state after it)."""
        raise NotImplementedError


def attention(width: int, heads: int) -> None:
    """A layer that gets no mixer keeps its self-attention."""


def hybrid(width: int, heads: int, place: Place, other: Callable[..., Mixer]) -> Mixer | None:
    """The `other` mixer in the first layer, attention in the second, and so on."""
    require(
        place.layers > 1,
        f"model/mixer=hybrid alternates two kinds of layer, and the {place.stack} stack has only one layer. Raise "
        "model.decoder_layers, or model.local_layers for a local stack, or model.layers for H-Net's main one.",
    )
    return None if place.layer % 2 else place.told_to(other)(width, heads)
