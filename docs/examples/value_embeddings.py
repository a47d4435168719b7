"""Each layer mixes an embedding of the token into its values, by a learned share."""

import torch

from cipherseq.nn.attention import GroupedQueryAttention
from cipherseq.nn.embedding import Embedding


class ValueEmbeddings(GroupedQueryAttention):
    def __init__(self, width, heads, dropout, place, rows):
        super().__init__(width, heads, dropout=dropout)
        self.shared, self.rows = place.shared, rows
        self.embedding = Embedding(rows, width)
        self.share = torch.nn.Parameter(torch.tensor(0.5))

    def keys_values(self, x, rotate):
        keys, values = super().keys_values(x, rotate)
        if self.shared.ids is None:  # it reads patches, or an encoded source
            return keys, values
        own = self.split_heads(self.embedding(self.shared.ids % self.rows))
        return keys, values + self.share * (own - values)
