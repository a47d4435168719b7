"""Batches of a corpus too large for Python's lists: its tokens stay on disk, and an epoch's order is one array."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from cipherseq.data.batches import Example, Examples, make_example, padded_length
from cipherseq.data.corpus import Pair
from cipherseq.data.mapped import MappedRows, Row
from cipherseq.tokenizers.pair import TokenizerPair


def token_rows(tokenizers: TokenizerPair, pairs: list[Pair]) -> list[Row]:
    examples = (make_example(pair, tokenizers) for pair in pairs)
    return [(*example, padded_length(example)) for example in examples]


def tokenized(pairs: Sequence[Pair], tokenizers: TokenizerPair) -> tuple[Sequence[Row], np.ndarray]:
    """A row for each pair that begins with its example's fields, and the length of each in a batch."""
    if not isinstance(pairs, MappedRows):
        examples = Examples(pairs, tokenizers)
        return examples, np.fromiter(map(padded_length, examples), np.int32)
    ids = pa.list_(pa.uint16() if max(len(tokenizers.source), len(tokenizers.target)) <= 2**16 else pa.int32())
    schema = pa.schema({"source": ids, "target": ids, "characters": pa.int32(), "length": pa.int32()})
    rows = pairs.derive(("tokens", tokenizers.to_data()), partial(token_rows, tokenizers), "Tokenizing", schema)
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


class LargeEpochSampler:
    """What `EpochSampler` does, in another random order."""

    def __init__(
        self, rows: Sequence[Row], lengths: np.ndarray, seed: int, size: int | None, tokens: int | None, bucketed: bool
    ) -> None:
        self.rows, self.lengths, self.seed = rows, lengths, seed
        self.bucketed = bucketed or tokens is not None
        self.starts = batch_starts(np.sort(lengths), size, tokens)
        self.batches_per_epoch: float = len(self.starts) - 1
        self.epoch = -1

    def _plan(self, epoch: int) -> None:
        rng = np.random.RandomState(np.random.MT19937([self.seed, epoch]))  # NumPy will never change this one's stream
        self.order = rng.permutation(len(self.rows))
        self.batches = np.arange(len(self.starts) - 1)
        if self.bucketed:
            self.order = self.order[self.lengths[self.order].argsort(kind="stable")]
            rng.shuffle(self.batches)
        self.epoch = epoch

    def draw(self, number: int) -> list[Example]:
        epoch, place = divmod(number, len(self.starts) - 1)
        if epoch != self.epoch:
            self._plan(epoch)
        batch = int(self.batches[place])
        indexes = self.order[self.starts[batch] : self.starts[batch + 1]].tolist()
        return [Example(*self.rows[index][:3]) for index in indexes]
