"""Several models that decode as one."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

import torch
from torch import Tensor, nn

from cipherseq.models.base import Model
from cipherseq.protocol import DecodeState


def mean_probability(logits: Sequence[Tensor]) -> Tensor:
    """The log of the members' mean probability, [..., V]."""
    return reduce(torch.logaddexp, (member.float().log_softmax(-1) for member in logits)) - math.log(len(logits))


class Ensemble(Model):
    """The members may be of any architecture, but must share their vocabularies."""

    def __init__(self, members: Sequence[Model]) -> None:
        super().__init__()
        self.members = cast(Sequence[Model], nn.ModuleList(members))
        self.caches = all(member.caches for member in members)
        self.fused = all(member.fused for member in members)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        return mean_probability([member(source, target_in) for member in self.members])

    def encode(self, source: Tensor) -> list[Any]:
        return [member.encode(source) for member in cast(Any, self.members)]

    def decode(self, encoded: list[Any], target_in: Tensor) -> Tensor:
        parts = zip(cast(Any, self.members), encoded, strict=True)
        return mean_probability([member.decode(own, target_in) for member, own in parts])

    def start(self, source: Tensor) -> DecodeState:
        return [member.start(source) for member in self.members]

    def step(self, tokens: Tensor, state: DecodeState) -> tuple[Tensor, DecodeState]:
        parts = zip(self.members, state, strict=True)
        logits, states = zip(*(member.step(tokens, own) for member, own in parts), strict=True)
        return mean_probability(logits), states
