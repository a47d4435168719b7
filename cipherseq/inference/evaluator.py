"""The one evaluator, shared by training and by `evaluate`."""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cipherseq.data.corpus import Pair, references_of
from cipherseq.inference.predictor import GREEDY, Predictor
from cipherseq.inference.searching import Search, Unbeatable
from cipherseq.markers import UNK
from cipherseq.metrics.summary import Diagnostics
from cipherseq.metrics.text import BitsPerCharacter, score_text, unscorable
from cipherseq.tasks.protocol import Output

# Applies a function to a list of items and returns its results in order. It may share the work among ranks.
Spread = Callable[[Callable[[Sequence[Any]], list[Any]], Sequence[Any]], list[Any]]

SHUFFLED_LINES, SHUFFLED_BYTES = 100, 50_000  # a sample with this many of each shows whether the source matters


def unseen_places(count: int, seen: Collection[int]) -> list[int]:
    """Of the lines that deserve a score of their own. There are none if no line is seen."""
    return sorted(set(range(count)).difference(seen)) if seen else []


@dataclass
class Evaluator:
    predictor: Predictor
    spread: Spread = lambda work, items: work(items)
    search: Search = GREEDY
    bleu_tokenizer: str = "13a"

    def loss(self, pairs: Sequence[Pair]) -> dict[str, float]:
        """The teacher-forced loss in nats a scored token, and the same in bits a character."""
        return self.loss_of(pairs, self.force(pairs))

    def force(self, pairs: Sequence[Pair]) -> list[Output]:
        return self.spread(self.predictor.force, pairs)

    def loss_of(self, pairs: Sequence[Pair], outputs: Sequence[Output]) -> dict[str, float]:
        nats = sum(-output.log_probability for output in outputs)
        bits = BitsPerCharacter(sync_on_compute=False)
        task = self.predictor.task
        further = task.further_scores(outputs)
        bits.update(nats, sum(task.characters(target) for _, target in pairs))
        return {
            "loss": nats / sum(output.steps for output in outputs),
            "bits_per_char": float(bits.compute()),
        } | further

    def shuffled_loss(self, pairs: Sequence[Pair], forced: Sequence[Output]) -> float:
        """The loss when each target gets another line's source. A model that ignores its source does not mind.

        The other line is the nearest in length, so that only the content is wrong. The rise over the loss of `forced`
        is measured on every n-th line, so that a hard or an easy sample does not pass for a rise or hide one.
        """
        order = sorted(random.Random(0).sample(range(len(pairs)), len(pairs)), key=lambda line: len(pairs[line][0]))
        others = [order[min(place ^ 1, len(order) - 1)] for place in range(len(order))]
        if len(order) % 2 and len(order) > 1:
            others[-1] = order[-2]
        scored = sum(self.predictor.task.characters(target) for _, target in pairs)
        stride = max(1, min(len(pairs) // SHUFFLED_LINES, scored // SHUFFLED_BYTES))
        sample = list(zip(order, others, strict=True))[stride // 2 :: stride]
        swapped = self.loss([(pairs[other][0], pairs[line][1]) for line, other in sample])
        own = self.loss_of([pairs[line] for line, _ in sample], [forced[line] for line, _ in sample])
        return self.loss_of(pairs, forced)["loss"] + swapped["loss"] - own["loss"]

    def decode(self, pairs: Sequence[Pair], beam: int, unbeatable: Unbeatable | None = None) -> list[Output]:
        def best(sources: Sequence[bytes]) -> list[Output]:
            found = self.predictor.decode(sources, replace(self.search, beam=beam), unbeatable=unbeatable)
            return [outputs[0] for outputs in found]

        return self.spread(best, [source for source, _ in pairs])

    def score(self, pairs: Sequence[Pair], outputs: Sequence[Output]) -> dict[str, float]:
        scores = score_text([output.text for output in outputs], references_of(pairs), self.bleu_tokenizer)
        return {"lines": len(pairs), **scores, "cut_outputs": sum(output.cut for output in outputs)}

    def on_unseen(
        self, pairs: Sequence[Pair], seen: Collection[int], forced: Sequence[Output], decoded: Sequence[Output] = ()
    ) -> dict[str, float]:
        """The scores without the lines at the places `seen`. Empty unless that leaves some lines, and not all."""
        if not (places := unseen_places(len(pairs), seen)):
            return {}
        pairs = [pairs[place] for place in places]
        scores = self.loss_of(pairs, [forced[place] for place in places]) | {"lines": len(pairs)}
        return scores | (self.score(pairs, [decoded[place] for place in places]) if decoded else {})

    def diagnostics(self, pairs: Sequence[Pair]) -> Diagnostics:
        """What the scored pairs themselves do to the scores."""
        tokenizers = self.predictor.tokenizers
        unknown = {
            "source": sum(tokenizers.source.encode(source).count(UNK) for source, _ in pairs),
            "target": sum(tokenizers.target.encode(target).count(UNK) for _, target in pairs),
        }
        return {"unknown_symbols": unknown, "unscorable": unscorable(references_of(pairs), self.bleu_tokenizer)}
