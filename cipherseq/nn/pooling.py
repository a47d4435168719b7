"""From a patch's byte states to one vector, and from a global output back to one vector a byte.

P is the longest patch. Byte states arrive as [..., P, d] with zeros in unused slots, beside a mask [..., P].
"""

import torch
from torch import Tensor, nn

from cipherseq.nn.attention import written_attention
from cipherseq.nn.linear import Linear


def masked_mean(slots: Tensor, mask: Tensor) -> Tensor:
    return slots.sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)


class MeanPooling(nn.Module):
    """The masked mean, which blurs the order of the bytes."""

    keeps_slots = False

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__()
        self.project = Linear(local_width, width)

    def forward(self, slots: Tensor, mask: Tensor) -> Tensor:
        return self.project(masked_mean(slots, mask))


class SlotPooling(nn.Module):
    """Concatenation: every slot has its own weights, so order survives."""

    keeps_slots = True

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__()
        self.project = Linear(longest * local_width, width)

    def forward(self, slots: Tensor, mask: Tensor) -> Tensor:
        return self.project(slots.flatten(-2))


class AttentionPooling(nn.Module):
    """Cross-attention from P queries, made from the patch's mean, to the patch's own bytes."""

    keeps_slots = True

    def __init__(self, local_width: int, width: int, longest: int) -> None:
        super().__init__()
        self.query = Linear(local_width, longest * local_width)
        self.key = Linear(local_width, local_width)
        self.slot_keys = nn.Parameter(torch.randn(longest, local_width))
        self.project = Linear(longest * local_width, width)

    def forward(self, slots: Tensor, mask: Tensor) -> Tensor:
        shape = (-1, 1, *slots.shape[-2:])  # every patch is a batch row with one head
        queries = self.query(masked_mean(slots, mask)).view(shape)
        keys = (self.key(slots) + self.slot_keys).view(shape)
        mixed = written_attention(queries, keys, slots.reshape(shape), mask.reshape(-1, 1, 1, mask.shape[-1]))
        return self.project(mixed.view(*slots.shape[:-2], -1))


POOLINGS: dict[str, type[MeanPooling | SlotPooling | AttentionPooling]] = {
    "mean": MeanPooling,
    "slots": SlotPooling,
    "attention": AttentionPooling,
}


class Unpool(nn.Module):
    """Splits a global output into one slice a slot, or repeats one projection of it in every slot."""

    def __init__(self, width: int, local_width: int, longest: int, sliced: bool) -> None:
        super().__init__()
        self.shape = (longest, local_width)
        self.project = Linear(width, (longest if sliced else 1) * local_width)

    def forward(self, patches: Tensor) -> Tensor:
        """[..., D] -> [..., P, d]."""
        return self.project(patches).unflatten(-1, (-1, self.shape[1])).expand(*patches.shape[:-1], *self.shape)
