"""Where each byte of a batch goes, given where its patches close."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.patching.patcher import since_latest
from cipherseq.protocol import take_columns


def places_in_patch(starts: Tensor, slots: int, ring: bool) -> Tensor:
    """For patches that begin at starts [...]: which of its patch's bytes each slot holds, [P] or [..., P]."""
    places = torch.arange(slots, device=starts.device)
    return (places - starts.unsqueeze(-1)) % slots if ring else places


class PatchLayout:
    """N is the most patches in a row, and P the slots of a patch."""

    def __init__(self, closes: Tensor, real: Tensor, slots: int, ring: bool = False, count: int | None = None) -> None:
        """closes and real [B, L]: the last byte of each patch, and everything but padding.

        A byte's slot is its place in the patch or, on a `ring`, its place in the line modulo P. `count` is N, if known.
        """
        closes = closes & real
        opens = F.pad(closes, (1, 0), value=True)[:, :-1]
        # The latest completed patch at each byte, and the slot of it that the byte reads.
        self.latest = closes.cumsum(1) - 1  # [B, L]
        places = torch.arange(closes.shape[1], device=closes.device)
        self.read = (places if ring else since_latest(closes)) % slots  # [L] or [B, L]

        patch = (opens & real).cumsum(1) - 1
        count = int(patch.max()) + 1 if count is None else count
        self.lengths = patch.new_zeros(len(patch), count).scatter_add(1, patch, real.long())  # [B, N]
        self.starts = self.lengths.cumsum(1) - self.lengths  # [B, N]
        within = places_in_patch(self.starts, slots, ring)
        self.mask = within < self.lengths.unsqueeze(-1)  # [B, N, P]
        self.members = (self.starts.unsqueeze(-1) + within).clamp(max=closes.shape[1] - 1)

    def group(self, states: Tensor) -> Tensor:
        """Byte states [B, L, d] -> [B, N, P, d], zero in unused slots."""
        return take_columns(states, self.members.flatten(1)).view(*self.mask.shape, -1) * self.mask.unsqueeze(-1)

    def from_latest(self, slots: Tensor) -> Tensor:
        """[B, N, P, d] -> [B, L, d]: each byte reads its slot of the latest completed patch."""
        return take_columns(slots.flatten(1, 2), self.latest * slots.shape[2] + self.read)

    def all_of_latest(self, slots: Tensor) -> Tensor:
        """[B, N, P, d] -> [B * L, P, d]: each byte gets every slot of the latest completed patch."""
        return take_columns(slots.flatten(2), self.latest).view(-1, *slots.shape[2:])
