"""What counts as a word, in scripts with spaces and without them."""

from collections.abc import Iterable
from itertools import islice

import regex

CHINESE = r"\p{Han}"
UNSPACED = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--[{CHINESE}{UNSPACED}]]"
# Python's own \w leaves out combining marks, which are the vowels of many scripts.
WORD = regex.compile(rf"(?V1){SPACED_LETTER}[{SPACED_LETTER}\p{{M}}\u200c\u200d]*|[\p{{L}}\p{{N}}]\p{{M}}*")


def words(text: str) -> list[str]:
    """Lower-cased runs of letters, their marks and digits. In a script without spaces, each letter is a word."""
    return WORD.findall(text.lower())


def bleu_tokenizer_for(references: Iterable[str], asked: str = "auto") -> str:
    """sacreBLEU's default splits only at spaces and ASCII marks, so it takes a Chinese sentence for one word."""
    if asked != "auto":
        return asked
    sample = "".join(line[:200] for line in islice(references, 1_000))
    letters, chinese, others = (len(regex.findall(f"[{kind}]", sample)) for kind in (r"\p{L}", CHINESE, UNSPACED))
    return "13a" if chinese + others <= 0.2 * letters else "zh" if others < 0.1 * chinese else "char"
