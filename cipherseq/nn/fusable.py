"""The switch between a part's written-out form and its fast path."""

from torch import nn


class Fusable(nn.Module):
    """A part that runs one of torch's kernels while `fused` is set. Both forms use the same weights."""

    fused = True


def set_fused(model: nn.Module, fused: bool) -> None:
    for module in model.modules():
        if isinstance(module, Fusable):
            module.fused = fused
