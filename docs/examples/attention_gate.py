"""A sigmoid of the token scales each head's output."""

import torch

from cipherseq.nn.attention import GroupedQueryAttention


class GatedAttention(GroupedQueryAttention):
    def __init__(self, width, heads, dropout):
        super().__init__(width, heads, dropout=dropout)
        self.gate = torch.nn.Linear(width, heads)

    def forward(self, x, keys, values, rotate, view):
        queries = rotate(self.split_heads(self.query(x), self.query_norm))
        heads = self.product(queries, keys, values, view).transpose(1, 2)  # [B, Q, H, d]
        return self.output((heads * self.gate(x).sigmoid().unsqueeze(-1)).flatten(2))
