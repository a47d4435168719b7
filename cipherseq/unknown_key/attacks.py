"""The classical attacks on a repeating XOR key, from cipher text alone.

They know what a model may know: the training text, and the range of the key's length. Both look for the likeliest
key, where a key of p bytes has the prior probability 256^-p.
"""

import math

import numpy as np

from cipherseq.metrics.ngrams import NgramModel

ORDER = 4
BEAM, CANDIDATES = 64, 32  # partial keys, and the bytes that are tried for the next place of each
MARGIN = 25  # nats; the search skips a period or a key byte that letter frequencies put this far behind the best
BYTE_COST = math.log(256)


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
