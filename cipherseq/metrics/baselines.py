"""The floor and the ceiling that a model's scores stand between."""

from collections.abc import Callable, Sequence

from cipherseq.cipher import key_between, xor
from cipherseq.metrics.text import score_text

Pairs = Sequence[tuple[bytes, bytes]]


def recover_key(pairs: Pairs) -> bytes | None:
    """The known-plaintext attack: cipher XOR plain is the key stream, and the key is its shortest period.

    None if the pairs are not one repeating-key XOR cipher, or are plain copies.
    """
    if not pairs or any(len(source) != len(target) for source, target in pairs):
        return None
    key = key_between(*max(pairs, key=lambda pair: len(pair[0])))
    return key if any(key) and all(xor(source, key) == target for source, target in pairs) else None


def spaces_baseline(references: Sequence[str]) -> dict[str, float]:
    """Always answering with spaces, at the right length."""
    return score_text([" " * len(reference) for reference in references], references)


def baselines(
    train: Pairs, test: Pairs, bleu_tokenizer: str = "13a", floor: Callable[[str], str] | None = None
) -> dict[str, dict[str, float]]:
    """`floor` is a task's own way to answer without skill."""
    references = [target.decode(errors="replace") for _, target in test]
    scores = {"spaces": spaces_baseline(references)}
    if floor:
        answers = [floor(source.decode(errors="replace")) for source, _ in test]
        scores["task_floor"] = score_text(answers, references, bleu_tokenizer)
    if key := recover_key(train):
        scores["key_recovery"] = score_text(
            [xor(source, key).decode(errors="replace") for source, _ in test], references, bleu_tokenizer
        )
    return scores
