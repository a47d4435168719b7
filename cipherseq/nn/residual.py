"""How a sublayer and its norm join the residual stream x [B, L, D]."""

from collections.abc import Callable

from torch import Tensor, nn

Layer = Callable[[Tensor], Tensor]


class Residual(nn.Module):
    """Every sublayer has one of its own, so it may have parameters."""

    final_norm = True  # whether the stack ends in a norm

    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, norm: Layer, sublayer: Layer) -> Tensor:
        """It must call `sublayer` exactly once, since self-attention adds to its cache on every call."""
        raise NotImplementedError


class PreNorm(Residual):
    """The stream itself is never normalised, so gradients reach every layer unchanged (Xiong et al., 2020)."""

    def forward(self, x: Tensor, norm: Layer, sublayer: Layer) -> Tensor:
        return x + sublayer(norm(x))


class PostNorm(Residual):
    """As in Vaswani et al. (2017)."""

    final_norm = False

    def forward(self, x: Tensor, norm: Layer, sublayer: Layer) -> Tensor:
        return norm(x + sublayer(x))
