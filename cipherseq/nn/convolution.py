"""The short convolution, or Canon layer (Allen-Zhu, 2025): h + conv(h), with one causal filter for each feature."""

import math

import torch
from torch import Tensor, nn

from cipherseq.nn.mixers import Mixer


class ShortConvolution(Mixer):
    """y_t = x_t + sum_i w_i * x_(t - size + 1 + i). Its state is the last size - 1 inputs, [B, size - 1, D]."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 * torch.rand(size, width) - 1) / math.sqrt(size))  # as torch's Conv1d draws it

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        batch, length, width = x.shape
        earlier = x.new_zeros(batch, len(self.weight) - 1, width) if state is None else state
        line = torch.cat([earlier, x], dim=1)
        for i, weight in enumerate(self.weight):
            x = x.addcmul(weight, line[:, i : i + length])
        return x, line[:, length:]
