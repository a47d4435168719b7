"""The affine layer x W^T + b, with a fast path through oneDNN.

Torch sends fp32 products on x86 to MKL, which runs at under half speed on AMD processors. The oneDNN
library that torch also ships uses the widest instructions of any make.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.nn.fusable import Fusable

HAS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
SMALLEST = 1 << 21  # multiply-adds; below this the call costs more than it saves


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class OneDNNLinear(torch.autograd.Function):
    """The kernel has no derivative of its own. Both gradients are products of the same kind."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        x, rows = x.reshape(-1, x.shape[-1]), grad.reshape(-1, grad.shape[-1]).contiguous()
        # The kernel copies its first argument if that is transposed, so the narrower one goes first.
        narrow = rows.shape[1] <= x.shape[1]
        weight_grad = product(rows.T, x.T) if narrow else product(x.T, rows.T).T
        return product(rows, weight.T).view(*grad.shape[:-1], -1), weight_grad, rows.sum(0)


class Linear(nn.Linear, Fusable):
    def forward(self, x: Tensor) -> Tensor:
        if not (
            self.fused
            and HAS_ONEDNN
            and x.is_cpu
            and x.dtype == torch.float32
            and not torch.compiler.is_compiling()
            and x.numel() * self.out_features >= SMALLEST
            and not torch.is_autocast_enabled("cpu")
        ):
            return F.linear(x, self.weight, self.bias)
        return (OneDNNLinear.apply if torch.is_grad_enabled() else product)(x, self.weight, self.bias)
