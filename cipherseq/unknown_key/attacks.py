"""The classical attacks on a repeating XOR key, from cipher text alone.

They know what a model may know: the training text, and the range of the key's length. Both look for the likeliest
key, where a key of p bytes has the prior probability 256^-p.
"""

import math
from collections.abc import Sequence

import numpy as np

ORDER = 4
MOST_SYMBOLS = 63  # rarer bytes share one more symbol
MOST_TEXT = 4_000_000  # bytes; of a longer text, evenly spaced lines are counted
BEAM, CANDIDATES = 64, 32  # partial keys, and the bytes that are tried for the next place of each
MARGIN = 25  # nats; the search skips a period or a key byte that letter frequencies put this far behind the best
BYTE_COST = math.log(256)


class NgramModel:
    """Of bytes, with Witten-Bell interpolation."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        stride = 1 + sum(map(len, lines)) // MOST_TEXT
        text = np.frombuffer(b" ".join(lines[::stride]), np.uint8)
        frequencies = np.bincount(text, minlength=256)
        common = np.argsort(-frequencies, kind="stable")[: min(MOST_SYMBOLS, np.count_nonzero(frequencies))]
        self.size = size = len(common) + 1
        self.symbol = np.full(256, len(common))
        self.symbol[common] = np.arange(len(common))
        self.within_symbol = -np.log(np.bincount(self.symbol))[self.symbol]  # [256] log-probabilities
        self.tables = []  # for each n, the log-probability of an n-gram's last symbol, by the n-gram's code
        symbols, lower = self.symbol[text], np.full((1, size), 1 / size, np.float32)
        for n in range(1, ORDER + 1):
            counts = np.bincount(self.codes(symbols, n), minlength=size**n).astype(np.float32).reshape(-1, *lower.shape)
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
            total += table[self.codes(symbols if n == ORDER else symbols[:, :n], n)].sum(-1)
        return total


def column_scores(cipher: np.ndarray, model: NgramModel, periods: range) -> list[np.ndarray]:
    """For each period, [period, 256]: the log-probability of a column's letters under each key byte."""
    letters = (model.tables[0][model.symbol] + model.within_symbol).astype(np.float32)
    by_key = letters[np.arange(256)[:, None] ^ np.arange(256)][cipher]
    lengths = dict.fromkeys(min(period, len(cipher)) for period in periods)  # the rest of a longer key is never used
    return [np.stack([by_key[place::length].sum(0) for place in range(length)]) for length in lengths]


def best_score(columns: np.ndarray) -> float:
    return float((columns.max(1) - BYTE_COST).sum())


def frequency_attack(line: bytes, model: NgramModel, periods: range) -> bytes:
    """The likeliest key if letters are independent, so that each key byte can be chosen by itself."""
    columns = max(column_scores(np.frombuffer(line, np.uint8), model, periods), key=best_score)
    return bytes(columns.argmax(1).tolist())


def beam_of_keys(cipher: np.ndarray, model: NgramModel, columns: np.ndarray) -> np.ndarray:
    """-> [keys, period]. Each further key byte is judged by its letters, given those in the columns before them."""
    period = len(columns)
    keys, totals = np.zeros((1, 0), int), np.zeros(1)
    contexts = np.zeros((1, len(cipher[::period])), int)  # [keys, rows] the code of the latest symbols
    for place, scores in enumerate(columns):
        tried = np.argsort(-scores, kind="stable")[:CANDIDATES]
        tried = tried[scores[tried] > scores.max() - MARGIN]
        plain = tried[:, None] ^ cipher[place::period]  # [tried, rows]
        codes = contexts[:, None, : plain.shape[1]] * model.size + model.symbol[plain]
        gains = model.tables[min(place, ORDER - 1)][codes].sum(-1) + model.within_symbol[plain].sum(-1)
        extended = totals[:, None] + gains
        old, new = np.divmod(np.argsort(-extended, axis=None)[:BEAM], len(tried))
        keys, totals = np.column_stack([keys[old], tried[new]]), extended[old, new]
        contexts = codes[old, new] % model.size ** (ORDER - 1)
    return keys


def ngram_attack(line: bytes, model: NgramModel, periods: range) -> bytes:
    """The likeliest key under the n-gram model, as far as a beam search for each period finds it."""
    cipher, found = np.frombuffer(line, np.uint8), []
    candidates = column_scores(cipher, model, periods)
    least = max(map(best_score, candidates)) - MARGIN
    for columns in (columns for columns in candidates if best_score(columns) > least):
        keys, period = beam_of_keys(cipher, model, columns), len(columns)
        scores = model.log_probability(cipher ^ keys[:, np.arange(len(cipher)) % period]) - period * BYTE_COST
        found.append((scores.max(), bytes(keys[scores.argmax()].tolist())))
    return max(found)[1]
