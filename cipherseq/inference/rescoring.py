"""Reranking another system's n-best lists."""

from collections.abc import Sequence
from dataclasses import replace

import sacrebleu

from cipherseq.data.nbest import Entry
from cipherseq.inference.predictor import Predictor
from cipherseq.metrics.summary import unscorable_caveats
from cipherseq.metrics.text import unscorable
from cipherseq.metrics.words import bleu_tokenizer_for


def rescore(
    predictor: Predictor,
    sources: Sequence[bytes],
    lists: Sequence[list[Entry]],
    weight: float,
    length_penalty: float,
) -> list[list[Entry]]:
    """Rank by (1 - weight) * the list's score + weight * ours. Ours is added to the features."""
    ending = predictor.task.ending
    pairs = [(sources[entry.id], entry.text.encode() + ending) for entries in lists for entry in entries]
    scores = (output.score(length_penalty) for output in predictor.force(pairs))

    def mixed(entry: Entry, ours: float) -> Entry:
        features = f"{entry.features} rescore= {ours:.6f}".strip()
        return replace(entry, features=features, score=(1 - weight) * entry.score + weight * ours)

    return [
        sorted((mixed(entry, next(scores)) for entry in entries), key=lambda entry: -entry.score) for entries in lists
    ]


def bleu_of_choices(
    before: Sequence[list[Entry]], after: Sequence[list[Entry]], references: Sequence[str], tokenizer: str
) -> dict[str, float]:
    """Corpus BLEU of each list's top entry, and of the oracle that picks by sentence BLEU."""
    sentence = sacrebleu.BLEU(effective_order=True, tokenize=tokenizer)

    def nearest(entries: list[Entry], reference: str) -> Entry:
        return max(entries, key=lambda entry: sentence.sentence_score(entry.text, [reference]).score)

    choices = {
        "before": [max(entries, key=lambda entry: entry.score) for entries in before],
        "after": [entries[0] for entries in after],
        "oracle": [nearest(*pair) for pair in zip(before, references, strict=True)],
    }
    corpus = sacrebleu.BLEU(force=True, tokenize=tokenizer, references=[references])
    return {name: corpus.corpus_score([entry.text for entry in chosen], None).score for name, chosen in choices.items()}


def bleu_summary(
    before: Sequence[list[Entry]], after: Sequence[list[Entry]], references: Sequence[str], asked: str
) -> list[str]:
    """A line for each of those scores. `asked` names BLEU's tokenizer, or is auto."""
    tokenizer = bleu_tokenizer_for(references, asked)
    label = "" if tokenizer == "13a" else f" (tok:{tokenizer})"
    scores = bleu_of_choices(before, after, references, tokenizer)
    lines = [f"BLEU {name}: {score:.2f}{label}" for name, score in scores.items()]
    return [*lines, *map(str, unscorable_caveats({"bleu"}.intersection(unscorable(references, tokenizer))))]
