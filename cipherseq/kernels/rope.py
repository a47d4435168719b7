"""RoPE for the compiler, which has no kernels for complex numbers."""

import torch
from torch import Tensor

from cipherseq.nn.positional import RoPE, Rotation, angles
from cipherseq.nn.precision import at_least_fp32


class CompilableRoPE(RoPE):
    def rotation(self, positions: Tensor) -> Rotation:
        if not torch.compiler.is_compiling():
            return super().rotation(positions)
        angle = angles(positions, self.head_width, self.base).unsqueeze(1)
        cos, sin = angle.cos(), angle.sin()

        def rotate(heads: Tensor) -> Tensor:
            x, y = at_least_fp32(heads).unflatten(-1, (-1, 2)).unbind(-1)
            return torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1).flatten(-2).to(heads.dtype)

        return rotate
