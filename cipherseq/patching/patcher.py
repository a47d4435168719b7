"""The shared rule: a patch closes on a trigger, or on reaching the longest length allowed."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.markers import BOS, SPECIALS

# Letters, digits, and the bytes that continue a character of UTF-8.
WORD_BYTES = [byte for byte in range(256) if bytes([byte]).isalnum() or 0x80 <= byte < 0xC0]


def since_latest(flags: Tensor) -> Tensor:
    """flags [B, L] -> steps since the latest True at or before each place, counting place 0 as True."""
    places = torch.arange(flags.shape[1], device=flags.device)
    return places - (places * flags).cummax(1).values


class Patcher(nn.Module):
    lookback = 1  # how many of the latest ids a trigger depends on

    def __init__(self, longest: int) -> None:
        super().__init__()
        require(longest >= 1, f"A patch holds at least one byte, not {longest}. Change model.patcher.")
        self.longest = longest

    def fit(self, lines: Iterable[list[int]]) -> None:
        """Learn the rule from the ids of the training lines, each starting with BOS."""

    def triggers(self, ids: Tensor) -> Tensor:
        """ids [B, L] -> [B, L], True where the rule wants a new patch after this byte."""
        return torch.zeros_like(ids, dtype=torch.bool)

    def closes(self, ids: Tensor) -> Tensor:
        """ids [B, L] -> [B, L], True on the last byte of each patch. The opening marker is its own patch."""
        return since_latest(self.triggers(ids)) % self.longest == 0

    def patches_in(self, length: int) -> int | None:
        """Of a line of this many ids, if that is known without reading them."""
        return 1 + (length + self.longest - 2) // self.longest if type(self).triggers is Patcher.triggers else None

    def closes_now(self, recent: Tensor, length: Tensor) -> Tensor:
        """The last column of `closes`, from the recent ids [R, >= lookback] and the open patch's length [R]."""
        return (recent[:, -1] == BOS) | self.triggers(recent)[:, -1] | (length == self.longest)


class FixedPatcher(Patcher):
    """No triggers, so every patch has `size` bytes."""

    def __init__(self, size: int = 4) -> None:
        super().__init__(size)


class SpacePatcher(Patcher):
    """A patch ends at the first byte after a word (Slagle, 2024)."""

    lookback = 2

    def triggers(self, ids: Tensor) -> Tensor:
        in_word = torch.isin(ids - SPECIALS, ids.new_tensor(WORD_BYTES))
        return ~in_word & F.pad(in_word, (1, 0))[:, :-1]
