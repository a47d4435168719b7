"""The transformer block (Vaswani et al., 2017), with each norm before its sublayer (Xiong et al., 2020)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.nn.attention import GroupedQueryAttention
from cipherseq.nn.cache import KeysValues, LayerCache
from cipherseq.nn.pattern import Pattern
from cipherseq.nn.positional import Positional, Rotation


@dataclass(frozen=True)
class Parts:
    """The components that an ablation swaps, as factories, and the settings that all blocks share."""

    positional: Callable[..., Positional]  # (width, head_width)
    attention: Callable[..., GroupedQueryAttention]  # (width, heads, dropout=)
    norm: Callable[..., nn.Module]  # (width)
    dropout: float = 0.0
    attention_dropout: float = 0.0
    window: int | None = None


class FeedForward(nn.Module):
    """GELU(x W1 + b1) W2 + b2, at each position by itself."""

    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.expand = nn.Linear(width, hidden)
        self.dropout = nn.Dropout(dropout)
        self.contract = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(F.gelu(self.expand(x))))


class Block(nn.Module):
    """Self-attention, optional cross-attention and a feed-forward, each as x + f(norm(x))."""

    def __init__(self, width: int, heads: int, feedforward: int, parts: Parts, cross: bool) -> None:
        super().__init__()
        self.self_norm = parts.norm(width)
        self.self_attention = parts.attention(width, heads, dropout=parts.attention_dropout)
        if cross:
            self.cross_norm = parts.norm(width)
            self.cross_attention = parts.attention(width, heads, dropout=parts.attention_dropout)
        self.feedforward_norm = parts.norm(width)
        self.feedforward = FeedForward(width, feedforward, parts.dropout)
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
        normed = self.self_norm(x)
        keys_values = self.self_attention.keys_values(normed, rotate)
        if cache is not None:
            keys_values = cache.extend(*keys_values)
        x = x + self.dropout(self.self_attention(normed, *keys_values, rotate, pattern))
        if cross is not None:
            source, source_pattern = cross
            x = x + self.dropout(self.cross_attention(self.cross_norm(x), *source, rotate, source_pattern))
        return x + self.dropout(self.feedforward(self.feedforward_norm(x)))
