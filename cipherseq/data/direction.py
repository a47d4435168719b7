"""What the names of a table's two columns say about which is the source."""

import re

SOURCES = {"source", "src", "input", "question", "prompt", "query", "instruction"}
TARGETS = {"target", "tgt", "trg", "output", "answer", "response", "completion", "reply"}
# These only suggest a side: a model may also learn to encipher, or to translate back.
LIKELY_SOURCES = SOURCES | {"cipher", "ciphertext", "encrypted", "original", "article", "document", "problem"}
LIKELY_TARGETS = TARGETS | {"plain", "plaintext", "decrypted", "translation", "translated", "reference", "summary"}
LIKELY_TARGETS |= {"label", "solution"}


def words_of(name: str) -> set[str]:
    """As in target_text, targetText and Targets."""
    return {word.lower().removesuffix("s") for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def telling_words(first: str, second: str) -> tuple[set[str], set[str]]:
    """A word that both have, as in translation.en and translation.fr, says nothing."""
    return words_of(first) - words_of(second), words_of(second) - words_of(first)


def is_named_order(source: str, target: str) -> bool:
    """Each name says its side, and neither suggests the other one."""
    ours, theirs = telling_words(source, target)
    return bool(ours & SOURCES and theirs & TARGETS) and not may_be_backwards(source, target)


def may_be_backwards(source: str, target: str) -> bool:
    ours, theirs = telling_words(source, target)
    return bool(ours & LIKELY_TARGETS or theirs & LIKELY_SOURCES)
