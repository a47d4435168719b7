"""x W^T + b through oneDNN.

Torch sends fp32 products on x86 to MKL, which runs at under half speed on AMD processors. The oneDNN
library that torch also ships uses the widest instructions of any make. On Intel's own, MKL is the faster.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.kernels.guards import is_transformed

PackedWeights = dict[nn.Module, tuple[Tensor, Tensor | None]]  # each layer's weight and bias
PACKED: ContextVar[PackedWeights | None] = ContextVar("packed", default=None)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def pack(weight: Tensor, rows: int) -> Tensor:
    """The weight in the order in which the kernel reads it."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, rows)


def onednn_works() -> bool:
    """Both operators are private to torch, so any version may drop or change them."""
    try:
        with torch.no_grad():
            x = torch.arange(16.0, dtype=torch.float32, device="cpu").view(4, 4)
            return torch.equal(product(x, pack(x, 4), x[0]), F.linear(x, x, x[0]))
    except (AttributeError, RuntimeError, TypeError):
        return False


def cpuinfo(field: str) -> str | None:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), None)


def processor_name() -> str:
    return cpuinfo("model name") or platform.processor() or platform.machine()


HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
HAS_ONEDNN = HAS_AVX512 and "Intel" not in processor_name() and onednn_works()
HAS_BF16 = (
    HAS_AVX512 and torch.backends.mkldnn.is_available() and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
)
IS_ZEN4 = HAS_AVX512 and cpuinfo("cpu family") == "25"  # it runs AVX-512 in halves, so MKL is hardly behind

# Below these, the call costs more than it saves.
FEWEST_WEIGHTS, FEWEST_TRAINED_WEIGHTS = (1 << 14, 1 << 16) if IS_ZEN4 else (1 << 11, 1 << 13)
FEWEST_PRODUCTS = 1 << 22
FEWEST_PACKED_PRODUCTS = 1 << 20
FEW_ROWS = 32  # up to here there are few enough shapes to do without padding, and so there are among its multiples


def in_quickest_precision(x: Tensor) -> Tensor:
    """For rough work: bf16 where the processor multiplies it itself. Emulated, it is slower than fp32."""
    return x.bfloat16() if HAS_BF16 and x.is_cpu and x.dtype == torch.float32 else x


class OneDNNLinear(torch.autograd.Function):
    """On rows [N, D]. The kernel has no derivative of its own, but both gradients are products of the same kind."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        times = F.linear if torch.is_grad_enabled() or is_transformed() else product
        grad = grad.contiguous()
        # The kernel copies its first argument if that is transposed, so the narrower one goes first.
        weight_grad = times(grad.T, x.T) if grad.shape[1] <= x.shape[1] else times(x.T, grad.T).T
        return times(grad, weight.T), weight_grad, grad.sum(0) if ctx.needs_input_grad[2] else None


def missing_rows(count: int) -> int:
    """To the next of eight counts an octave, since oneDNN compiles a kernel for every new shape."""
    return -count % (1 << max(3, count.bit_length() - 4)) if count % FEW_ROWS else 0


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    count = x.numel() // x.shape[-1]
    if count <= FEW_ROWS and not torch.is_grad_enabled():
        return product(x, weight, bias)
    rows, missing = x.reshape(count, -1), missing_rows(count)
    rows = torch.cat([rows, rows.new_zeros(missing, rows.shape[1])]) if missing else rows.contiguous()
    rows = (OneDNNLinear.apply if torch.is_grad_enabled() else product)(rows, weight, bias)
    return (rows[:count] if missing else rows).view(*x.shape[:-1], -1)


def suits_onednn(x: Tensor, weight: Tensor, fewest_products: int) -> bool:
    if not HAS_ONEDNN or is_transformed():
        return False
    ease = 2 if torch.is_grad_enabled() and not missing_rows(x.numel() // weight.shape[1]) else 1  # nothing to copy
    return (
        ease * weight.numel() >= (FEWEST_TRAINED_WEIGHTS if torch.is_grad_enabled() else FEWEST_WEIGHTS)
        and ease * x.numel() * len(weight) >= fewest_products
        and x.is_cpu
        and x.layout == torch.strided
        and x.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


@contextmanager
def frozen_weights(packed: PackedWeights) -> Iterator[None]:
    """While decoding, no weight changes, so a large one is packed once and kept in `packed`."""
    token = PACKED.set(packed)
    try:
        yield
    finally:
        PACKED.reset(token)


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        packed = None if torch.compiler.is_compiling() or torch.is_grad_enabled() else PACKED.get()
        if packed is not None:
            if self not in packed and suits_onednn(x, self.weight, FEWEST_PACKED_PRODUCTS):
                packed[self] = (pack(self.weight, x.numel() // self.in_features), self.bias)
            if self in packed:
                return onednn_linear(x, *packed[self])
        elif suits_onednn(x, self.weight, FEWEST_PRODUCTS):
            return onednn_linear(x, self.weight, self.bias)
        return F.linear(x, self.weight, self.bias)
