"""Greedy search: take the likeliest next token, feed it back in, and stop at EOS."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cipherseq.markers import BOS, EOS
from cipherseq.protocol import Seq2Seq
from cipherseq.search.hypothesis import Hypothesis, next_log_probabilities


@torch.inference_mode()
def greedy_search(model: Seq2Seq, source: Tensor, limits: Sequence[int]) -> list[Hypothesis]:
    """source [B, S] and the most steps for each row -> one hypothesis a row."""
    state = model.start(source)
    tokens = source.new_full((len(source),), BOS)
    emitted: list[list[int]] = [[] for _ in limits]
    totals = [0.0] * len(limits)
    going = list(range(len(limits)))
    while going:
        logits, state = model.step(tokens, state)
        best, tokens = next_log_probabilities(logits).max(-1)
        for row in going:
            emitted[row].append(int(tokens[row]))
            totals[row] += float(best[row])
        going = [row for row in going if emitted[row][-1] != EOS and len(emitted[row]) < limits[row]]
    return [Hypothesis.from_emitted(*found) for found in zip(emitted, totals, strict=True)]
