"""A language model that only counts. It is the floor for a trained one, and it guides the attacks on a key."""

import math
from collections.abc import Sequence

import numpy as np

MOST_SYMBOLS = 63  # rarer bytes share one more symbol
MOST_TEXT = 4_000_000  # bytes; of a longer text, evenly spaced lines are counted
FLOOR_ORDER = 3


class NgramModel:
    """Of bytes, with Witten-Bell interpolation."""

    def __init__(self, lines: Sequence[bytes], order: int, times: Sequence[int] | None = None) -> None:
        """With `times`, each line is one n-gram, which was seen that often."""
        stride = 1 + sum(map(len, lines)) // MOST_TEXT
        text = np.frombuffer(b" ".join(lines[::stride]), np.uint8)
        weights = np.ones(len(text), np.float32)  # of the n-grams that end at each byte
        if times is not None:
            weights[:] = 0
            weights[order - 1 :: order + 1] = times[::stride]
        frequencies = np.bincount(text, weights, 256)
        common = np.argsort(-frequencies, kind="stable")[: min(MOST_SYMBOLS, np.count_nonzero(frequencies))]
        self.size = size = len(common) + 1
        self.symbol = np.full(256, len(common))
        self.symbol[common] = np.arange(len(common))
        self.within_symbol = -np.log(np.bincount(self.symbol))[self.symbol]  # [256] log-probabilities
        self.tables = []  # for each n, the log-probability of an n-gram's last symbol, by the n-gram's code
        symbols, lower = self.symbol[text], np.full((1, size), 1 / size, np.float32)
        for n in range(1, order + 1):
            sums = np.bincount(self.codes(symbols, n), weights[n - 1 :], size**n)
            counts = sums.astype(np.float32).reshape(-1, *lower.shape)
            kinds = np.count_nonzero(counts, -1)[..., None].clip(1).astype(np.float32)
            lower = ((counts + kinds * lower) / (counts.sum(-1, keepdims=True) + kinds)).reshape(-1, size)
            self.tables.append(np.log(lower).ravel())

    def codes(self, symbols: np.ndarray, n: int) -> np.ndarray:
        """[..., L] -> [..., L - n + 1]: each n-gram as one number."""
        count = max(0, symbols.shape[-1] - n + 1)
        return np.ravel_multi_index([symbols[..., i : i + count] for i in range(n)], [self.size] * n)

    def log_probability(self, texts: np.ndarray) -> np.ndarray:
        """Bytes [N, L] -> [N]."""
        symbols, total = self.symbol[texts], self.within_symbol[texts].sum(-1)
        for n, table in enumerate(self.tables, start=1):  # the first few bytes have shorter contexts
            total += table[self.codes(symbols if n == len(self.tables) else symbols[:, :n], n)].sum(-1)
        return total


def ngram_floor(train: Sequence[tuple[bytes, bytes]], test: Sequence[tuple[bytes, bytes]]) -> dict[str, float]:
    model, texts = NgramModel([text for _, text in train], FLOOR_ORDER), [text for _, text in test]
    nats = -sum(float(model.log_probability(np.frombuffer(text, np.uint8)[None])[0]) for text in texts)
    nats /= sum(len(text.decode(errors="replace")) for text in texts)
    return {"bits_per_char": nats / math.log(2), "nats_per_char": nats}
