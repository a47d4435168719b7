"""Dropout with a cheaper mask on a CPU, where torch spends more time on random numbers than on the model."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.kernels.guards import is_transformed

LEVELS = 2**16  # the rate is rounded to a multiple of 1 / LEVELS


def dropout(x: Tensor, rate: float) -> Tensor:
    """Zero each element with probability `rate`, and scale the rest so that the mean is unchanged."""
    if rate == 0:
        return x
    threshold = round(rate * LEVELS)
    if not x.is_cpu or not 0 < threshold < LEVELS or is_transformed():
        return F.dropout(x, rate)
    # One 64-bit draw decides four elements. The seed comes from torch, so torch.manual_seed governs it.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
    keep = torch.from_numpy((draws >= threshold).view(np.uint8)).view(x.shape)
    return (x * keep).mul_(LEVELS / (LEVELS - threshold))


class FastDropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if self.inplace:
            return super().forward(x)
        return dropout(x, self.p) if self.training else x
