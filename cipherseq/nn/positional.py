"""Positional schemes. Angles are computed from the positions in fp32, so there is no table to outgrow."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.precision import at_least_fp32

Rotation = Callable[[Tensor], Tensor]


def angles(positions: Tensor, width: int, base: float) -> Tensor:
    """positions [...] -> [..., width / 2]: position / base^(2i / width) for each pair i of features."""
    pairs = torch.arange(0, width, 2, device=positions.device, dtype=torch.float32)
    return positions.unsqueeze(-1) * base ** (-pairs / width)


def unturned(heads: Tensor) -> Tensor:
    return heads


class Positional(nn.Module):
    """No positional information. A scheme overrides any of three hooks: `add`, `rotation` and `bias`."""

    causal = False

    def __init__(self, width: int, head_width: int, cross: bool = True) -> None:
        super().__init__()
        self.width, self.head_width, self.heads, self.cross = width, head_width, width // head_width, cross

    def attach(self, causal: bool, reads_source: bool) -> None:
        """The stack that owns this scheme says what kind it is."""
        self.causal = causal

    def add(self, x: Tensor, positions: Tensor) -> Tensor:
        """Mark a stack's input x [B, L, D] with its positions [B, L]."""
        return x

    def rotation(self, positions: Tensor) -> Rotation:
        """The map applied to queries or keys [B, H, L, d] at these positions [B, L]."""
        return unturned

    def bias(self, query_positions: Tensor, key_positions: Tensor) -> Tensor | None:
        """Positions [B, Q] and [B, K] -> what self-attention adds to its scores, [B, H or 1, Q, K]."""
        return None

    def cross_bias(self, query_positions: Tensor, key_positions: Tensor) -> Tensor | None:
        """The same for cross-attention, whose queries are in the target and whose keys are in the source."""
        return self.bias(query_positions, key_positions) if self.cross else None


class Sinusoidal(Positional):
    """Sines in the even features and cosines in the odd ones, added to the input (Vaswani et al., 2017)."""

    def __init__(self, width: int, head_width: int, base: float = 10_000.0) -> None:
        super().__init__(width, head_width)
        require(width % 2 == 0, f"Sinusoidal positions need an even width, not {width}. Change model.width.")
        self.base = base

    def add(self, x: Tensor, positions: Tensor) -> Tensor:
        angle = angles(positions, self.width, self.base)
        return x + torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(-2)


class RoPE(Positional):
    """Turns each pair of features by its angle, so that q.k depends only on the distance between q and k.

    As in Su et al. (2021), a pair is read as one complex number, and turning it is multiplying by e^(i angle).
    """

    def __init__(self, width: int, head_width: int, base: float = 10_000.0) -> None:
        super().__init__(width, head_width)
        require(
            head_width % 2 == 0,
            f"RoPE needs an even head width, not {head_width}. Change model.width or model.heads.",
        )
        self.base = base

    def rotation(self, positions: Tensor) -> Rotation:
        angle = angles(positions, self.head_width, self.base).unsqueeze(1)
        turn = torch.complex(angle.cos(), angle.sin())

        def rotate(heads: Tensor) -> Tensor:
            pairs = torch.view_as_complex(at_least_fp32(heads).unflatten(-1, (-1, 2)))
            return torch.view_as_real(pairs * turn).flatten(-2).to(heads.dtype)

        return rotate
