"""Each metric is a function of per-line statistics summed over the corpus, so lines can be resampled."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import sacrebleu
import torch
from rapidfuzz import distance
from torch import Tensor
from torchmetrics import Metric

from cipherseq.cipher import key_between, xor
from cipherseq.metrics.words import words


class LineMetric(Metric):
    """By default the statistics are a numerator and a denominator."""

    full_state_update = False
    size = 2
    totals: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("totals", torch.zeros(self.size, dtype=torch.float64), dist_reduce_fx="sum")

    def statistics(self, prediction: str, reference: str) -> Sequence[float]:
        raise NotImplementedError

    def from_totals(self, totals: Sequence[float]) -> float:
        return totals[0] / totals[1] if totals[1] else 0.0

    def against_several(self, prediction: str, *references: str) -> Sequence[float]:
        """A line counts against the reference that suits it best."""
        best = min if self.higher_is_better is False else max
        return best((self.statistics(prediction, reference) for reference in references), key=self.from_totals)

    def update(self, predictions: Sequence[str], *references: Sequence[str]) -> None:
        rows = [self.against_several(*line) for line in zip(predictions, *references, strict=True)]
        self.totals += self.totals.new_tensor(rows).view(-1, self.size).sum(0)

    def compute(self) -> Tensor:
        return self.totals.new_tensor(self.from_totals(self.totals.tolist()))


class BitAccuracy(LineMetric):
    """UTF-8 bits that agree by position, over the longer length. Bits that one side lacks are wrong."""

    def statistics(self, prediction: str, reference: str) -> Sequence[float]:
        shorter, longer = sorted((prediction.encode(), reference.encode()), key=len)
        wrong = (int.from_bytes(shorter) ^ int.from_bytes(longer[: len(shorter)])).bit_count()
        return 8 * len(shorter) - wrong, 8 * len(longer)


class SequenceAccuracy(LineMetric):
    def statistics(self, prediction: str, reference: str) -> Sequence[float]:
        return float(prediction == reference), 1


class Levenshtein(LineMetric):
    """The mean character edit distance of a line."""

    higher_is_better = False

    def statistics(self, prediction: str, reference: str) -> Sequence[float]:
        return distance.Levenshtein.distance(prediction, reference), 1


@lru_cache(maxsize=4096)  # greedy search, the beam and the key-recovery attack mostly give the same lines
def sacre_statistics(scorer: sacrebleu.metrics.base.Metric, prediction: str, *references: str) -> Sequence[float]:
    return tuple(scorer._extract_corpus_statistics([prediction], [[one] for one in references])[0])


class SacreMetric(LineMetric):
    """sacreBLEU's defaults, on 0 to 100, through the two calls that its own bootstrap test uses."""

    scorer: sacrebleu.metrics.base.Metric

    def statistics(self, prediction: str, reference: str) -> Sequence[float]:
        return sacre_statistics(self.scorer, prediction, reference)

    def against_several(self, prediction: str, *references: str) -> Sequence[float]:
        return sacre_statistics(self.scorer, prediction, *references)

    def from_totals(self, totals: Sequence[float]) -> float:
        return self.scorer._compute_score_from_stats([round(total) for total in totals]).score


@cache
def bleu_scorer(tokenizer: str) -> sacrebleu.BLEU:
    return sacrebleu.BLEU(force=True, tokenize=tokenizer)


class BLEU(SacreMetric):
    size = 10

    def __init__(self, tokenizer: str = "13a", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scorer = bleu_scorer(tokenizer)


class ChrF(SacreMetric):
    size = 18
    scorer = sacrebleu.CHRF()


def bleu_signature(tokenizer: str = "13a", references: int = 1) -> str:
    return str(sacrebleu.BLEU(tokenize=tokenizer, references=[["a"]] * references).get_signature())


class Rouge(LineMetric):
    """The mean F1 of word n-grams, or of the longest common subsequence if `n` is None."""

    def __init__(self, n: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n = n

    def statistics(self, prediction: str, reference: str) -> Sequence[float]:
        left, right = words(prediction), words(reference)
        if self.n is None:
            shared, total = distance.LCSseq.similarity(left, right), len(left) + len(right)
        else:
            ours, theirs = (Counter(zip(*(side[i:] for i in range(self.n)), strict=False)) for side in (left, right))
            shared, total = (ours & theirs).total(), ours.total() + theirs.total()
        return 2 * shared / total if total else 0.0, 1


class BitsPerCharacter(Metric):
    """The loss in a unit that does not depend on the tokenizer."""

    full_state_update = False
    higher_is_better = False
    nats: Tensor
    characters: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name in ("nats", "characters"):
            self.add_state(name, torch.zeros((), dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, nats: float, characters: int) -> None:
        self.nats += nats
        self.characters += characters

    def compute(self) -> Tensor:
        return self.nats / math.log(2) / self.characters.clamp(min=1)


def text_metrics(bleu_tokenizer: str = "13a") -> dict[str, LineMetric]:
    # Callers gather the lines of all ranks first, so these must not sum over ranks again.
    local = {"sync_on_compute": False}
    return {
        "bit_accuracy": BitAccuracy(**local),
        "sequence_accuracy": SequenceAccuracy(**local),
        "levenshtein": Levenshtein(**local),
        "bleu": BLEU(bleu_tokenizer, **local),
        "chrf": ChrF(**local),
        "rouge1": Rouge(1, **local),
        "rouge2": Rouge(2, **local),
        "rougeL": Rouge(None, **local),
    }


def score_text(
    predictions: Sequence[str], references: Sequence[str], bleu_tokenizer: str = "13a", *further: Sequence[str]
) -> dict[str, float]:
    """Each of `further` holds another reference for every line."""
    metrics = text_metrics(bleu_tokenizer)
    for metric in metrics.values():
        metric.update(predictions, references, *further)
    return {name: float(metric.compute()) for name, metric in metrics.items()}


def unscorable(references: Sequence[str], bleu_tokenizer: str) -> list[str]:
    """The metrics that are 0 even for perfect output, because no reference has enough words."""
    metrics = text_metrics(bleu_tokenizer)

    def can_score(metric: LineMetric) -> bool:
        return any(metric.from_totals(metric.statistics(line, line)) > 0 for line in references)

    return [name for name in ("bleu", "rouge1", "rouge2", "rougeL") if not can_score(metrics[name])]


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
    train: Pairs, test: Pairs, bleu_tokenizer: str = "13a", floors: Mapping[str, Callable[[str], str]] = {}
) -> dict[str, dict[str, float]]:
    """Each of the `floors` is a way to answer a source without skill."""
    references = [target.decode(errors="replace") for _, target in test]
    scores = {"spaces": spaces_baseline(references)}
    for name, floor in floors.items():
        answers = [floor(source.decode(errors="replace")) for source, _ in test]
        scores[name] = score_text(answers, references, bleu_tokenizer)
    if key := recover_key(train):
        scores["key_recovery"] = score_text(
            [xor(source, key).decode(errors="replace") for source, _ in test], references, bleu_tokenizer
        )
    return scores
