"""Mixed precision runs most of a model in 16 bits. Sums of squares and angles need more."""

import torch
from torch import Tensor


def at_least_fp32(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()
