"""A parallel corpus in three splits, its sample, and the ways in which its lines are cut."""

import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

from cipherseq.cipher import xor
from cipherseq.data.store import MappedRows, derived, remembered
from cipherseq.errors import require

Pair = tuple[bytes, bytes]  # source, target
Cut = Callable[[Pair, int | None], list[Pair]]  # a pair and a length -> its pieces
MOST_HELD_OUT = 1_000


@dataclass(frozen=True)
class Draw:
    """How held-out lines are drawn. A size of None is a tenth, up to 1,000, and 0 leaves a split to the user."""

    seed: int
    validation_size: int | None
    test_size: int | None
    of_passages: bool = False  # the pairs are runs of the lines of one text

    def without(self, validation: bool, test: bool) -> Self:
        """Those splits that the user gives."""
        return replace(
            self, validation_size=0 if validation else self.validation_size, test_size=0 if test else self.test_size
        )

    def places(self, count: int, what: str = "lines", advice: str = "") -> tuple[list[int], list[int]]:
        """Those for validation and those for test, each in order."""
        tenth, sizes = min(count // 10, MOST_HELD_OUT), (self.validation_size, self.test_size)
        require(
            tenth or None not in sizes,
            f"Too few {what} to split: {count}, and a tenth each goes to validation and test. Supply at least 10."
            + advice,
        )
        validation, test = (tenth if size is None else size for size in sizes)
        require(
            validation + test < count,
            f"Too few {what} to split: {count} leave none for training after {validation} for validation and "
            f"{test} for test. Lower data.validation_size or data.test_size.{advice}",
        )
        drawn = start_of_shuffle(count, test + validation, self.seed)
        return sorted(drawn[test:]), sorted(drawn[:test])

    def split(self, pairs: Sequence[Pair]) -> tuple[Sequence[Pair], list[Pair], list[Pair]]:
        """Train, validation and test, line by line. `data/repeats.py` keeps copies together."""
        validation, test = self.places(len(pairs))
        return without(pairs, validation + test), [pairs[at] for at in validation], [pairs[at] for at in test]


@dataclass(frozen=True)
class Corpus:
    name: str
    source_format: str
    train: Sequence[Pair]  # a list, or the rows of a store on disk
    validation: list[Pair]
    test: list[Pair]
    notices: list[str] = field(default_factory=list)
    misaligned: str | None = None  # names the first pair whose sides differ in length
    in_order: Sequence[Pair] = field(default_factory=list)  # all pairs as they stood before splitting
    test_sets: dict[str, list[Pair]] = field(default_factory=dict)  # further ones, by name
    floor: Callable[..., str] | None = None  # answers a source without the skill that the task is about
    scored: str | None = None  # the symbols of a target that count, if only some do
    unaligned_cut: bool = False  # its lines are cut short, and their sides do not seem to align
    draw: Draw | None = None  # how it was split from `in_order`, if it was
    repeats_left_out: int = 0  # of training, under data.drop_repeats
    seen: dict[str, list[int]] = field(default_factory=dict)  # the test lines that training has, as in `all_tests`

    @property
    def of_passages(self) -> bool:
        return bool(self.draw and self.draw.of_passages)

    @property
    def all_tests(self) -> dict[str, list[Pair]]:
        """The test split has no name."""
        return {"": self.test} | self.test_sets

    @property
    def all_test_lines(self) -> list[Pair]:
        return [pair for pairs in self.all_tests.values() for pair in pairs]

    @property
    def test_lines_in_training(self) -> int:
        return sum(map(len, self.seen.values()))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any byte of any line, and with the split."""
        held_out = [self.validation, self.test, *self.test_sets.values()]
        names = ",".join(self.test_sets) + (self.scored or "")
        key = "fingerprint", fingerprint_of(held_out, names)
        return remembered(self.train, key, lambda: fingerprint_of([self.train, *held_out], names))

    def is_as_drawn(self) -> bool:
        """False if a user's own function has changed the splits of a corpus of ours."""
        if not self.draw:
            return False
        train, *held_out = self.draw.split(self.in_order)
        return train == self.train and all(one in ([], self.validation, self.test) for one in held_out)

    def without_repeats(self) -> Self:
        """Training loses every pair that is also held out. The held-out lines stay as they are."""
        held_out = [self.validation, self.test, *self.test_sets.values()]

        def find() -> list[int]:
            held = {pair for split in held_out for pair in split}
            return [index for index, pair in enumerate(self.train) if pair in held]

        repeats = remembered(self.train, ("repeats", fingerprint_of(held_out)), find)
        if not repeats:
            return self
        require(
            len(repeats) < len(self.train), "Every training pair is also held out, so data.drop_repeats leaves none."
        )
        notice = f"Left out {len(repeats):,} training pairs that are also held out (data.drop_repeats)."
        return replace(
            self, train=without(self.train, repeats), repeats_left_out=len(repeats), notices=[*self.notices, notice]
        )

    def thinned(self, size: int) -> Self:
        """Evenly, to about `size` bytes of test targets. Validation only has to choose, so it keeps a third of that."""

        def thin(pairs: list[Pair], wanted: float) -> list[Pair]:
            return pairs[:: max(1, round(sum(len(target) for _, target in pairs) / wanted))]

        test = thin(self.test, size)
        notice = f"It is scored on {len(test):,} of the {len(self.test):,} test lines (recipe.test_bytes)."
        notices = self.notices + [notice] * (len(test) < len(self.test))
        return replace(self, validation=thin(self.validation, size / 3), test=test, notices=notices)

    def cut(self, length: int) -> Self:
        cut = partial(cut_pairs, length=length)
        further = [f"Test set {name}: {cut_notice([pairs], length)}" for name, pairs in self.test_sets.items()]
        return replace(
            self,
            train=derived(self.train, ("cut", length), cut, "Cutting the lines"),
            validation=cut(self.validation),
            test=cut(self.test),
            test_sets={name: cut(pairs) for name, pairs in self.test_sets.items()},
            notices=[*self.notices, cut_notice([self.train, self.validation, self.test], length), *further],
        )


def references_of(pairs: Sequence[Pair]) -> list[str]:
    return [target.decode(errors="replace") for _, target in pairs]


def fingerprint_of(splits: Sequence[Sequence[Pair]], names: str = "") -> str:
    digest = hashlib.sha256()
    for split in splits:
        digest.update(b"split %d;" % len(split))
        for source, target in split:
            digest.update(b"%d,%d;" % (len(source), len(target)) + source + target)
    digest.update(names.encode())
    return digest.hexdigest()[:16]


def without(pairs: Sequence[Pair], indexes: Sequence[int]) -> Sequence[Pair]:
    if isinstance(pairs, MappedRows):
        return pairs.without(indexes)
    gone = set(indexes)
    return [pair for index, pair in enumerate(pairs) if index not in gone]


def cut_pairs(pairs: Sequence[Pair], length: int) -> list[Pair]:
    return [(source[:length], target[:length]) for source, target in pairs]


def cut_notice(splits: Sequence[Sequence[Pair]], length: int) -> str:
    def longer(pairs: Sequence[Pair]) -> int:
        return remembered(pairs, ("longer", length), lambda: sum(max(map(len, pair)) > length for pair in pairs))

    return f"{sum(map(longer, splits)):,} of {sum(map(len, splits)):,} pairs are cut to {length} bytes (recipe.cut_at)."


def start_of_shuffle(size: int, count: int, seed: int) -> list[int]:
    """The first `count` of `Random(seed).sample(range(size), size)`, in memory that does not grow with `size`."""
    rng, drawn = random.Random(seed), []
    moved: dict[int, int] = {}
    for last in range(size - 1, size - 1 - count, -1):
        place = rng.randrange(last + 1)
        drawn.append(moved.get(place, place))
        moved[place] = moved.get(last, last)
    return drawn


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
    notices = [f"{name} has {len(pairs):,} lines, fewer than data.lines={lines}."] if len(pairs) < lines else []
    draw = Draw(seed, validation_size, test_size)
    return Corpus(name, "bits", *draw.split(pairs), notices, in_order=pairs, draw=draw)


SAMPLE_MB = 32
PAIR_BYTES = 64  # counted for each pair beside its text, since short pairs take memory too


def sampled_places(pairs: Sequence[Pair], megabytes: float) -> list[int] | None:
    """None if all pairs fit. The first line with each byte value is among them, so that none becomes UNK."""
    size, firsts, alphabets = 0, set(), [b"", b""]
    for place, pair in enumerate(pairs):
        size += PAIR_BYTES + len(pair[0]) + len(pair[1])
        for side in (0, 1):
            if unseen := pair[side].translate(None, alphabets[side]):
                alphabets[side] += bytes(set(unseen))
                firsts.add(place)
    if size <= megabytes * 1e6:
        return None
    drawn = random.Random("sample").sample(range(len(pairs)), int(len(pairs) * megabytes * 1e6 / size))
    return sorted(firsts.union(drawn))


def sample_of(pairs: Sequence[Pair], megabytes: float | None = None) -> list[Pair]:
    """All of a small corpus. It is the same whether the pairs are in memory or on disk."""
    megabytes = megabytes or SAMPLE_MB
    places = remembered(pairs, ("sample", megabytes), lambda: sampled_places(pairs, megabytes))
    return list(pairs) if places is None else [pairs[place] for place in places]


def pieces_of(line: bytes, length: int | None) -> list[bytes]:
    """A cut may fall inside a UTF-8 character: pieces are stitched as bytes, before they are decoded."""
    if length is None or not line:
        return [line]
    return [line[start : start + length] for start in range(0, len(line), length)]


def paired_pieces(pair: Pair, length: int | None) -> list[Pair]:
    """Both sides cut at the same offsets. The last piece takes whatever is left of the target."""
    sources, target = pieces_of(pair[0], length), pair[1]
    offsets = [index * (length or 0) for index in range(len(sources))]
    return [
        (source, target[start:stop]) for source, start, stop in zip(sources, offsets, [*offsets[1:], None], strict=True)
    ]


def all_pieces(pairs: Sequence[Pair], length: int | None, cut: Cut = paired_pieces) -> list[Pair]:
    return [piece for pair in pairs for piece in cut(pair, length)]
