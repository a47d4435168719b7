"""What counts as a word, in scripts with spaces and without them, and how rare a line's words are."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from statistics import fmean

import regex

CHINESE = r"\p{Han}"
UNSPACED = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--[{CHINESE}{UNSPACED}]]"
# Python's own \w leaves out combining marks, which are the vowels of many scripts.
WORD = regex.compile(rf"(?V1){SPACED_LETTER}[{SPACED_LETTER}\p{{M}}\u200c\u200d]*|[\p{{L}}\p{{N}}]\p{{M}}*")
ASCII_WORD = re.compile("[a-z0-9]+")  # the same, several times as fast
SENTENCE, SHORT_WORD = 4, 2.5  # the fewest words, and the least that they have of letters on average


@lru_cache(maxsize=4096)  # each kind of ROUGE asks again, for each search and each floor
def words(text: str) -> list[str]:
    """Lower-cased runs of letters, their marks and digits. In a script without spaces, each letter is a word."""
    return (ASCII_WORD if text.isascii() else WORD).findall(text.lower())


def are_sentences(lines: Sequence[str]) -> bool:
    """Whether most have several words. Single sounds or letters with spaces between them are none."""

    def is_sentence(line: str) -> bool:
        spaced = regex.sub(r"[\u0300-\u036f\p{Lm}\d]", "", line).split()
        unspaced = regex.findall(f"[{CHINESE}{UNSPACED}]", line)
        return len(unspaced) >= 2 * SENTENCE or (len(spaced) >= SENTENCE and fmean(map(len, spaced)) >= SHORT_WORD)

    return 2 * sum(map(is_sentence, lines)) > len(lines)


def bleu_tokenizer_for(references: Iterable[str], asked: str = "auto") -> str:
    """sacreBLEU's default splits only at spaces and ASCII marks, so it takes a Chinese sentence for one word."""
    if asked != "auto":
        return asked
    sample = "".join(line[:200] for line in islice(references, 1_000))
    letters, chinese, others = (len(regex.findall(f"[{kind}]", sample)) for kind in (r"\p{L}", CHINESE, UNSPACED))
    return "13a" if chinese + others <= 0.2 * letters else "zh" if others < 0.1 * chinese else "char"


def mean_word_ranks(training: Iterable[str], lines: Iterable[str]) -> list[float]:
    """The mean frequency rank in `training` of each line's words. An unseen word ranks last."""
    counts = Counter(word for line in training for word in words(line))
    ranks = {word: rank for rank, (word, _) in enumerate(counts.most_common(), start=1)}
    return [fmean([ranks.get(word, len(ranks) + 1) for word in words(line)] or [0]) for line in lines]
