"""The affine layer x W^T + b, with a fast path through oneDNN.

Torch sends fp32 products on x86 to MKL, which runs at under half speed on AMD processors. The oneDNN
library that torch also ships uses the widest instructions of any make.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.nn.fusable import Fusable

HAS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# Below these, the call costs more than it saves.
FEWEST_WEIGHTS = 1 << 13
FEWEST_PRODUCTS = 1 << 22
FEWEST_PACKED_PRODUCTS = 1 << 20
FEW_ROWS = 32  # up to here there are few enough shapes to do without `padded_rows`

PackedWeights = dict[nn.Module, tuple[Tensor, Tensor]]  # each layer's weight and bias
PACKED: ContextVar[PackedWeights | None] = ContextVar("packed", default=None)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def padded_rows(x: Tensor) -> Tensor:
    """[..., D] -> [rows, D], with zero rows up to one of eight counts an octave.

    oneDNN compiles a kernel for every new shape, which takes longer than the product itself.
    """
    x = x.reshape(-1, x.shape[-1])
    missing = -len(x) % (1 << max(3, len(x).bit_length() - 4))
    return torch.cat([x, x.new_zeros(missing, x.shape[1])]) if missing else x.contiguous()


def shaped_like(rows: Tensor, x: Tensor) -> Tensor:
    return rows[: x.numel() // x.shape[-1]].view(*x.shape[:-1], -1)


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if x.numel() <= FEW_ROWS * x.shape[-1]:
        return product(x, weight, bias)
    return shaped_like(product(padded_rows(x), weight, bias), x)


class OneDNNLinear(torch.autograd.Function):
    """The kernel has no derivative of its own. Both gradients are products of the same kind."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return onednn_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        inputs, outputs = padded_rows(x), padded_rows(grad)
        # The kernel copies its first argument if that is transposed, so the narrower one goes first.
        narrow = outputs.shape[1] <= inputs.shape[1]
        weight_grad = product(outputs.T, inputs.T) if narrow else product(inputs.T, outputs.T).T
        return shaped_like(product(outputs, weight.T), x), weight_grad, outputs.sum(0)


@contextmanager
def frozen_weights(packed: PackedWeights) -> Iterator[None]:
    """While decoding, no weight changes, so a large one is put into the kernel's order once, and kept in `packed`."""
    token = PACKED.set(packed)
    try:
        yield
    finally:
        PACKED.reset(token)


class Linear(nn.Linear, Fusable):
    def forward(self, x: Tensor) -> Tensor:
        packed = None if torch.compiler.is_compiling() or torch.is_grad_enabled() else PACKED.get()
        if packed is not None:
            if self not in packed and self._suits_onednn(x, FEWEST_PACKED_PRODUCTS):
                weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, x.numel() // self.in_features)
                packed[self] = (weight, self.bias)
            if self in packed:
                return onednn_linear(x, *packed[self])
        elif self._suits_onednn(x, FEWEST_PRODUCTS):
            return (OneDNNLinear.apply if torch.is_grad_enabled() else onednn_linear)(x, self.weight, self.bias)
        return F.linear(x, self.weight, self.bias)

    def _suits_onednn(self, x: Tensor, fewest_products: int) -> bool:
        return (
            self.fused
            and HAS_ONEDNN
            and x.is_cpu
            and not torch.compiler.is_compiling()
            and self.in_features * self.out_features >= FEWEST_WEIGHTS
            and x.numel() * self.out_features >= fewest_products
            and x.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
        )
