"""Sets the classical attacks beside a model that reads cipher text under unknown keys."""

from collections.abc import Sequence
from typing import NamedTuple

from cipherseq.config.schema import Keys
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.data.formats import to_text
from cipherseq.inference.evaluator import references_of
from cipherseq.metrics.readings import MAIN_SET, Outputs, Reading, attacked, readings_of
from cipherseq.metrics.summary import Scores
from cipherseq.metrics.text import score_text


class Attacks(NamedTuple):
    baselines: dict[str, Scores]  # on the main test set
    readings: list[Reading]


def beside_attacks(ours: Outputs, corpus: Corpus, train: Sequence[Pair], keys: Keys, bleu_tokenizer: str) -> Attacks:
    """On the test sets of which `ours` holds the model's outputs."""
    test_sets = {name: corpus.test_sets.get(name, corpus.test) for name in ours}
    theirs = attacked([plain for _, plain in train], test_sets, range(keys.shortest, keys.longest + 1))
    baselines = {
        name: score_text(list(map(to_text, read[MAIN_SET])), references_of(corpus.test), bleu_tokenizer)
        for name, read in theirs.items()
    }
    return Attacks(baselines, readings_of({"model": ours, **theirs}, test_sets))
