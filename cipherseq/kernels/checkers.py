"""Runs a decoder over a guess, leaving out the settled start that can no longer change anything.

Under local attention a logit depends only on the tokens within the decoder's reach, so a pass may begin that far
before the first logit that is wanted.
"""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from cipherseq.kernels.guards import only_attends
from cipherseq.kernels.stack import FastStack
from cipherseq.models.base import Model
from cipherseq.models.blt import ByteLatentTransformer
from cipherseq.models.ensemble import Ensemble, mean_probability
from cipherseq.models.tagger import Tagger, Tags
from cipherseq.models.transformer import Transformer, positions_of
from cipherseq.nn.cache import Memory
from cipherseq.nn.stack import Stack
from cipherseq.patching.patcher import FixedPatcher
from cipherseq.search.parallel import GuessChecker


def start_for(first: int, *stacks: Stack) -> int:
    """The earliest column that can affect column `first`, through these stacks in turn."""
    if not all(stack.window and type(stack) is FastStack and only_attends(stack) for stack in stacks):
        return 0
    return max(0, first - sum((stack.window or 0) * len(stack.blocks) for stack in stacks))


@dataclass
class TransformerChecker:
    model: Transformer

    def encode(self, source: Tensor) -> Memory:
        return self.model.encode(source)

    def logits_from(self, encoded: Memory, target_in: Tensor, first: int) -> Tensor:
        model, start = self.model, start_for(first, self.model.decoder)
        ids, positions = target_in[:, start:], positions_of(target_in, model.target_advances)[:, start:]
        states = model.decoder(model.target_embedding(ids), positions, ids, encoded)
        return model.head(states[:, first - start :])


@dataclass
class BLTChecker:
    model: ByteLatentTransformer

    def encode(self, source: Tensor) -> Any:
        return self.model.encode(source)

    def logits_from(self, encoded: Any, target_in: Tensor, first: int) -> Tensor:
        model, side, start = self.model, self.model.target, 0
        if type(side.patcher) is FixedPatcher and model.by_character:  # other patches are found only from the start
            reached = start_for(first, side.stack, model.decoder, model.local_decoder.stack) - side.lookback
            period = math.lcm(side.patcher.longest, side.pool.slots)  # so that every byte keeps its patch and slot
            start = max(0, reached - 2 * side.patcher.longest) // period * period
        return model.decode(encoded, target_in[:, start:], start)[:, first - start :]


@dataclass
class TaggerChecker:
    model: Tagger

    def encode(self, source: Tensor) -> Tags:
        return self.model.start(source)

    def logits_from(self, encoded: Tags, target_in: Tensor, first: int) -> Tensor:
        return encoded.outputs(first, target_in.shape[1])


@dataclass
class EnsembleChecker:
    members: list[GuessChecker]

    def encode(self, source: Tensor) -> list[Any]:
        return [member.encode(source) for member in self.members]

    def logits_from(self, encoded: list[Any], target_in: Tensor, first: int) -> Tensor:
        parts = zip(self.members, encoded, strict=True)
        return mean_probability([member.logits_from(own, target_in, first) for member, own in parts])


def checker_for(model: Model) -> GuessChecker | None:
    """None for a model that must take steps: an LSTM, a user's own class, or one with `model.fused=false`."""
    if not model.caches:  # such a model may reach further back than its window
        return None
    if type(model) is Ensemble:
        members = [checker for member in model.members if (checker := checker_for(member))]
        return EnsembleChecker(members) if len(members) == len(model.members) else None
    if type(model) is Transformer and model.fused:
        return TransformerChecker(model)
    if type(model) is ByteLatentTransformer and model.fused:
        return BLTChecker(model)
    if type(model) is Tagger and model.fused:
        return TaggerChecker(model)
    return None
