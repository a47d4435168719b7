"""From a patch's byte states to one vector, and from a global output back to one vector a byte.

P is the number of slots. Byte states arrive as [..., P, d] with zeros in unused slots, beside a mask [..., P].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cipherseq.nn.attention import written_attention


def masked_mean(slots: Tensor, mask: Tensor) -> Tensor:
    return slots.sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)


class Pooling(nn.Module):
    keeps_slots = True  # so the global output is split into one slice a slot
    ring = False

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.slots = slots


class MeanPooling(Pooling):
    """The masked mean, which blurs the order of the bytes."""

    keeps_slots = False

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__(longest)
        self.project = nn.Linear(local_width, width)

    def forward(self, slots: Tensor, mask: Tensor) -> Tensor:
        return self.project(masked_mean(slots, mask))


class SlotPooling(Pooling):
    """Concatenation: every slot has its own weights, so order survives."""

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__(longest)
        self.project = nn.Linear(longest * local_width, width)

    def forward(self, slots: Tensor, mask: Tensor) -> Tensor:
        return self.project(slots.flatten(-2))


class RingPooling(SlotPooling):
    """Concatenation with each byte in the slot of its place in the line, modulo P.

    A byte then has the same slot wherever the patches are cut, so two sides that are cut differently still
    line up. P holds two whole patches, so that neighbours never share a slot. It is odd, so that slots
    say nothing about the place in a key of 8.
    """

    ring = True

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__(local_width, width, 2 * longest + 1)


class AttentionPooling(Pooling):
    """Cross-attention from P queries, made from the patch's mean, to the patch's own bytes."""

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__(longest)
        self.query = nn.Linear(local_width, longest * local_width)
        self.key = nn.Linear(local_width, local_width)
        self.slot_keys = nn.Parameter(torch.randn(longest, local_width))
        self.project = nn.Linear(longest * local_width, width)

    def forward(self, slots: Tensor, mask: Tensor) -> Tensor:
        shape = (-1, 1, *slots.shape[-2:])  # every patch is a batch row with one head
        queries = self.query(masked_mean(slots, mask)).view(shape)
        keys = (self.key(slots) + self.slot_keys).view(shape)
        mixed = written_attention(queries, keys, slots.reshape(shape), mask.reshape(-1, 1, 1, mask.shape[-1]))
        return self.project(mixed.view(*slots.shape[:-2], -1))


POOLINGS: dict[str, Callable[[int, int, int], Pooling]] = {
    "mean": MeanPooling,
    "slots": SlotPooling,
    "ring": RingPooling,
    "attention": AttentionPooling,
}


class Unpool(nn.Module):
    """Splits a global output into one slice a slot, or repeats one projection of it in every slot."""

    def __init__(self, width: int, local_width: int, slots: int, sliced: bool) -> None:
        super().__init__()
        self.shape = (slots, local_width)
        self.project = nn.Linear(width, (slots if sliced else 1) * local_width)

    def forward(self, patches: Tensor) -> Tensor:
        """[..., D] -> [..., P, d]."""
        return self.project(patches).unflatten(-1, (-1, self.shape[1])).expand(*patches.shape[:-1], *self.shape)
