"""BLEU on lower-cased text that Moses has tokenised, which is how figures for Multi30k are published."""

from collections.abc import Sequence
from importlib.metadata import version

import sacrebleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer
from sacremoses.corpus import NonbreakingPrefixes

from cipherseq.errors import require


def check_language(language: str) -> None:
    """Moses would treat any other as English, without a word."""
    codes = sorted(set(NonbreakingPrefixes().available_langs.values()))
    require(language in codes, f"Moses has no rules for the language {language!r}. It has: {', '.join(codes)}.")


def moses_bleu(predictions: Sequence[str], references: Sequence[str], language: str, *further: Sequence[str]) -> float:
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    ours, *theirs = (
        [tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in lines]
        for lines in (predictions, references, *further)
    )
    return sacrebleu.corpus_bleu(ours, theirs, smooth_method="none", force=True, tokenize="none").score


def moses_signature(language: str, references: int = 1) -> str:
    return f"nrefs:{references}|case:lc|tok:moses-{language}|smooth:none|sacremoses:{version('sacremoses')}"
