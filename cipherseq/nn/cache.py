"""The key/value cache for self-attention while decoding.

All hypotheses of one source write into one pool of slots. Each keeps only a table of the slots that it
can see, so reordering a beam copies those tables and never a key or a value.
"""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.nn.view import ABSENT

# The least room added when the pool fills up. A wide beam gets fewer steps, as its tables grow with beam * slots.
SPARE_SLOTS, SPARE_STEPS = 28, 4


@dataclass
class LayerCache:
    keys: Tensor | None = None  # [B, Hkv, slots, d]
    values: Tensor | None = None
    filled: int = 0

    def extend(self, keys: Tensor, values: Tensor, slots: int) -> tuple[Tensor, Tensor]:
        """Store this step's keys and values [B, Hkv, beam, d], and return all that are stored."""
        if self.keys is None or self.values is None:
            self.keys, self.values = (x.new_zeros(*x.shape[:2], slots, x.shape[3]) for x in (keys, values))
        start, self.filled = self.filled, self.filled + keys.shape[2]
        self.keys[:, :, start : self.filled] = keys
        self.values[:, :, start : self.filled] = values
        return self.keys[:, :, : self.filled], self.values[:, :, : self.filled]

    def repack(self, order: Tensor, kept: int) -> None:
        """Rebuild the pool from the slots order [B, slots], of which the first `kept` count as filled."""
        if self.keys is not None and self.values is not None:
            batch, heads, slots, width = self.keys.shape
            starts = torch.arange(batch * heads, device=order.device).view(batch, heads, 1) * slots
            rows = (starts + order.unsqueeze(1)).flatten()
            self.keys, self.values = (
                x.view(-1, width).index_select(0, rows).view(batch, heads, -1, width) for x in (self.keys, self.values)
            )
        self.filled = kept


@dataclass
class SlotPool:
    layers: list[LayerCache] = field(default_factory=list)

    def admit(self, table: Tensor, positions: Tensor, window: int | None) -> tuple[Tensor, Tensor]:
        """Give each hypothesis a slot for its token at positions [B, beam].

        table [B, beam, slots] holds the position of each slot that a hypothesis owns, else ABSENT.
        Returns the new table, and the mask [B, beam, filled] of the slots in sight.
        """
        beam = positions.shape[1]
        if window is not None:
            table = table.masked_fill(table < positions.unsqueeze(-1) - window, ABSENT)
        if self.layers[0].filled + beam > table.shape[2]:
            table = self._make_room(table, SPARE_SLOTS + SPARE_STEPS * beam)
        start = self.layers[0].filled
        own_slots = torch.arange(start, start + beam, device=table.device).expand_as(positions)
        table = table.scatter(2, own_slots.unsqueeze(-1), positions.unsqueeze(-1))
        return table, table[:, :, : start + beam] != ABSENT

    def _make_room(self, table: Tensor, spare: int) -> Tensor:
        """Forget the slots that no hypothesis sees: pruned branches, and whatever left the window."""
        wanted = (table != ABSENT).any(1)  # [B, slots]
        kept = int(wanted.sum(1).max())
        if kept == table.shape[2]:  # nothing to forget, so double the pool: more memory, but few copies
            spare = max(spare, kept)
        order = wanted.byte().argsort(dim=1, descending=True, stable=True)[:, :kept]
        for layer in self.layers:
            layer.repack(F.pad(order, (0, spare)), kept)
        table = table.gather(2, order.unsqueeze(1).expand(-1, table.shape[1], -1))
        return F.pad(table, (0, spare), value=ABSENT)
