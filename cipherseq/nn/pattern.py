"""The attention pattern: which keys each query may see, and what their positions add to the scores."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from cipherseq.markers import PAD

# The position of padding. It is larger than every real position.
ABSENT = 2**30

# (queries, keys, values, mask, causal) -> mixed values. Under a positional bias, it also gets `bias=`.
Attention = Callable[..., Tensor]
BiasHook = Callable[[Tensor, Tensor], Tensor | None]


def byte_positions(ids: Tensor) -> Tensor:
    """ids [B, L] -> [B, L], counted from 0."""
    return torch.arange(ids.shape[1], device=ids.device).expand_as(ids).masked_fill(ids == PAD, ABSENT)


def visible(queries: Tensor, keys: Tensor, window: int | None) -> Tensor:
    """Positions [..., Q] and [..., K] -> [..., Q or 1, K], True for a real key within `window` of the query."""
    queries, keys = queries.unsqueeze(-1), keys.unsqueeze(-2)
    real = keys != ABSENT
    return real if window is None else real & (keys >= queries - window) & (keys <= queries + window)


def bias_between(hook: BiasHook, queries: Tensor, keys: Tensor) -> Tensor | None:
    """Positions [B, Q] and [B, K] -> [B, H or 1, Q, K]. Padding is masked anyway, so the hook sees it at 0."""
    return hook(queries % ABSENT, keys % ABSENT)


@dataclass
class Pattern:
    """A mask over all pairs. Its methods let a sparse pattern skip the pairs that are hidden anyway."""

    mask: Tensor | None = None  # [B, 1, Q or 1, K], True where the query may attend
    causal: bool = False  # no query sees a later key either
    bias: Tensor | None = None  # [B, H or 1, Q, K]

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        biased = {} if self.bias is None else {"bias": self.bias}
        return attention(q, k, v, self.mask, self.causal, **biased)

    def dense(self) -> "Pattern":
        """For drawing, which needs every pair."""
        return self
