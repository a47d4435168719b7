"""Small tasks, each of which asks for one skill. A task is a function that makes one pair of a given length."""

from collections import Counter
from random import Random
from string import ascii_lowercase, digits

from cipherseq.errors import require

ASKED = "abc"  # the keys whose values recall asks for


def letters(rng: Random, length: int) -> str:
    return "".join(rng.choices(ascii_lowercase, k=length))


def copy(rng: Random, length: int) -> tuple[str, str]:
    """abc -> abc. Each output reads the source at its own position."""
    line = letters(rng, length)
    return line, line


def reverse(rng: Random, length: int) -> tuple[str, str]:
    """abc -> cba. The position to read depends on the line's length."""
    line = letters(rng, length)
    return line, line[::-1]


def recall(rng: Random, length: int) -> tuple[str, str]:
    """b7x3c0a1 -> 170. Each output finds its key, a, b or c, by content, and reads the digit after it.

    `length` counts the keys. All but those three are there only to distract.
    """
    require(length >= len(ASKED), f"A line of recall has {len(ASKED)} keys or more. Raise data.shortest.")
    keys = [*ASKED, *rng.choices(ascii_lowercase.removeprefix(ASKED), k=length - len(ASKED))]
    table = [(key, rng.choice(digits)) for key in rng.sample(keys, length)]
    return "".join(key + value for key, value in table), "".join(dict(table)[key] for key in ASKED)


def mqar(rng: Random, length: int) -> tuple[str, str]:
    """b7x3c0 -> x3c0b7. Multi-query recall (Arora et al., 2024): the keys are new on every line, and all are asked."""
    require(length <= len(ascii_lowercase), "A line of mqar has at most 26 keys. Lower data.longest or data.longer.")
    table = [key + rng.choice(digits) for key in rng.sample(ascii_lowercase, length)]
    return "".join(table), "".join(rng.sample(table, length))


def shuffled(source: str) -> str:
    """The floor of copy and reverse: the right letters in a random order."""
    return "".join(Random(source).sample(source, len(source)))


def commonest_value(source: str) -> str:
    """The floor of recall: the best single digit, which ignores the keys."""
    return Counter(source[1::2]).most_common(1)[0][0] * len(ASKED)


def commonest_unused_value(source: str, so_far: str) -> str:
    """The floor of mqar: the likeliest next digit, if the keys are ignored."""
    return (Counter(source[1::2]) - Counter(so_far[1::2])).most_common(1)[0][0]
