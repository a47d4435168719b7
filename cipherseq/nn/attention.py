"""Attention(Q, K, V) = softmax(Q K^T / sqrt(d)) V, and the multi-head layers around it."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.dropout import dropout
from cipherseq.nn.fusable import Fusable
from cipherseq.nn.linear import Linear
from cipherseq.nn.positional import Rotation
from cipherseq.nn.streaming import streamed_matmul
from cipherseq.nn.view import View

Matmul = Callable[[Tensor, Tensor], Tensor]


def attention_weights(
    q: Tensor, k: Tensor, mask: Tensor | None = None, causal: bool = False, matmul: Matmul = torch.matmul
) -> Tensor:
    """q [B, H, Q, d], k [B, Hkv, K, d], mask True where a query may attend -> weights [B, H, Q, K]."""
    batch, heads, queries, width = q.shape
    # The query heads that share a key head are stacked, so that keys are never repeated.
    grouped = (q / math.sqrt(width)).reshape(batch, k.shape[1], -1, width)
    scores = matmul(grouped, k.transpose(-2, -1)).view(batch, heads, queries, -1)
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    if mask is None:
        return scores.softmax(-1)
    # A query with no key in sight gets zero weights, where a softmax over nothing would give NaN.
    sighted = mask.any(-1, keepdim=True)
    weights = scores.add_(torch.where(mask | ~sighted, 0.0, -math.inf)).softmax(-1)
    return weights if sighted.all() else weights * sighted


def written_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    rate: float = 0.0,
    matmul: Matmul = torch.matmul,
) -> Tensor:
    """The formula in elementary operations. v [B, Hkv, K, d] -> [B, H, Q, d]."""
    weights = dropout(attention_weights(q, k, mask, causal, matmul), rate)
    return matmul(weights.view(*v.shape[:2], -1, v.shape[2]), v).view(q.shape)


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False, rate: float = 0.0
) -> Tensor:
    """The same result from torch's kernel, which never stores the weights."""
    group = q.shape[1] // k.shape[1]
    if group > 1:  # torch's own grouping falls back to a slow kernel on a GPU when there is a mask
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    return F.scaled_dot_product_attention(q, k, v, mask, dropout_p=rate, is_causal=causal)


class ScaledDotProduct(Fusable):
    """Runs whichever form is fastest. It is a module so that a hook can watch it."""

    FEW_QUERIES = 16

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, q: Tensor, k: Tensor, v: Tensor, view: View) -> Tensor:
        rate = self.rate if self.training else 0.0
        # Torch's CPU kernel has no dropout, and is slow on a few queries or on keys laid out for streaming.
        reads_cache = not torch.is_grad_enabled() and (q.shape[2] <= self.FEW_QUERIES or k.stride(-1) != 1)
        if not self.fused or (q.is_cpu and rate > 0):
            form = partial(written_attention, rate=rate)
        elif q.is_cpu and reads_cache:
            form = partial(written_attention, matmul=streamed_matmul)
        else:
            form = partial(fused_attention, rate=rate)
        return view.attend(form, q, k, v)


class GroupedQueryAttention(nn.Module):
    """`heads` query heads share `kv_heads` key and value heads, which shrinks the cache."""

    def __init__(self, width: int, heads: int, kv_heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        require(
            kv_heads >= 1 and heads % kv_heads == 0,
            f"{heads} heads cannot share {kv_heads} key/value heads evenly. "
            f"Set model.attention.kv_heads to a divisor of {heads}.",
        )
        self.head_width = width // heads
        self.query = Linear(width, width)
        self.key = Linear(width, kv_heads * self.head_width)
        self.value = Linear(width, kv_heads * self.head_width)
        self.output = Linear(width, width)
        self.product = ScaledDotProduct(dropout)

    def split_heads(self, x: Tensor) -> Tensor:
        """[B, L, H * d] -> [B, H, L, d]."""
        return x.view(*x.shape[:2], -1, self.head_width).transpose(1, 2)

    def keys_values(self, x: Tensor, rotate: Rotation) -> tuple[Tensor, Tensor]:
        """x [B, K, D] -> two of [B, Hkv, K, d]. Apart from `forward`, so that they can be cached."""
        return rotate(self.split_heads(self.key(x))), self.split_heads(self.value(x))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, rotate: Rotation, view: View) -> Tensor:
        """x [B, Q, D] -> [B, Q, D]."""
        mixed = self.product(rotate(self.split_heads(self.query(x))), keys, values, view)
        return self.output(mixed.transpose(1, 2).flatten(2))


class MultiHeadAttention(GroupedQueryAttention):
    """Every query head has its own keys and values."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__(width, heads, heads, dropout)
