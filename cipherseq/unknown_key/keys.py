"""Plain text under random keys: a fresh one for every training example, and a fixed one for each held-out line."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from cipherseq.cipher import xor
from cipherseq.config.schema import Keys
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.data.samplers import Example, Sampler, make_example
from cipherseq.data.store import derived
from cipherseq.errors import require
from cipherseq.markers import UNK
from cipherseq.tokenizers.pair import TokenizerPair

LINE_BREAKS = (b"\n", b"\n", b"\r\n", b"\n\n")


def random_key(keys: Keys, rng: Random) -> bytes:
    return rng.randbytes(rng.randint(keys.shortest, keys.longest))


def under_own_keys(pairs: Sequence[Pair], keys: Keys, length: int | None = None) -> list[Pair]:
    """A line's key follows from its whole text, so it is the same in every run and at every length."""
    return [(xor(plain[:length], random_key(keys, Random(b"held out " + plain))), plain[:length]) for _, plain in pairs]


def plain_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    """A blank line has no key, and every reader would get it right."""
    return [(plain, plain) for _, plain in pairs if plain.strip()]


def plain_text_of(corpus: Corpus) -> Corpus:
    """Each target takes the place of its source too."""
    held_out = {"validation": corpus.validation, "test": corpus.test, **corpus.test_sets}
    notices = list(corpus.notices)
    for name, pairs in held_out.items():
        require(plain_pairs(pairs), f"The {name} lines are all blank.")
        if blanks := len(pairs) - len(plain_pairs(pairs)):
            notices.append(f"Left out {blanks:,} blank lines of {name}.")
    return replace(
        corpus,
        notices=notices,
        source_format="bits",
        train=derived(corpus.train, "plain", plain_pairs, "Taking the plain text"),
        validation=plain_pairs(corpus.validation),
        test=plain_pairs(corpus.test),
        test_sets={name: plain_pairs(pairs) for name, pairs in corpus.test_sets.items()},
        misaligned=None,
        floor=None,
    )


def with_held_out_keys(corpus: Corpus, keys: Keys) -> Corpus:
    """The training pairs stay plain, for `FreshKeys` to encipher."""
    test_sets = {name: under_own_keys(pairs, keys) for name, pairs in corpus.test_sets.items()}
    for length in sorted(set(keys.short_tests)):
        name = f"first{length}"
        require(name not in test_sets, f"recipe.keys.short_tests makes a test set named {name}. Choose another name.")
        if long_enough := [pair for pair in corpus.test if len(pair[1]) >= length]:
            test_sets[name] = under_own_keys(long_enough, keys, length)
    notice = (
        f"Only the plain text is used. Every line is enciphered under its own random key of {keys.shortest} to "
        f"{keys.longest} bytes."
    )
    if keys.test_length:
        notice += f" The test lines are cut to {keys.test_length} bytes (recipe.keys.test_length)."
    return replace(
        corpus,
        validation=under_own_keys(corpus.validation, keys, keys.validation_length),
        test=under_own_keys(corpus.test, keys, keys.test_length),
        test_sets=test_sets,
        notices=[*corpus.notices, notice],
    )


class FreshKeys:
    """Enciphers the targets that another sampler draws. The keys follow from the seed and the batch's number."""

    def __init__(self, plain: Sampler, tokenizers: TokenizerPair, seed: int, keys: Keys) -> None:
        self.plain, self.tokenizers, self.seed, self.keys = plain, tokenizers, seed, keys
        self.batches_per_epoch = plain.batches_per_epoch
        self.breaks = 0.0 if UNK in tokenizers.target.encode(b"\r\n") else keys.line_breaks

    def draw(self, number: int) -> list[Example]:
        rng = Random(f"keys {self.seed} {number}")
        return [self._enciphered(example, rng) for example in self.plain.draw(number)]

    def _enciphered(self, example: Example, rng: Random) -> Example:
        """A crop opens with BOS too, since a user's line may begin anywhere in a sentence."""
        plain, key = self.tokenizers.source.decode(example.source[1:-1]), random_key(self.keys, rng)
        if self.breaks:
            plain = re.sub(b" ", lambda _: rng.choice(LINE_BREAKS) if rng.random() < self.breaks else b" ", plain)
            example = make_example((plain, plain), self.tokenizers)
        return example._replace(source=self.tokenizers.source_ids(xor(plain, key)))
