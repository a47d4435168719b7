"""Positional schemes that add a bias to the attention scores, by the distance from the query to the key."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.positional import Positional


def distances(query_positions: Tensor, key_positions: Tensor) -> Tensor:
    """[B, Q] and [B, K] -> [B, Q, K], positive where the key comes after the query."""
    return key_positions.unsqueeze(1) - query_positions.unsqueeze(2)


class ALiBi(Positional):
    """-slope * |distance|, where head h of H has the slope 2^(-8h / H) (Press et al., 2022). Nothing is learned."""

    def bias(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        slopes = 2 ** (-8 * torch.arange(1, self.heads + 1, device=key_positions.device) / self.heads)
        return -slopes.view(-1, 1, 1) * distances(query_positions, key_positions).abs().unsqueeze(1)


def bucket_of(distance: Tensor, buckets: int, longest: int, causal: bool) -> Tensor:
    """Half the buckets hold one distance each, and the others grow logarithmically up to `longest`.

    Where a query also sees later keys, each direction gets half of them.
    """
    buckets = buckets if causal else buckets // 2
    direction = 0 if causal else buckets * (distance > 0)
    length, exact = distance.abs(), buckets // 2
    far = exact + ((length.clamp(min=1) / exact).log() / math.log(longest / exact) * (buckets - exact)).long()
    return direction + torch.where(length < exact, length, far.clamp(max=buckets - 1))


class T5Bias(Positional):
    """A learned number for each head and bucket of distance, shared by a stack's layers (Raffel et al., 2020)."""

    def __init__(self, width: int, head_width: int, buckets: int = 32, longest: int = 128, cross: bool = True) -> None:
        super().__init__(width, head_width, cross)
        require(
            4 <= buckets < 2 * longest,
            f"model.positional.buckets must be at least 4 and below twice model.positional.longest, not {buckets}.",
        )
        self.buckets, self.longest = buckets, longest
        self.table = self._new_table()

    def _new_table(self) -> nn.Parameter:
        return nn.Parameter(torch.randn(self.buckets, self.heads) / math.sqrt(self.width))

    def attach(self, causal: bool, reads_source: bool) -> None:
        super().attach(causal, reads_source)
        if reads_source and self.cross:
            self.cross_table = self._new_table()

    def _look_up(self, table: Tensor, query_positions: Tensor, key_positions: Tensor, causal: bool) -> Tensor:
        buckets = bucket_of(distances(query_positions, key_positions).long(), self.buckets, self.longest, causal)
        return F.embedding(buckets, table).permute(0, 3, 1, 2)

    def bias(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        return self._look_up(self.table, query_positions, key_positions, self.causal)

    def cross_bias(self, query_positions: Tensor, key_positions: Tensor) -> Tensor | None:
        return self._look_up(self.cross_table, query_positions, key_positions, False) if self.cross else None
