"""The transformer block (Vaswani et al., 2017)."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from cipherseq.nn.attention import GroupedQueryAttention
from cipherseq.nn.cache import KeysValues, LayerCache
from cipherseq.nn.feedforward import GELU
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

    def new_attention(self, width: int, heads: int) -> GroupedQueryAttention:
        attention = self.attention(width, heads, dropout=self.attention_dropout)
        if self.qk_norm:
            attention.add_qk_norm()
        return attention


class Block(nn.Module):
    """Self-attention, optional cross-attention and a feed-forward. Each has a norm and a residual connection."""

    def __init__(self, width: int, heads: int, feedforward: int, parts: Parts, cross: bool) -> None:
        super().__init__()
        self.self_norm, self.self_residual = parts.norm(width), parts.residual(width)
        self.self_attention = parts.new_attention(width, heads)
        if cross:
            self.cross_norm, self.cross_residual = parts.norm(width), parts.residual(width)
            self.cross_attention = parts.new_attention(width, heads)
        self.feedforward_norm, self.feedforward_residual = parts.norm(width), parts.residual(width)
        self.feedforward = parts.ffn(width, feedforward, parts.dropout)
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

        def attend_to_self(x: Tensor) -> Tensor:
            keys_values = self.self_attention.keys_values(x, rotate)
            if cache is not None:
                keys_values = cache.extend(*keys_values)
            return self.dropout(self.self_attention(x, *keys_values, rotate, pattern))

        def attend_to_source(x: Tensor) -> Tensor:
            return self.dropout(self.cross_attention(x, *source, rotate, source_pattern))

        x = self.self_residual(x, self.self_norm, attend_to_self)
        if cross is not None:
            source, source_pattern = cross
            x = self.cross_residual(x, self.cross_norm, attend_to_source)
        return self.feedforward_residual(x, self.feedforward_norm, lambda x: self.dropout(self.feedforward(x)))
