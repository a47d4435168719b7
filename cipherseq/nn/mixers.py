"""Layers that read the earlier tokens through a state of their own, and the place that a part has in its model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

from torch import Tensor, nn

from cipherseq.errors import require

State = Any  # a tensor or a tuple of tensors, each with one row for each line


@dataclass(frozen=True)
class Place:
    stack: str  # encoder or decoder; in the BLT also source, target or local_decoder
    causal: bool
    layers: int  # of that stack
    layer: int = 0  # counted from 0; the final norm comes after the last
    role: str = "self"  # self, cross, feedforward or final; also patch in the BLT, and guess in the tagger

    def told_to(self, factory: Callable[..., Any]) -> Callable[..., Any]:
        """A part learns its place by having an argument of that name."""
        return partial(factory, place=self) if "place" in signature(factory).parameters else factory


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
        f"model.{'decoder' if place.stack == 'decoder' else 'local'}_layers.",
    )
    return None if place.layer % 2 else place.told_to(other)(width, heads)
