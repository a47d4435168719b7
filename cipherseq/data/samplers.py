"""Training batches as a pure function of the seed and the batch's number.

Nothing is carried from one batch to the next, so a resumed run and every rank of a distributed one can
draw exactly the batch that they need.
"""

import random
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from cipherseq.data.corpus import Pair
from cipherseq.data.store import MappedRows, StoredRow
from cipherseq.tokenizers.pair import TokenizerPair

OPENING_EVERY = 16


class Example(NamedTuple):
    source: list[int]  # with its opening marker and EOS
    target: list[int]  # with BOS and EOS
    characters: int  # of the target


class Sampler(Protocol):
    batches_per_epoch: float

    def draw(self, number: int) -> list[Example]: ...


def count_characters(line: bytes) -> int:
    return len(line.decode(errors="replace"))


def padded_length(example: StoredRow) -> int:
    return max(map(len, example[:2]))


def make_example(pair: Pair, tokenizers: TokenizerPair) -> Example:
    return Example(tokenizers.source_ids(pair[0]), tokenizers.target_ids(pair[1]), count_characters(pair[1]))


@dataclass(frozen=True)
class Examples(Sequence[Example]):
    """Tokenized as they are drawn, since a short run sees only a few of them."""

    pairs: Sequence[Pair]
    tokenizers: TokenizerPair

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: Any) -> Any:
        return make_example(self.pairs[index], self.tokenizers)


def within_budget(
    order: Sequence[int], lengths: Sequence[int], rows: int | None, tokens: int | None
) -> list[list[int]]:
    """Cut `order` into batches of at most `rows` rows and `tokens` padded tokens. No row is left out."""
    batches: list[list[int]] = []
    longest = 0
    for index in order:
        longest = max(longest, lengths[index])
        if not batches or len(batches[-1]) == rows or (tokens and (len(batches[-1]) + 1) * longest > tokens):
            batches.append([])
            longest = lengths[index]
        batches[-1].append(index)
    return batches


def token_rows(tokenizers: TokenizerPair, pairs: list[Pair]) -> list[StoredRow]:
    examples = (make_example(pair, tokenizers) for pair in pairs)
    return [(*example, padded_length(example)) for example in examples]


def tokenized(pairs: Sequence[Pair], tokenizers: TokenizerPair) -> tuple[Sequence[StoredRow], np.ndarray]:
    """A row for each pair that begins with its example's fields, and the length of each in a batch."""
    if not isinstance(pairs, MappedRows):
        examples = Examples(pairs, tokenizers)
        return examples, np.fromiter(map(padded_length, examples), np.int32)
    ids = pa.list_(pa.uint16() if max(len(tokenizers.source), len(tokenizers.target)) <= 2**16 else pa.int32())
    schema = pa.schema({"source": ids, "target": ids, "characters": pa.int32(), "length": pa.int32()})
    rows = pairs.derive(("tokens", tokenizers.identity()), partial(token_rows, tokenizers), "Tokenizing", schema)
    return rows, rows.numbers(lambda block: block["length"])


def batch_starts(lengths: np.ndarray, rows: int | None, tokens: int | None) -> Sequence[int]:
    """Where `within_budget` would cut these lengths, and the end. Under a token budget they must be ascending."""
    if not tokens:
        return np.append(np.arange(0, len(lengths), rows), len(lengths)).data
    starts = [0]
    while (start := starts[-1]) < len(lengths):
        counts = range(1, min(rows or tokens, len(lengths) - start) + 1)
        starts.append(start + max(1, bisect_right(counts, tokens, key=lambda n: n * int(lengths[start + n - 1]))))
    return starts


def shuffler(seed: int, epoch: int, large: bool) -> Callable[[int], np.ndarray]:
    """A function from n to a permutation. Python's generator is too slow for a large corpus."""
    if large:
        return np.random.RandomState(np.random.MT19937([seed, epoch])).permutation  # NumPy will never change it
    rng = random.Random(f"epoch {seed} {epoch}")
    return lambda count: np.array(rng.sample(range(count), count))


class EpochSampler:
    """Every row once an epoch. If their `lengths` are given, a batch holds rows of similar length."""

    def __init__(
        self,
        rows: Sequence[StoredRow],
        lengths: np.ndarray | None,
        seed: int,
        size: int | None,
        tokens: int | None,
        large: bool = False,
    ) -> None:
        self.rows, self.lengths, self.seed, self.large = rows, lengths, seed, large
        self.starts = batch_starts(np.zeros(len(rows)) if lengths is None else np.sort(lengths), size, tokens)
        self.batches_per_epoch: float = len(self.starts) - 1
        self.epoch = -1

    def _plan(self, epoch: int) -> None:
        shuffled, count = shuffler(self.seed, epoch, self.large), len(self.starts) - 1
        self.epoch, self.order, self.batches = epoch, shuffled(len(self.rows)), np.arange(count)
        if self.lengths is not None:
            self.order, self.batches = self.order[self.lengths[self.order].argsort(kind="stable")], shuffled(count)

    def draw(self, number: int) -> list[Example]:
        epoch, place = divmod(number, len(self.starts) - 1)
        if epoch != self.epoch:
            self._plan(epoch)
        batch = int(self.batches[place])
        indexes = self.order[self.starts[batch] : self.starts[batch + 1]].tolist()
        return [Example(*self.rows[index][:3]) for index in indexes]


def starts_of(pairs: Sequence[Pair], side: int) -> np.ndarray:
    """Where each line of that side would begin if they were laid end to end, and where the last would end."""
    if isinstance(pairs, MappedRows):
        from pyarrow.compute import binary_length  # slow to import

        lengths = pairs.numbers(lambda block: binary_length(block.column(side)))
    else:
        lengths = np.array([len(pair[side]) for pair in pairs])
    return np.append(0, lengths.cumsum(dtype=np.int64))


class WindowSampler:
    """Windows of a text whose passages are joined into a ring. Each epoch cuts it at other places.

    A window's source is the byte before it. One in OPENING_EVERY begins a passage instead, and has none.
    """

    def __init__(self, passages: Sequence[Pair], tokenizers: TokenizerPair, seed: int, length: int, size: int) -> None:
        self.passages, self.tokenizers, self.seed, self.length, self.size = passages, tokenizers, seed, length, size
        self.starts = starts_of(passages, 1)
        self.windows = max(1, int(self.starts[-1]) // length)  # in an epoch
        self.batches_per_epoch = self.windows / size
        self.epoch = -1

    def _offset(self, number: int) -> int:
        epoch, place = divmod(number, self.windows)
        if epoch != self.epoch:
            shuffled = shuffler(self.seed, epoch, large=True)
            self.epoch, self.shift, self.order = epoch, shuffled(self.length)[0], shuffled(self.windows)
        return int(self.order[place] * self.length + self.shift) % int(self.starts[-1])

    def _window(self, number: int) -> Pair:
        offset = self._offset(number)
        passage, has_source = int(self.starts.searchsorted(offset, "right")) - 1, number % OPENING_EVERY > 0
        text = self.passages[passage][1][(offset - self.starts[passage]) * has_source :]
        while len(text) <= self.length:
            passage = (passage + 1) % len(self.passages)
            text += self.passages[passage][1]
        return text[:has_source], text[has_source:][: self.length]

    def draw(self, number: int) -> list[Example]:
        first = number * self.size
        return [make_example(self._window(one), self.tokenizers) for one in range(first, first + self.size)]
