"""Beam search. With a beam of 1 it gives what the shorter loop in `greedy.py` gives."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cipherseq.markers import BOS, EOS
from cipherseq.protocol import Seq2Seq, select_rows
from cipherseq.search.hypothesis import Hypothesis, next_log_probabilities

# Dropping rows copies the caches, so wait until this share of the sources has finished.
DROP_SHARE = 0.25


class Ending(NamedTuple):
    score: float
    log_probability: float
    step: int
    row: int


def follow_back(trail: list[tuple[list[int], list[int]]], ending: Ending) -> Hypothesis:
    """Read a hypothesis off the (tokens, parent rows) that each step left behind."""
    tokens, row = [], ending.row
    for step in range(ending.step, -1, -1):
        tokens.append(trail[step][0][row])
        row = trail[step][1][row]
    return Hypothesis.from_emitted(tokens[::-1], ending.log_probability)


@torch.inference_mode()
def beam_search(
    model: Seq2Seq,
    source: Tensor,
    limits: Sequence[int],
    beam: int = 1,
    n_best: int = 1,
    length_penalty: float = 0.0,
) -> list[list[Hypothesis]]:
    """source [B, S] and the most steps for each row -> up to `n_best` hypotheses a row, best first.

    A hypothesis leaves the beam at EOS. A row stops once no live hypothesis could still enter its n-best
    list, so the best result does not depend on `n_best`.
    """
    device = source.device
    state = model.start(source)
    active = list(range(len(source)))  # the source behind each row of `totals`
    limit = torch.tensor(limits, device=device)
    totals = torch.zeros(len(source), 1, device=device)  # [B, live] log-probabilities
    to_beat = torch.full((len(source),), -math.inf, device=device)  # the n-th best finished score
    tokens = torch.full((len(source),), BOS, device=device)
    trail_rows = torch.arange(len(source), device=device)  # where each live row stands in the trail
    trail: list[tuple[list[int], list[int]]] = []
    endings: list[list[Ending]] = [[] for _ in active]

    for step in range(max(limits)):
        logits, state = model.step(tokens, state)
        log_probabilities = next_log_probabilities(logits)
        live, vocabulary = totals.shape[1], logits.shape[1]
        candidates = (totals.view(-1, 1) + log_probabilities).view(len(active), -1)
        totals, choices = candidates.topk(min(beam, candidates.shape[1]))
        tokens = choices % vocabulary
        parents = choices // vocabulary + live * torch.arange(len(active), device=device).unsqueeze(1)
        trail.append((tokens.flatten().tolist(), trail_rows[parents].flatten().tolist()))
        trail_rows = torch.arange(tokens.numel(), device=device)

        ends = ((tokens == EOS) | (limit == step + 1).unsqueeze(1)) & (totals > -math.inf)
        for row, column in ends.nonzero().tolist():
            total, best = float(totals[row, column]), endings[active[row]]
            best.append(Ending(total / (step + 1) ** length_penalty, total, step, row * ends.shape[1] + column))
            best.sort(key=lambda ending: -ending.score)
            del best[n_best:]
            if len(best) == n_best:
                to_beat[row] = best[-1].score
        totals = totals.masked_fill(ends, -math.inf)

        # Log-probabilities only fall, so the best score still in reach is today's at the full length.
        going = totals.amax(1) / limit**length_penalty > to_beat
        totals = totals.masked_fill(~going.unsqueeze(1), -math.inf)
        tokens = tokens.masked_fill(totals == -math.inf, EOS)  # dead rows must never feed in PAD or BOS
        kept = going.nonzero().squeeze(1)
        if len(kept) == 0:
            break
        if len(kept) <= len(active) * (1 - DROP_SHARE):
            state = select_rows(state, parents[kept].flatten())
            trail_rows = trail_rows.view_as(tokens)[kept].flatten()
            totals, tokens, limit, to_beat = totals[kept], tokens[kept], limit[kept], to_beat[kept]
            active = [active[row] for row in kept.tolist()]
        elif beam > 1:
            state = select_rows(state, parents.flatten())
        tokens = tokens.flatten()
    return [[follow_back(trail, ending) for ending in best] for best in endings]
