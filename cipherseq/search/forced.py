"""The probability that a model gives to a target that it did not choose."""

import torch
from torch import Tensor

from cipherseq.markers import PAD
from cipherseq.protocol import Seq2Seq


@torch.inference_mode()
def forced_log_probability(model: Seq2Seq, source: Tensor, target: Tensor) -> Tensor:
    """source [B, S], target [B, T] from BOS to EOS -> [B]."""
    expected = target[:, 1:]
    log_probabilities = model.forward(source, target[:, :-1]).float().log_softmax(-1)
    chosen = log_probabilities.gather(2, expected.unsqueeze(2)).squeeze(2)
    return chosen.masked_fill(expected == PAD, 0).sum(1)
