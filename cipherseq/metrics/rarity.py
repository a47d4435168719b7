"""How rare a line's words are, for the analysis by word frequency."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

from cipherseq.metrics.scripts import words


def mean_word_ranks(training: Iterable[str], lines: Iterable[str]) -> list[float]:
    """The mean frequency rank in `training` of each line's words. An unseen word ranks last."""
    counts = Counter(word for line in training for word in words(line))
    ranks = {word: rank for rank, (word, _) in enumerate(counts.most_common(), start=1)}
    return [fmean([ranks.get(word, len(ranks) + 1) for word in words(line)] or [0]) for line in lines]
