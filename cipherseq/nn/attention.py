"""Attention(Q, K, V) = softmax(Q K^T / sqrt(d)) V, and the multi-head layers around it.

The formula is that of Vaswani et al. (2017), section 3.2. Grouped queries are from Ainslie et al. (2023).
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.norm import RMSNorm
from cipherseq.nn.pattern import Pattern
from cipherseq.nn.positional import Rotation


def repeat_heads(x: Tensor, heads: int) -> Tensor:
    """[B, Hkv, K, d] -> [B, H, K, d]: each key or value head serves H / Hkv query heads."""
    return x.repeat_interleave(heads // x.shape[1], dim=1)


def attention_weights(
    q: Tensor, k: Tensor, mask: Tensor | None = None, causal: bool = False, bias: Tensor | None = None
) -> Tensor:
    """q [B, H, Q, d], k [B, Hkv, K, d], mask True where a query may attend -> weights [B, H, Q, K]."""
    scores = q @ repeat_heads(k, q.shape[1]).mT / math.sqrt(q.shape[-1])
    if bias is not None:
        scores = scores + bias
    allowed = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device)
    if causal:
        allowed = allowed.tril()
    if mask is not None:
        allowed = allowed & mask
    # The lowest number stands in for -inf, so that a query which sees nothing gets zeros and not NaN.
    return scores.masked_fill(~allowed, torch.finfo(scores.dtype).min).softmax(-1) * allowed


def written_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    rate: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """v [B, Hkv, K, d] -> [B, H, Q, d]. Dropout zeroes a share `rate` of the weights."""
    return F.dropout(attention_weights(q, k, mask, causal, bias).to(v.dtype), rate) @ repeat_heads(v, q.shape[1])


class ScaledDotProduct(nn.Module):
    """The formula as a module, so that dropout follows train() and eval(), and a hook can watch it."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, q: Tensor, k: Tensor, v: Tensor, pattern: Pattern) -> Tensor:
        return pattern.attend(partial(written_attention, rate=self.rate if self.training else 0.0), q, k, v)


class GroupedQueryAttention(nn.Module):
    """`heads` query heads share `kv_heads` key and value heads, which shrinks the cache."""

    def __init__(self, width: int, heads: int, kv_heads: int | None = None, dropout: float = 0.0) -> None:
        super().__init__()
        kv_heads = heads if kv_heads is None else kv_heads
        require(
            kv_heads >= 1 and heads % kv_heads == 0,
            f"{heads} heads cannot share {kv_heads} key/value heads evenly. "
            f"Set model.attention.kv_heads to a divisor of {heads}.",
        )
        self.head_width = width // heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, kv_heads * self.head_width)
        self.value = nn.Linear(width, kv_heads * self.head_width)
        self.output = nn.Linear(width, width)
        self.product = ScaledDotProduct(dropout)
        self.query_norm: nn.Module | None = None
        self.key_norm: nn.Module | None = None

    def add_qk_norm(self) -> None:
        """Normalise each head's queries and keys, so scores cannot grow with the weights (Dehghani et al., 2023)."""
        self.query_norm, self.key_norm = RMSNorm(self.head_width), RMSNorm(self.head_width)

    def split_heads(self, x: Tensor, norm: nn.Module | None = None) -> Tensor:
        """[B, L, H * d] -> [B, H, L, d]."""
        heads = x.unflatten(2, (-1, self.head_width))
        return (norm(heads).to(x.dtype) if norm else heads).transpose(1, 2)

    def keys_values(self, x: Tensor, rotate: Rotation) -> tuple[Tensor, Tensor]:
        """x [B, K, D] -> two of [B, Hkv, K, d]. Apart from `forward`, so that they can be cached."""
        return rotate(self.split_heads(self.key(x), self.key_norm)), self.split_heads(self.value(x))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, rotate: Rotation, view: Pattern) -> Tensor:
        """x [B, Q, D] -> [B, Q, D]. `view` says which of the keys each query sees."""
        mixed = self.product(rotate(self.split_heads(self.query(x), self.query_norm)), keys, values, view)
        return self.output(mixed.transpose(1, 2).flatten(2))


class MultiHeadAttention(GroupedQueryAttention):
    """Every query head has its own keys and values."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__(width, heads, heads, dropout)
