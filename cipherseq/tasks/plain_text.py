"""Judges a deciphered line by the trigrams of the training text, which say nothing of the key.

Under a key with one wrong byte, every byte of one column is off by the same XOR, so undoing it makes the line far
likelier. Under a key that is wrong throughout, a byte's neighbours no longer help to predict it.
"""

import string
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from cipherseq.metrics.ngrams import MOST_TEXT, NgramModel
from cipherseq.values import Checked, Number

Trigrams = Annotated[str, Field(pattern="^([0-9a-f]{6})*$")]

# Letters and their case are judged apart, so that a line of capitals reads as well as any other.
LETTERS = bytes.maketrans(f"{string.ascii_uppercase}\t\r\n".encode(), f"{string.ascii_lowercase}   ".encode())
CASES = bytes(ord("A" if bytes([b]).isupper() else "a" if bytes([b]).islower() else " ") for b in range(256))
UNKNOWN = 256  # stands for a byte that is not to be judged, and for those beyond the line's ends
XORED = np.arange(256)[:, None] ^ np.arange(256)
TRIED_LINES = 200
ROWS = 10  # of a long line, that are searched for a wrong column
# All in nats. Two odd bytes, as in a name or an abbreviation, are never enough to condemn a column.
MOST_FROM_A_BYTE, COLUMN_ODDS, NOISE_ODDS = 8.0, 16.0, 12.0
ANY_KEY_ODDS = 1.0  # for a column, where no key is known and so any likelier one is a reason to doubt
FOREIGN_A_BYTE = 0.3  # what the neighbours may cost a byte in text of another kind. Noise costs over 1


class Scorer:
    """A trigram model of the bytes that `view` translates a text into."""

    def __init__(self, trigrams: Sequence[bytes], counts: Sequence[int], view: bytes) -> None:
        model = NgramModel([trigram.translate(view) for trigram in trigrams], 3, counts)
        size, seen_as = model.size, list(view)
        self.symbol = np.append(model.symbol[seen_as], size)
        self.within_symbol = model.within_symbol[seen_as].astype(np.float32)
        self.table = table = np.zeros((size + 1,) * 3, np.float32)  # a context ends at an unknown byte
        table[:, size, :size] = model.tables[0]
        table[size, :size, :size] = model.tables[1].reshape(size, size)
        table[:size, :size, :size] = model.tables[2].reshape(size, size, size)

    def help_of_neighbours(self, padded: np.ndarray) -> np.ndarray:
        """[L + 4] -> [L]: how much likelier each byte is after the two before it than by itself."""
        symbols = self.symbol[padded[:-2]]
        return self.table[symbols[:-2], symbols[1:-1], symbols[2:]] - self.table[-1, -1, symbols[2:]]

    def replacements(self, padded: np.ndarray) -> np.ndarray:
        """[L + 4] -> [L, 256]: the log-probability of the three trigrams at each place, with any byte put there."""
        s, table = self.symbol[padded], self.table
        scores = table[s[:-4], s[1:-3]] + table[s[1:-3], :, s[3:-1]] + table[:, s[3:-1], s[4:]].T
        return scores.take(self.symbol[:256], 1) + self.within_symbol


def padded(line: bytes, skipped: Sequence[int]) -> np.ndarray:
    """Runs of spaces are layout, and are skipped too."""
    text = np.full(len(line) + 4, UNKNOWN)
    text[2:-2] = np.frombuffer(line, np.uint8)
    spaces = np.frombuffer(line.translate(LETTERS), np.uint8) == ord(" ")
    text[3:-2][spaces[1:] & spaces[:-1]] = UNKNOWN
    text[2:-2][list(skipped)] = UNKNOWN
    return text


class PlainText(Checked):
    trigrams: list[Trigrams]  # in hex. Entry n has those that occur about 2^(n + 1) times
    column_odds: Number = COLUMN_ODDS
    noise_odds: Number = NOISE_ODDS

    @classmethod
    def fit(cls, lines: Sequence[bytes]) -> Self:
        """What occurs only once is left out: it adds little, and could spell out a rare name."""
        text = np.frombuffer(b" ".join(lines[:: 1 + sum(map(len, lines)) // MOST_TEXT]), np.uint8).astype(np.int32)
        codes, counts = np.unique(text[:-2] << 16 | text[1:-1] << 8 | text[2:], return_counts=True)
        levels = np.log2(counts).round()
        found = (codes[levels == level] for level in range(1, int(levels.max(initial=0)) + 1))
        return cls(trigrams=["".join(f"{code:06x}" for code in level) for level in found])

    def tolerating(self, lines: Sequence[bytes], period: int | None) -> Self:
        """Raises the odds that it takes, if these lines, which are right, need that. Tables and codes may."""
        lines = [line for line in lines if line][:TRIED_LINES]
        noise = [self.odds_of_noise(line) for line in lines]
        column = [self.odds_of_a_wrong_column(line, period) for line in lines if period]
        for_column, for_noise = (float(np.quantile([0, *odds], 0.99, method="lower")) for odds in (column, noise))
        return self.changed(column_odds=max(COLUMN_ODDS, for_column), noise_odds=max(NOISE_ODDS, for_noise))

    @cached_property
    def _scorers(self) -> tuple[Scorer, Scorer]:
        found = [(row[at : at + 6], 2 << n) for n, row in enumerate(self.trigrams) for at in range(0, len(row), 6)]
        trigrams, counts = [bytes.fromhex(trigram) for trigram, _ in found], [count for _, count in found]
        return Scorer(trigrams, counts, LETTERS), Scorer(trigrams, counts, CASES)

    def odds_of_noise(self, line: bytes) -> float:
        """The log-odds that the line's bytes come in no order."""
        helped = self._scorers[0].help_of_neighbours(padded(line, ())).clip(-MOST_FROM_A_BYTE)
        return -float(helped.sum()) - FOREIGN_A_BYTE * len(line)

    def odds_of_a_wrong_column(self, line: bytes, period: int, skipped: Sequence[int] = ()) -> float:
        """What XOR-ing one column can gain, beyond what a typical column gains, as all do in text of another kind."""
        line = line[: ROWS * period]
        text = padded(line, [offset for offset in skipped if offset < len(line)])
        letters, cases = self._scorers
        scores = letters.replacements(text) + cases.replacements(text)
        scores = scores.take(XORED[text[2:-2] % 256] + 256 * np.arange(len(line))[:, None])  # by XOR, and not by byte
        gains = np.zeros((len(line) + -len(line) % period, 256), np.float32)
        gains[: len(line)] = np.minimum(scores - scores[:, :1], MOST_FROM_A_BYTE) * (text[2:-2, None] != UNKNOWN)
        best = np.sort(gains.reshape(-1, period, 256).sum(0).max(1))
        return float(best[-1] - (best[(period - 1) // 2] if period > 1 else 0))

    def is_noise(self, line: bytes) -> bool:
        return self.odds_of_noise(line) > self.noise_odds

    def has_a_wrong_column(self, line: bytes, period: int, skipped: Sequence[int] = ()) -> bool:
        return self.odds_of_a_wrong_column(line, period, skipped) > self.column_odds
