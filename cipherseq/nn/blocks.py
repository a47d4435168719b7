"""The transformer block (Vaswani et al., 2017)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor, nn

from cipherseq.nn import mixers
from cipherseq.nn.attention import GroupedQueryAttention
from cipherseq.nn.cache import KeysValues, LayerCache
from cipherseq.nn.convolution import ShortConvolution
from cipherseq.nn.feedforward import GELU
from cipherseq.nn.mixers import Mixer, Place
from cipherseq.nn.pattern import Pattern
from cipherseq.nn.positional import Positional, Rotation
from cipherseq.nn.residual import PreNorm, Residual


@dataclass(frozen=True)
class Parts:
    """The components that an ablation swaps, as factories, and the settings that all blocks share."""

    positional: Callable[..., Positional]  # (width, head_width)
    attention: Callable[..., GroupedQueryAttention]  # (width, heads, dropout=)
    norm: Callable[..., nn.Module]  # (width)
    dropout: float = 0.0
    attention_dropout: float = 0.0
    window: int | None = None
    ffn: Callable[..., nn.Module] = GELU  # (width, hidden, dropout)
    residual: Callable[..., Residual] = PreNorm  # (width)
    qk_norm: bool = False
    convolution: int | None = None  # the size of its filters
    mixer: Callable[..., Mixer | None] = mixers.attention  # (width, heads)

    def at(self, place: Place, role: str) -> Self:
        told = replace(place, role=role).told_to
        factories = ("attention", "norm", "ffn", "residual", "mixer")
        return replace(self, **{name: told(getattr(self, name)) for name in factories})  # type: ignore[arg-type]

    def new_attention(self, width: int, heads: int) -> GroupedQueryAttention:
        attention = self.attention(width, heads, dropout=self.attention_dropout)
        if self.qk_norm:
            attention.add_qk_norm()
        return attention

    def new_convolution(self, width: int) -> Mixer | None:
        return ShortConvolution(width, self.convolution) if self.convolution else None


class Block(nn.Module):
    """Self-attention, optional cross-attention and a feed-forward. Each has a norm and a residual connection.

    A mixer may take the place of causal self-attention, and a short convolution may stand before every sublayer.
    """

    def __init__(self, width: int, heads: int, feedforward: int, parts: Parts, place: Place, cross: bool) -> None:
        super().__init__()
        own = parts.at(place, "self")
        self.self_norm, self.self_residual = own.norm(width), own.residual(width)
        self.self_convolution = own.new_convolution(width)
        self.mixer = own.mixer(width, heads) if place.causal else None
        if self.mixer is None:
            self.self_attention = own.new_attention(width, heads)
        if cross:
            own = parts.at(place, "cross")
            self.cross_norm, self.cross_residual = own.norm(width), own.residual(width)
            self.cross_convolution = own.new_convolution(width)
            self.cross_attention = own.new_attention(width, heads)
        own = parts.at(place, "feedforward")
        self.feedforward_norm, self.feedforward_residual = own.norm(width), own.residual(width)
        self.feedforward_convolution = own.new_convolution(width)
        self.feedforward = own.ffn(width, feedforward, parts.dropout)
        self.dropout = nn.Dropout(parts.dropout)

    def forward(
        self,
        x: Tensor,
        rotate: Rotation,
        pattern: Pattern,
        cross: tuple[KeysValues, Pattern] | None = None,
        cache: LayerCache | None = None,
    ) -> Tensor:
        """x [B, L, D] -> [B, L, D]. `cross` holds the source's keys and values, and their pattern."""

        def through(layer: Mixer | None, x: Tensor) -> Tensor:
            if layer is None:
                return x
            return layer(x, None)[0] if cache is None else cache.advance(layer, x)

        def attend_to_self(x: Tensor) -> Tensor:
            x = through(self.self_convolution, x)
            if self.mixer is not None:
                return self.dropout(through(self.mixer, x))
            keys_values = self.self_attention.keys_values(x, rotate)
            if cache is not None:
                keys_values = cache.extend(*keys_values)
            return self.dropout(self.self_attention(x, *keys_values, rotate, pattern))

        def attend_to_source(x: Tensor) -> Tensor:
            x = through(self.cross_convolution, x)
            return self.dropout(self.cross_attention(x, *source, rotate, source_pattern))

        def feed_forward(x: Tensor) -> Tensor:
            return self.dropout(self.feedforward(through(self.feedforward_convolution, x)))

        x = self.self_residual(x, self.self_norm, attend_to_self)
        if cross is not None:
            source, source_pattern = cross
            x = self.cross_residual(x, self.cross_norm, attend_to_source)
        return self.feedforward_residual(x, self.feedforward_norm, feed_forward)
