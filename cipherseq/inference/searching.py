"""Sends each line through the cheapest search that gives its result: in parallel, by steps, or with a beam."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch

from cipherseq.data.samplers import within_budget
from cipherseq.errors import require
from cipherseq.kernels.threads import THREADS
from cipherseq.limits import check_search
from cipherseq.markers import SPECIALS
from cipherseq.models.base import Model
from cipherseq.models.blt import ByteLatentTransformer
from cipherseq.models.ensemble import Ensemble
from cipherseq.models.tagger import Tagger
from cipherseq.models.transformer import Transformer
from cipherseq.protocol import pad_rows
from cipherseq.search.beam import beam_search
from cipherseq.search.greedy import greedy_search
from cipherseq.search.hypothesis import Hypothesis
from cipherseq.search.parallel import Draft, GuessChecker, first_draft, passes
from cipherseq.search.uncached import Uncached
from cipherseq.tasks.protocol import LENGTH_PENALTY

# Batches are sized by tokens, so memory stays level whatever the line length.
STEPWISE_TOKENS = 65_536
STEPWISE_ROWS = 2_048
PARALLEL_TOKENS = 4_096

# What steps cost, measured in tokens checked by a parallel pass. No clock is read, so a result can be repeated.
COST_OF_A_TOKEN = 2.5
COST_OF_A_STEP = 48
STAKE = 0.03  # the share of that cost which may be lost in finding out that passes do not pay
FEWEST_PASSES, MOST_PASSES = 3, 24


class Line(NamedTuple):
    ids: list[int]  # of the source
    length: int  # of the source, in bytes
    limit: int  # the most tokens of output


Unbeatable = dict[bytes, Hypothesis]  # by source: the outputs that no search with these weights can better


def takes_passes(model: Model) -> bool:
    """Not an LSTM, whose pass is a loop of steps, and not a user's class, whose `forward` may be another."""
    if type(model) is Ensemble:
        return all(map(takes_passes, model.members))
    return type(model) in (Transformer, ByteLatentTransformer, Tagger) and model.fused and model.caches


@dataclass(frozen=True)
class Search:
    beam: int = 1
    n_best: int = 1
    length_penalty: float = LENGTH_PENALTY
    batch_size: int | None = None  # the most lines at once
    stepwise: bool = False  # even where whole-line passes would be faster
    max_length: int | None = None  # in tokens, in the place of the limit that follows from the training pairs

    def __post_init__(self) -> None:
        check_search(self.beam, self.n_best, self.max_length)
        penalty = self.length_penalty
        require(0 <= penalty <= 10, f"The length penalty must be between 0 and 10, not {penalty}.")


@dataclass
class Searcher:
    model: Model
    device: torch.device
    search: Search

    def stepwise(self, lines: Sequence[Line]) -> list[list[Hypothesis]]:
        found: dict[int, list[Hypothesis]] = {}
        model, search = self.model if self.model.caches else Uncached(self.model), self.search
        for batch in self._stepwise_batches(lines):
            THREADS.fit()
            source = pad_rows([lines[index].ids for index in batch], self.device)
            limits = [lines[index].limit for index in batch]
            if search.beam == 1 and not self.model.fused:
                searched = [[best] for best in greedy_search(model, source, limits)]
            else:  # a beam of 1 is greedy search, and it drops the rows that have finished
                searched = beam_search(model, source, limits, search.beam, search.n_best, search.length_penalty)
            found.update(zip(batch, searched, strict=True))
        return [found[index] for index in range(len(lines))]

    def in_parallel(self, lines: Sequence[Line], widths: Sequence[int]) -> list[list[Hypothesis]]:
        """For outputs as long as their sources, in tokens of these widths. What passes leave open goes by steps."""
        found = {
            index: [draft.hypothesis()]
            for index, draft in self._drafts(lines, widths).items()
            if draft.done and (self.search.beam == 1 or draft.beats_every_other_output(self.search.length_penalty))
        }
        rest = [index for index in range(len(lines)) if index not in found]
        found.update(zip(rest, self.stepwise([lines[index] for index in rest]), strict=True))
        return [found[index] for index in range(len(lines))]

    def _stepwise_batches(self, lines: Sequence[Line]) -> list[list[int]]:
        lengths = [len(line.ids) for line in lines]
        order = sorted(range(len(lines)), key=lambda index: -lengths[index])
        tokens = STEPWISE_TOKENS if self.model.caches else PARALLEL_TOKENS // self.search.beam
        return within_budget(
            order, lengths, self.search.batch_size or max(1, STEPWISE_ROWS // self.search.beam), tokens
        )

    def _drafts(self, lines: Sequence[Line], widths: Sequence[int]) -> dict[int, Draft]:
        """Keeps an account: a pass costs its tokens, and a settled line earns what its steps would have cost."""
        checker, fillers = cast(GuessChecker, self.model), [t for t in range(SPECIALS, len(widths)) if widths[t] == 1]
        if not takes_passes(self.model) or not fillers or not lines or self.search.n_best > 1:
            return {}
        uneven = widths if max(widths) > 1 else None
        lengths = [line.length + 1 for line in lines]
        steps = sum(lengths[batch[0]] for batch in self._stepwise_batches(lines))
        worth = COST_OF_A_TOKEN + COST_OF_A_STEP * steps / sum(lengths)  # of one token
        balance = STAKE * worth * sum(lengths)
        order = sorted(range(len(lines)), key=lengths.__getitem__)
        trial = within_budget(order, lengths, self.search.batch_size, min(PARALLEL_TOKENS, int(balance / 4) + 1))[0]
        drafts: dict[int, Draft] = {}
        for batch in [trial, *within_budget(order[len(trial) :], lengths, self.search.batch_size, PARALLEL_TOKENS)]:
            own = [
                first_draft(lines[index].length, lines[index].limit, fillers[len(fillers) // 2], uneven)
                for index in batch
            ]
            THREADS.fit()
            source = pad_rows([lines[index].ids for index in batch], self.device)
            for number, tokens in enumerate(passes(checker, source, own, rivals=self.search.beam > 1), start=1):
                balance -= tokens
                expected = balance + worth * sum(draft.settled for draft in own)
                if number >= MOST_PASSES or (number >= FEWEST_PASSES and expected < 0):
                    break
            drafts.update(zip(batch, own, strict=True))
            balance += worth * sum(draft.settled for draft in own if draft.done)
            if balance < 0:
                break
        return drafts
