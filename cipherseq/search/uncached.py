"""Decoding for a model that cannot use its cache: every step runs `forward` over all the tokens so far."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cipherseq.protocol import Seq2Seq

State = tuple[Tensor, Tensor]  # the source [R, S] and the tokens so far [R, T]


@dataclass
class Uncached:
    model: Seq2Seq

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        return self.model.forward(source, target_in)

    def start(self, source: Tensor) -> State:
        return source, source[:, :0]

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        source, history = state[0], torch.cat([state[1], tokens.unsqueeze(1)], dim=1)
        return self.forward(source, history)[:, -1], (source, history)
