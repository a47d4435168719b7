"""The cross-attention of the BLT paper's local decoder (Pagnoni et al., 2024). P is the slots of a patch."""

from torch import Tensor, nn

from cipherseq.nn.parts import Parts
from cipherseq.nn.pattern import Pattern
from cipherseq.nn.positional import unturned


class PatchAttention(nn.Module):
    """Each byte attends to the slices of the latest completed patch, which carry no positions."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.norm, self.patch_norm = parts.norm(parts.width), parts.norm(parts.width)
        self.attention = parts.new_attention()
        self.dropout = nn.Dropout(parts.dropout)

    def forward(self, x: Tensor, slices: Tensor) -> Tensor:
        """x [B, L, d] and slices [B * L, P, d] -> [B, L, d]. Every byte is a batch row with one query."""
        keys_values = self.attention.keys_values(self.patch_norm(slices), unturned)
        queries = self.norm(x).reshape(len(slices), 1, -1)
        return x + self.dropout(self.attention(queries, *keys_values, unturned, Pattern())).view_as(x)
