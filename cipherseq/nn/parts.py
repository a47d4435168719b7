"""What every block of a model is made of, and what a part is told about its place.

A field of `Parts` is the key of the same name in `conf/model/parts.yaml`. Its type checks the user's value, and its
default is what runs from before that key existed are taken to have had. This file imports no torch, so configs can too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any, Self

from cipherseq.values import Count, CountOrNull, Rate, Switch

if TYPE_CHECKING:
    from torch import Tensor

Factory = Callable[..., Any]  # a class from the config, with its own settings filled in


@dataclass(eq=False)
class Shared:
    """What the layers of a stack have in common during one pass. In a step of decoding, that has only new tokens."""

    ids: "Tensor | None" = None  # [B, L], unless the stack reads patches or an encoded source
    real: "Tensor | None" = None  # [B, L], False on padding
    values: dict[str, Any] = field(default_factory=dict)  # whatever an earlier layer has left for the later ones


@dataclass(frozen=True)
class Place:
    stack: str  # encoder or decoder; in the BLT also source, target or local_decoder, and in H-Net main
    causal: bool
    layers: int  # of that stack
    layer: int = 0  # counted from 0; the final norm comes after the last
    role: str = "self"  # self, cross, feedforward or final; also patch in the BLT, and guess in the tagger
    shared: Shared = field(default_factory=Shared, compare=False)

    def told_to(self, factory: Factory) -> Factory:
        """A part learns its place by having an argument of that name."""
        return partial(factory, place=self) if "place" in signature(factory).parameters else factory


@dataclass(frozen=True)
class Parts:
    width: Count
    heads: Count
    feedforward: Count  # its hidden width
    stack: Factory  # (parts, place, cross)
    positional: Factory  # (width, head_width)
    attention: Factory  # (width, heads, dropout=)
    norm: Factory  # (width)
    ffn: Factory  # (width, hidden, dropout)
    residual: Factory  # (width)
    mixer: Factory | None = None  # (width, heads), in the place of causal self-attention
    convolution: CountOrNull = None  # the size of its filters
    qk_norm: Switch = False
    dropout: Rate = 0.0
    attention_dropout: Rate = 0.0
    window: CountOrNull = None
    embedding_init: str = "scaled"

    def at(self, place: Place, role: str) -> Self:
        told = replace(place, role=role).told_to
        names = (name for name in ("attention", "norm", "ffn", "residual", "mixer") if getattr(self, name))
        factories: dict[str, Any] = {name: told(getattr(self, name)) for name in names}
        return replace(self, **factories)

    def new_attention(self) -> Any:
        attention = self.attention(self.width, self.heads, dropout=self.attention_dropout)
        if self.qk_norm:
            attention.add_qk_norm()
        return attention
