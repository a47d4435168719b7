"""The probability that a model gives to a target that it did not choose."""

from collections.abc import Collection

import torch
from torch import Tensor

from cipherseq.markers import PAD
from cipherseq.protocol import Seq2Seq


def expected_of(target: Tensor, unscored: Collection[int] = ()) -> Tensor:
    """target [B, T] from BOS on -> [B, T - 1]: the token to predict at each place, or PAD where none counts."""
    expected = target[:, 1:]
    return expected.masked_fill(torch.isin(expected, target.new_tensor(list(unscored))), PAD) if unscored else expected


@torch.inference_mode()
def forced_scores(
    model: Seq2Seq, source: Tensor, target: Tensor, unscored: Collection[int] = ()
) -> tuple[Tensor, Tensor, Tensor]:
    """source [B, S], target [B, T] -> each line's log-probability, its scored tokens, and those that rank first."""
    expected = expected_of(target, unscored)
    log_probabilities, scored = model.forward(source, target[:, :-1]).float().log_softmax(-1), expected != PAD
    chosen = log_probabilities.gather(2, expected.unsqueeze(2)).squeeze(2)
    rivals = log_probabilities.scatter_(2, expected.unsqueeze(2), -torch.inf).amax(2)
    return chosen.masked_fill(~scored, 0).sum(1), scored.sum(1), (scored & (chosen > rivals)).sum(1)
