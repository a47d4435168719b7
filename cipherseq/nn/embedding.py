"""Token embeddings, embeddings of a byte's bits, and hashed embeddings of n-grams."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.markers import SPECIALS


class Embedding(nn.Module):
    """A lookup multiplied by sqrt(width).

    `scaled` draws from N(0, 1/width), which gives the product the size of a sinusoid. `unit` is torch's
    default N(0, 1), under which the product is sqrt(width) times larger and drowns an added sinusoid.
    """

    def __init__(self, vocabulary: int, width: int, init: str = "scaled") -> None:
        super().__init__()
        self.scale = math.sqrt(width)
        deviations = {"scaled": 1 / self.scale, "unit": 1.0}
        require(init in deviations, f"model.embedding_init must be scaled or unit, not {init!r}.")
        self.weight = nn.Parameter(torch.randn(vocabulary, width) * deviations[init])

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.weight) * self.scale


class BitEmbedding(nn.Module):
    """A byte is a sum of eight vectors, each added if its bit is 1 and subtracted if not. A marker has its own."""

    signs: Tensor  # [256, 8]

    def __init__(self, width: int) -> None:
        super().__init__()
        self.markers = nn.Parameter(torch.randn(SPECIALS, width))
        self.bits = nn.Parameter(torch.randn(8, width) / math.sqrt(8))
        self.register_buffer("signs", (torch.arange(256).unsqueeze(1) >> torch.arange(8) & 1) * 2.0 - 1, False)

    def forward(self, ids: Tensor) -> Tensor:
        """ids [...] -> [..., D]."""
        return F.embedding(ids, torch.cat([self.markers, self.signs @ self.bits]))


class HashedNgrams(nn.Module):
    """The mean embedding of the n-grams that end at each token, hashed into one table for each n."""

    MULTIPLIER, PRIME = 1_000_003, 2**31 - 1

    def __init__(self, sizes: Sequence[int], buckets: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.sizes, self.buckets = sorted(sizes), buckets
        self.dropout = nn.Dropout(dropout)  # of whole n-grams, or a rare one would give away what followed it
        # Zero, so that an n-gram that training never met adds nothing.
        self.weight = nn.Parameter(torch.zeros(len(sizes) * buckets, width))

    def forward(self, ids: Tensor) -> Tensor:
        """ids [B, L] -> [B, L, D]."""
        code, rows = torch.zeros_like(ids), []
        for n in range(1, self.sizes[-1] + 1):
            earlier = F.pad(ids, (n - 1, 0))[:, : ids.shape[1]]
            code = (code * self.MULTIPLIER + earlier) % self.PRIME
            if n in self.sizes:
                rows.append(self.sizes.index(n) * self.buckets + code % self.buckets)
        found = F.embedding(torch.stack(rows, dim=-1), self.weight)  # [B, L, sizes, D]
        return (found * self.dropout(torch.ones_like(found[..., :1]))).mean(-2)
