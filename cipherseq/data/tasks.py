"""Small tasks, each of which asks for one skill. A task is a function that makes one pair of a given length."""

from collections import Counter
from random import Random
from string import ascii_lowercase, digits

from cipherseq.errors import require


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
    """ba?a1b7 -> 71. Each output finds its key by content, and reads the digit after it. `length` counts the keys."""
    require(length <= len(ascii_lowercase), f"Recall has 26 keys, and a line needs {length}. Lower data.longest.")
    values = {key: rng.choice(digits) for key in rng.sample(ascii_lowercase, length)}
    queries, table = rng.sample(list(values), length), "".join(key + value for key, value in values.items())
    return f"{''.join(queries)}?{table}", "".join(values[key] for key in queries)


def shuffled(source: str) -> str:
    """The floor of copy and reverse: the right letters in a random order."""
    return "".join(Random(source).sample(source, len(source)))


def commonest_value(source: str) -> str:
    """The floor of recall: the best answer that ignores the keys."""
    values = source.partition("?")[2][1::2]
    return Counter(values).most_common(1)[0][0] * len(values)
