"""What training minimises. An objective is a function of the model and a batch, and is chosen by `recipe/objective`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.errors import require
from cipherseq.markers import PAD


class Inputs(NamedTuple):
    """One batch, as an objective gets it."""

    source: Tensor  # [B, S]
    target_in: Tensor  # [B, T] from BOS on, with any input noise
    expected: Tensor  # [B, T] the token after each, or PAD where none is scored
    label_smoothing: float


Logits = Callable[[Tensor, Tensor], Tensor]  # the model: (source, target_in) -> [B, T, V]
Losses = tuple[Tensor, Tensor]  # the loss to train on, and the plain cross-entropy for the curves. Both are sums
Objective = Callable[[Logits, Inputs], Losses]


def summed_loss(logits: Tensor, expected: Tensor, label_smoothing: float = 0.0) -> Losses:
    """logits [B, T, V] and expected [B, T], summed without PAD."""
    log_probabilities, expected = logits.flatten(0, 1).float().log_softmax(-1), expected.flatten()
    nats = F.nll_loss(log_probabilities, expected, ignore_index=PAD, reduction="sum")
    if not label_smoothing:
        return nats, nats
    uniform = -(log_probabilities.sum(-1) * (expected != PAD)).sum() / logits.shape[-1]
    return torch.lerp(nats, uniform, label_smoothing), nats


def cross_entropy(model: Logits, batch: Inputs) -> Losses:
    return summed_loss(model(batch.source, batch.target_in), batch.expected, batch.label_smoothing)


def r_drop(model: Logits, batch: Inputs, weight: float = 3.0) -> Losses:
    """Liang et al. (2021): each line twice under dropout, and the symmetric KL divergence between the two passes."""
    logits = model(batch.source.repeat(2, 1), batch.target_in.repeat(2, 1)).float()
    loss, nats = summed_loss(logits, batch.expected.repeat(2, 1), batch.label_smoothing)
    # KL(p, q) + KL(q, p) = sum (p - q)(log p - log q). The logits can stand for the logs, since p - q sums to 0.
    (p, q), (log_p, log_q) = logits.softmax(-1).chunk(2), logits.chunk(2)
    both_ways = ((p - q) * (log_p - log_q)).sum(-1)  # [B, T]
    return (loss + weight * both_ways[batch.expected != PAD].sum() / 2) / 2, nats / 2


def check_objective(objective: Objective, model: Logits, batch: Inputs) -> None:
    """A sum doubles with its batch. A mean would be divided by the tokens a second time."""
    doubled = Inputs(batch.source.repeat(2, 1), batch.target_in.repeat(2, 1), batch.expected.repeat(2, 1), 0.0)
    once, twice = objective(model, batch), objective(model, doubled)
    require(
        isinstance(once, tuple) and [getattr(one, "ndim", None) for one in once] == [0, 0],
        "An objective returns two tensors of one number each, as `summed_loss` does: the loss and the cross-entropy.",
    )
    require(
        not any(abs(two) < 1.5 * abs(one) for one, two in zip(once, twice, strict=True)),
        "An objective returns sums over the batch's tokens, and this one returns a mean. Use `summed_loss`.",
    )
