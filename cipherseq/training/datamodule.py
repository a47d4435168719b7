"""Feeds Lightning: one stream of training batches, and each held-out split as a single item."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import torch
from lightning import LightningDataModule
from torch import Tensor, nn

from cipherseq.data.corpus import Corpus, Pair
from cipherseq.data.samplers import Example, Sampler
from cipherseq.markers import EOS, SPECIALS
from cipherseq.protocol import pad_rows
from cipherseq.search.forced import expected_of
from cipherseq.tokenizers.base import Tokenizer

DRAWN_AHEAD = 16


class Batch:
    """One rank's share of one optimiser step. Not a dataclass, so that Lightning does not search it."""

    def __init__(
        self, source: Tensor, target: Tensor, expected: Tensor, tokens: int, characters: int, share: float
    ) -> None:
        self.source = source  # [B, S]
        self.target = target  # [B, T], from BOS to EOS
        self.expected = expected  # [B, T - 1], with PAD where nothing is scored
        self.tokens, self.characters = tokens, characters  # that are scored
        self.share = share  # the summed loss is multiplied by this

    def to(self, device: torch.device, **_: Any) -> Self:
        non_blocking = device.type == "cuda"  # Apple's GPU would copy from memory that has since been freed
        self.source, self.target, self.expected = (
            ids.to(device, non_blocking=non_blocking) for ids in (self.source, self.target, self.expected)
        )
        return self


class HeldOut:
    """A loader whose one item is a whole split. The evaluator batches it and shares it among ranks."""

    def __init__(self, pairs: list[Pair], test_sets: dict[str, list[Pair]] | None = None) -> None:
        self.pairs, self.test_sets = pairs, test_sets or {}

    def __iter__(self) -> Iterator[Self]:
        yield self

    def __len__(self) -> int:
        return 1


@dataclass
class BatchStream:
    sampler: Sampler
    steps: range
    loss_per: str = "token"
    accumulate: int = 1
    rank: int = 0
    ranks: int = 1
    unscored: frozenset[int] = frozenset()  # target ids
    counts_tokens: bool = False  # as characters, since only some symbols are scored

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches()
        # Several at a time is faster, since each training step pushes this code out of the processor's cache.
        while ready := list(islice(batches, DRAWN_AHEAD)):
            yield from ready

    def _batches(self) -> Iterator[Batch]:
        parts = self.accumulate * self.ranks
        for step in self.steps:
            drawn = [self.sampler.draw(step * parts + part) for part in range(parts)]
            tokens = [sum(map(self._scored_tokens, examples)) for examples in drawn]
            # Lightning and DDP average over the parts. Dividing by the whole step's count instead gives
            # every token the same weight, however unequal the parts are.
            share = parts / (sum(tokens) if self.loss_per == "token" else sum(map(len, drawn)))
            for part in range(self.rank, parts, self.ranks):
                sources, targets, characters = zip(*drawn[part], strict=True)
                source, target = pad_rows(list(sources)), pad_rows(list(targets))
                target = target[:, :-1] if EOS in self.unscored else target  # its last column would teach nothing
                counts = tokens[part], tokens[part] if self.counts_tokens else sum(characters)
                yield Batch(source, target, expected_of(target, self.unscored), *counts, share)

    def _scored_tokens(self, example: Example) -> int:
        return len(example.target) - 1 - (sum(map(self.unscored.__contains__, example.target)) if self.unscored else 0)


class CorpusDataModule(LightningDataModule):
    def __init__(self, corpus: Corpus, sampler: Sampler, loss_per: str, unscored: frozenset[int]) -> None:
        super().__init__()
        self.corpus, self.sampler, self.loss_per, self.unscored = corpus, sampler, loss_per, unscored

    def train_dataloader(self) -> Iterable[Batch]:
        trainer = self.trainer
        assert trainer is not None
        steps = range(trainer.global_step, trainer.max_steps)
        return BatchStream(
            self.sampler,
            steps,
            self.loss_per,
            trainer.accumulate_grad_batches,
            trainer.global_rank,
            trainer.world_size,
            self.unscored,
            counts_tokens=bool(self.corpus.scored),
        )

    def val_dataloader(self) -> HeldOut:
        return HeldOut(self.corpus.validation)

    def test_dataloader(self) -> HeldOut:
        return HeldOut(self.corpus.test, self.corpus.test_sets)


class InputNoise(nn.Module):
    """Replaces a share of the decoder's input with random tokens. The markers and the padding stay.

    A model that cannot trust its own earlier tokens learns to read the source.
    A stand-in covers as many bytes as the token that it replaces, or every later position would shift.
    """

    stand_ins: Tensor  # the ids to draw from, with those of one width together
    first: Tensor  # [V] where each id's choices begin among them
    choices: Tensor  # [V] how many it has

    def __init__(self, share: float, tokenizer: Tokenizer, training_targets: Iterable[bytes]) -> None:
        super().__init__()
        self.share = share
        alphabet = set(b"".join(training_targets))
        pools = defaultdict(list)
        for token, piece in enumerate(tokenizer.pieces):
            usable = token >= SPECIALS and alphabet.issuperset(piece)
            pools[len(piece) if usable else -token].append(token)  # any other id has only itself
        stand_ins: list[int] = []
        first, choices = [0] * len(tokenizer), [0] * len(tokenizer)
        for pool in pools.values():
            for token in pool:
                first[token], choices[token] = len(stand_ins), len(pool)
            stand_ins += pool
        for name, table in (("stand_ins", stand_ins), ("first", first), ("choices", choices)):
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        """ids [B, T] -> [B, T]."""
        drawn = self.stand_ins[self.first[ids] + torch.randint_like(ids, 2**31) % self.choices[ids]]
        return torch.where(torch.rand(ids.shape, device=ids.device) < self.share, drawn, ids)
