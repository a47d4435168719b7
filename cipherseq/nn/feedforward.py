"""The feed-forward sublayers. Each works on every position by itself, from x [..., D] to [..., D]."""

import torch.nn.functional as F
from torch import Tensor, nn


class FeedForward(nn.Module):
    """activation(x W1 + b1) W2 + b2."""

    def __init__(self, width: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.expand = nn.Linear(width, hidden)
        self.dropout = nn.Dropout(dropout)
        self.contract = nn.Linear(hidden, width)

    def hidden(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.hidden(x)))


class GELU(FeedForward):
    """z times the chance that a standard normal is below z (Hendrycks and Gimpel, 2016)."""

    def hidden(self, x: Tensor) -> Tensor:
        return F.gelu(self.expand(x))


class ReLU(FeedForward):
    """max(0, z), as in Vaswani et al. (2017)."""

    def hidden(self, x: Tensor) -> Tensor:
        return self.expand(x).clamp(min=0)


class SquaredReLU(FeedForward):
    """max(0, z)^2."""

    def hidden(self, x: Tensor) -> Tensor:
        z = self.expand(x).relu()
        return z * z


class SwiGLU(FeedForward):
    """swish(x W) * x V (Shazeer, 2020). Two thirds of the hidden width pay for the third matrix."""

    def __init__(self, width: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__(width, max(1, round(2 * hidden / 3)), dropout)
        self.gate = nn.Linear(width, self.expand.out_features)

    def hidden(self, x: Tensor) -> Tensor:
        gate = self.gate(x)
        return gate * gate.sigmoid() * self.expand(x)
