"""A parallel corpus in three splits."""

import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from cipherseq.cipher import xor
from cipherseq.errors import require

Pair = tuple[bytes, bytes]  # source, target
MOST_HELD_OUT = 1_000


@dataclass(frozen=True)
class Corpus:
    name: str
    source_format: str
    train: list[Pair]
    validation: list[Pair]
    test: list[Pair]
    notices: list[str] = field(default_factory=list)
    misaligned: str | None = None  # names the first pair whose sides differ in length
    in_order: list[Pair] = field(default_factory=list)  # all pairs as they stood before splitting
    test_sets: dict[str, list[Pair]] = field(default_factory=dict)  # further ones, by name
    floor: Callable[[str], str] | None = None  # answers a source without the skill that the task is about

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any byte of any line, and with the split."""
        digest = hashlib.sha256()
        for split in (self.train, self.validation, self.test, *self.test_sets.values()):
            digest.update(b"split %d;" % len(split))
            for source, target in split:
                digest.update(b"%d,%d;" % (len(source), len(target)) + source + target)
        digest.update(",".join(self.test_sets).encode())
        return digest.hexdigest()[:16]

    def overlap(self, test_set: str | None = None) -> int:
        """How many test lines also occur in training."""
        seen = {source for source, _ in self.train}
        return sum(source in seen for source, _ in (self.test_sets[test_set] if test_set else self.test))

    def cut(self, length: int) -> Self:
        pairs, notice = cut_pairs(self.train + self.validation + self.test, length)
        first, second = len(self.train), len(self.train) + len(self.validation)
        further = {name: cut_pairs(lines, length) for name, lines in self.test_sets.items()}
        return replace(
            self,
            train=pairs[:first],
            validation=pairs[first:second],
            test=pairs[second:],
            test_sets={name: lines for name, (lines, _) in further.items()},
            notices=[*self.notices, notice, *(f"Test set {name}: {said}" for name, (_, said) in further.items())],
        )


def cut_pairs(pairs: Sequence[Pair], length: int) -> tuple[list[Pair], str]:
    """Both sides cut to `length` bytes, and a notice of how many that shortened."""
    count = sum(max(map(len, pair)) > length for pair in pairs)
    notice = f"{count:,} of {len(pairs):,} pairs are cut to {length} bytes (recipe.cut_at)."
    return [(source[:length], target[:length]) for source, target in pairs], notice


def split_pairs(
    pairs: Sequence[Pair], seed: int, validation_size: int | None, test_size: int | None
) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """Train, validation and test, each in corpus order. A size of None is a tenth, up to 1,000 lines."""
    tenth = min(len(pairs) // 10, MOST_HELD_OUT)
    require(
        tenth or None not in (validation_size, test_size),
        f"Too few lines to split: {len(pairs)}, and a tenth each goes to validation and test. Supply at least 10.",
    )
    validation, test = (tenth if size is None else size for size in (validation_size, test_size))
    require(
        validation + test < len(pairs),
        f"Too few lines to split: {len(pairs)} leave none for training after {validation} for validation and "
        f"{test} for test. Lower data.validation_size or data.test_size.",
    )
    order = random.Random(seed).sample(range(len(pairs)), len(pairs))

    def part(start: int, stop: int | None) -> list[Pair]:
        return [pairs[index] for index in sorted(order[start:stop])]

    return part(test + validation, None), part(test, test + validation), part(0, test)


def enciphered(
    name: str,
    paragraphs: Sequence[str],
    key: str,
    seed: int,
    lines: int | None,
    validation_size: int | None = None,
    test_size: int | None = None,
) -> Corpus:
    """Draw up to `lines` paragraphs (None is all of them), encipher them and split them."""
    require(isinstance(key, str), f"data.key must be text, not {key!r}. In a YAML file, put it in quotes.")
    lines = lines or len(paragraphs)
    drawn = sorted(random.Random(f"draw {seed}").sample(range(len(paragraphs)), min(lines, len(paragraphs))))
    plain = [paragraphs[index].encode() for index in drawn]
    pairs = [(xor(line, key.encode(errors="surrogateescape")), line) for line in plain]
    notices = [f"{name} has {len(pairs):,} lines, fewer than data.lines={lines}."] * (len(pairs) < lines)
    return Corpus(name, "bits", *split_pairs(pairs, seed, validation_size, test_size), notices, in_order=pairs)
