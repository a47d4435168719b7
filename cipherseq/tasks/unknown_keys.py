"""Plain text under random keys: a fresh one for every training example, and a fixed one for each held-out line."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, cast

from cipherseq.cipher import key_between, xor
from cipherseq.config.schema import Config, Keys
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.data.samplers import Example, Sampler, make_example
from cipherseq.data.store import derived
from cipherseq.errors import require
from cipherseq.markers import UNK
from cipherseq.tasks.cipher import Cipher
from cipherseq.tasks.familiarity import Familiarity, Fit
from cipherseq.tasks.protocol import Output
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.unknown_key.scores import Attacks, Outputs, beside_attacks

LINE_BREAKS = (b"\n", b"\n", b"\r\n", b"\n\n")
SURE_OF_A_KEY = -4.0  # the log-probability of an output, below which it is mostly wrong
ROWS_THAT_CONFIRM_A_KEY = 5
CONTROLS = {*range(32), 127} - set(b"\t\n\r\f")


def random_key(keys: Keys, rng: Random) -> bytes:
    return rng.randbytes(rng.randint(keys.shortest, keys.longest))


def under_own_keys(pairs: Sequence[Pair], keys: Keys, length: int | None = None) -> list[Pair]:
    """A line's key follows from its whole text, so it is the same in every run and at every length."""
    return [(xor(plain[:length], random_key(keys, Random(b"held out " + plain))), plain[:length]) for _, plain in pairs]


def plain_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    """A blank line has no key, and every reader would get it right."""
    return [(plain, plain) for _, plain in pairs if plain.strip()]


def share_of_breaks(keys: Keys, tokenizers: TokenizerPair) -> float:
    return 0.0 if UNK in tokenizers.target.encode(b"\r\n") else keys.line_breaks


class FreshKeys:
    """Enciphers the targets that another sampler draws. The keys follow from the seed and the batch's number."""

    def __init__(self, plain: Sampler, tokenizers: TokenizerPair, seed: int, keys: Keys) -> None:
        self.plain, self.tokenizers, self.seed, self.keys = plain, tokenizers, seed, keys
        self.batches_per_epoch = plain.batches_per_epoch
        self.breaks = share_of_breaks(keys, tokenizers)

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


class UnknownKeys(Cipher):
    alone = "lines"
    has_attacks = True

    @property
    def keys(self) -> Keys:
        return cast(Keys, self.recipe.keys)

    @property
    def longest(self) -> int:
        """A stored model can be asked to weigh longer keys than it was trained on."""
        return self.protocol.longest_key or 0

    def check(self, config: Config) -> None:
        super().check(config)
        keys, tokenizer, lengths = self.keys, config.tokenizer, config.model.get("key_lengths")
        require(keys.shortest <= keys.longest, "recipe.keys.shortest must not exceed recipe.keys.longest.")
        require(not config.data.get("scored"), "Only some symbols of this data are scored. Use recipe=synthetic.")
        require(
            tokenizer.kind == "bytes" or not (tokenizer.source_size or tokenizer.shared),
            "Under random keys, a source can only be read as bytes. Use tokenizer=bytes.",
        )
        require(
            not lengths or (lengths[0] <= keys.shortest and keys.longest <= lengths[1]),
            "model.key_lengths leaves out some lengths of recipe.keys, so the model could not read those lines.",
        )

    def read(self, corpus: Corpus) -> Corpus:
        """Each target takes the place of its source too."""
        held_out = {"validation": corpus.validation, "test": corpus.test, **corpus.test_sets}
        notices = list(corpus.notices)
        for name, pairs in held_out.items():
            kept = len(plain_pairs(pairs))
            require(kept, f"The {name} lines are all blank.")
            if blanks := len(pairs) - kept:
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

    def finish(self, corpus: Corpus) -> Corpus:
        """The training pairs stay plain, for `FreshKeys` to encipher."""
        keys = self.keys
        test_sets = {name: under_own_keys(pairs, keys) for name, pairs in corpus.test_sets.items()}
        for length in sorted(set(keys.short_tests)):
            name = f"first{length}"
            require(
                name not in test_sets, f"recipe.keys.short_tests makes a test set named {name}. Choose another name."
            )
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

    def tests_seen(self, corpus: Corpus, drawn_apart: bool) -> list[int]:
        """A test line that is cut short can be the start of a training line."""
        length = self.keys.test_length
        return self.seen(corpus.test, corpus, length) if length or not drawn_apart else []

    def seen_earlier(self, corpus: Corpus, earlier: Corpus, length: int | None) -> list[int]:
        """Its further test sets are the starts of the same lines."""
        shortest = min(filter(None, (length, self.keys.test_length)), default=None)
        return super().seen_earlier(replace(corpus, test_sets={}), earlier, shortest)

    def examples(self, sample: Sequence[Pair]) -> list[Pair]:
        return self.pieces(under_own_keys(sample, self.keys))

    def sampler(self, plain: Sampler, tokenizers: TokenizerPair, seed: int) -> Sampler:
        return FreshKeys(plain, tokenizers, seed, self.keys)

    def facts(self, corpus: Corpus, sample: Sequence[Pair]) -> dict[str, Any]:
        return {"longest_key": self.keys.longest}

    def familiar(self, corpus: Corpus, tokenizers: TokenizerPair) -> Familiarity:
        breaks = [(b"\r\n", b"\r\n")] if share_of_breaks(self.keys, tokenizers) else []
        return Familiarity.fit_to_targets(replace(corpus, train=[*corpus.train, *breaks]))

    def attacks(self, ours: Outputs, corpus: Corpus, train: Sequence[Pair], bleu_tokenizer: str) -> Attacks:
        return beside_attacks(ours, corpus, train, self.keys, bleu_tokenizer)

    def examine(self, source: bytes, mark: bool) -> tuple[bytes, Fit]:
        """Any source is possible, but not any output."""
        return source, Fit(source)

    def doubts(self, source: bytes, output: Output, fit: Fit) -> Sequence[int]:
        wrong = output.log_probability < SURE_OF_A_KEY or not output.data
        if not wrong and self.familiarity and (plain := self.familiarity.plain):
            period = min(len(key_between(source, output.data)), self.longest)
            wrong = plain.is_noise(output.data) or plain.has_a_wrong_column(output.data, period)
        return range(len(source)) if wrong else ()

    def judge(self, source: bytes, output: Output, fit: Fit) -> tuple[Fit, dict[str, bool]]:
        fit, kinds = super().judge(source, output, self.fit_of(output.data))
        unkeyed = len(key_between(source, output.data)) > self.longest
        return fit, {"unkeyed": unkeyed, "garbled": kinds["unfamiliar"], "doubtful": kinds["doubtful"]}

    def unreadable(self, source: bytes, output: bytes, fit: Fit) -> Sequence[int]:
        period = len(key_between(source, output))
        fit = fit._replace(foreign=fit.foreign or period > self.longest)
        if not fit.foreign and len(source) >= ROWS_THAT_CONFIRM_A_KEY * period:
            # A new character then follows from the key, if it is text.
            return [offset for offset in fit.misfits if CONTROLS.intersection(output[offset : offset + 1])]
        return super().unreadable(source, output, fit)
