"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal, so that no direction dominates a step.

It suits the matrices inside a model. Embeddings, the output head, filters, biases and norms stay on AdamW. An update
is scaled to the size of AdamW's (Liu et al., 2025), so one rate and one weight decay serve both.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.kernels.linear import in_quickest_precision

NOT_HIDDEN = re.compile(r"embedding|ngrams|positional|convolution|(^|\.)head\.")
ADAMW_UPDATE_SIZE = 0.2  # the typical root mean square of an AdamW update


def is_hidden(name: str, parameter: nn.Parameter) -> bool:
    """A matrix within the model, or a stack of them. A parameter's `role`, if it has one, settles it."""
    if role := getattr(parameter, "role", None):
        require(role != "matrix" or parameter.ndim > 1, f"{name} has the role of a matrix, and is none.")
        return role == "matrix"
    is_stack = parameter.ndim > 2 and min(parameter.shape[-2:]) > 1
    return (parameter.ndim == 2 or is_stack) and not NOT_HIDDEN.search(name)


def orthogonalised(matrices: Tensor) -> Tensor:
    """[N, rows, columns] -> the same, with every singular value brought near 1 by five Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):  # x <- 3.4445 x - 4.775 (x x^T) x + 2.0315 (x x^T)^2 x
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` always orthogonalises in bf16, which many processors have to emulate."""

    def __init__(
        self,
        named_parameters: Iterable[tuple[str, nn.Parameter]],
        lr: float,
        weight_decay: float = 0.0,
        momentum: float = 0.9,
        betas: tuple[float, float] = (0.9, 0.98),
        fused: bool | None = None,
    ) -> None:
        """`betas` and `fused` are AdamW's."""
        require(0 <= momentum < 1, f"recipe.optimizer.momentum must be below 1 for Muon, not {momentum}.")
        self.named = dict(named_parameters)
        hidden = [parameter for name, parameter in self.named.items() if is_hidden(name, parameter)]
        others = [parameter for name, parameter in self.named.items() if not is_hidden(name, parameter)]
        self.adamw = torch.optim.AdamW(others, lr, betas, weight_decay=weight_decay, fused=fused)
        groups = [{"params": hidden, "momentum": momentum}, *self.adamw.param_groups]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A run of format 2 or earlier goes on as it began, with its stacks of matrices on AdamW."""
        hidden, others = self.param_groups
        if len(state_dict["param_groups"][0]["params"]) != len(hidden["params"]):
            hidden["params"] = [parameter for parameter in hidden["params"] if parameter.ndim == 2]
            others["params"] = [one for one in self.named.values() if all(one is not two for two in hidden["params"])]
        super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        hidden, others = self.param_groups
        self._step_hidden(hidden)
        # AdamW works on our group and our state, so that a checkpoint of this optimiser holds both.
        self.adamw.param_groups, self.adamw.state = [others], self.state
        self.adamw.step()
        return loss

    @torch.no_grad()
    def _step_hidden(self, group: dict[str, Any]) -> None:
        # Matrices of one shape are orthogonalised together, and a tall one counts as its transpose.
        by_shape: defaultdict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                average = state["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                direction = weight.grad.lerp(average, group["momentum"])  # Nesterov
                member = (weight.mT, direction.mT) if weight.shape[-2] > weight.shape[-1] else (weight, direction)
                by_shape[member[0].shape].append(member)
        for shape, members in by_shape.items():
            weights, directions = zip(*members, strict=True)
            size = group["lr"] * ADAMW_UPDATE_SIZE * math.sqrt(shape[-1])
            matrices = in_quickest_precision(torch.stack(directions).flatten(0, -3))
            updates = orthogonalised(matrices).to(weights[0].dtype).unflatten(0, (-1, *shape[:-2]))
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=size)
