"""When a fast form must step aside, and how it gets derivatives that its kernel lacks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cipherseq.nn.attention import GroupedQueryAttention, MultiHeadAttention
from cipherseq.nn.stack import Stack


def is_transformed() -> bool:
    """True while a tool rewrites or watches torch's operators: torch.compile, torch.func, a FLOP counter."""
    if torch.compiler.is_compiling():
        return True
    try:
        return bool(
            torch._C._are_functorch_transforms_active()
            or torch._C._len_torch_dispatch_stack()
            or torch._C._is_tracing()
            or torch.autograd.forward_ad._current_level >= 0
        )
    except AttributeError:  # these names are private. Without them, only the plain forms are sure to be right
        return True


def is_watched(module: nn.Module) -> bool:
    """True if a forward hook or a patched `forward` would miss the calls that a fast form leaves out."""
    try:
        everywhere = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
        return bool(everywhere or module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
    except AttributeError:
        return True


def has_our_attention(stack: Stack) -> bool:
    """Someone else's may read its keys, its values and its pattern in any way."""
    layers = (getattr(block, name, None) for block in stack.blocks for name in ("self_attention", "cross_attention"))
    return all(layer is None or type(layer) in (GroupedQueryAttention, MultiHeadAttention) for layer in layers)


def only_attends(stack: Stack) -> bool:
    """True if every block has our own self-attention, and no mixer in its place."""
    return has_our_attention(stack) and all(block.mixer is None for block in stack.blocks)


def plain_gradients(plain: Callable[..., Tensor], inputs: tuple[Tensor, ...], grad: Tensor) -> list[Tensor | None]:
    """The gradients of plain(*inputs), which can themselves be differentiated."""
    inputs = tuple(x.view_as(x) for x in inputs)  # one tensor may stand in several places
    wanted = [x for x in inputs if x.requires_grad]
    found = iter(torch.autograd.grad(plain(*inputs), wanted, grad, create_graph=True))
    return [next(found) if x.requires_grad else None for x in inputs]


class TwiceDifferentiable(torch.autograd.Function):
    """Hands on a kernel's result. A backward pass that builds a graph goes through the plain form instead."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, plain: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        ctx.plain = plain
        ctx.save_for_backward(*inputs)
        return result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, None, *plain_gradients(ctx.plain, ctx.saved_tensors, grad)
        return grad, *[None] * (len(ctx.needs_input_grad) - 1)


def needs_plain_form() -> bool:
    """For a fast form that the compiler can follow, and that other tools cannot."""
    return is_transformed() and not torch.compiler.is_compiling()
