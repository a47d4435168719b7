"""Each layer mixes the first layer's values into its own, by a learned share."""

import torch

from cipherseq.nn.attention import GroupedQueryAttention


class ValueResidual(GroupedQueryAttention):
    def __init__(self, width, heads, dropout, place):
        super().__init__(width, heads, dropout=dropout)
        self.place = place
        self.share = torch.nn.Parameter(torch.tensor(0.5)) if place.layer else None

    def keys_values(self, x, rotate):
        keys, values = super().keys_values(x, rotate)
        first = self.place.shared.values.setdefault(f"first {self.place.role}", values)
        return keys, values if self.share is None else values + self.share * (first - values)
