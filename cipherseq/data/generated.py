"""A corpus from a task's function, with further test sets whose lines are longer than any in training."""

import inspect
from collections.abc import Callable, Sequence
from itertools import chain
from random import Random

from cipherseq.data.corpus import MOST_HELD_OUT, Corpus, Pair
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import MAX_GENERATED_BYTES, MAX_LINE_BYTES, check_line

Task = Callable[[Random, int], tuple[str, str]]  # (random numbers, length) -> source, target
MOST_REPEATS = 1_000  # in a row, before a task is taken to have no new line left


def new_pairs(task: Task, rng: Random, lengths: range, count: int, seen: set[bytes]) -> list[Pair]:
    """No source occurs twice, so a test line cannot be answered from memory."""
    pairs: list[Pair] = []
    repeats = 0
    while len(pairs) < count:
        made = task(rng, rng.choice(lengths))
        whole = isinstance(made, tuple | list) and len(made) == 2 and all(s and isinstance(s, str) for s in made)
        require(whole, f"data.task must return two strings that are not empty, and it returned {made!r:.80}.")
        source, target = (side.encode() for side in made)
        check_line(max(source, target, key=len), "data.task")
        require(b"\n" not in source + target, f"data.task must return single lines, and it returned {made!r:.80}.")
        repeats = repeats + 1 if source in seen else 0
        require(
            repeats < MOST_REPEATS, "data.task has too few different lines. Lower data.lines or raise data.longest."
        )
        if not repeats:
            seen.add(source)
            pairs.append((source, target))
    return pairs


def require_arguments(function: Callable[..., object], arguments: Sequence[object], rule: str) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise CipherseqError(f"{rule}: {error}.") from error


def generated(
    task: Task,
    shortest: int,
    longest: int,
    lines: int,
    longer: Sequence[int] = (),
    floor: Callable[..., str] | None = None,
    scored: str | None = None,
    seed: int = 0,
    validation_size: int | None = None,
    test_size: int | None = None,
    name: str | None = None,
) -> Corpus:
    """`lines` are for training. Each factor in `longer` makes a test set, which is named as in `2x`."""
    require(callable(task) and (floor is None or callable(floor)), "data.task and data.floor need _partial_: true.")
    require_arguments(task, (Random(), shortest), "data.task must take two arguments, (rng, length)")
    require(lines, "A generated corpus has no end, so data.lines needs a number.")
    require(shortest <= longest, "data.shortest must not exceed data.longest.")
    require(all(factor >= 2 for factor in longer), "data.longer holds factors of 2 or more, as in [2,4].")
    validation_size, test_size = (
        size or min(max(1, lines // 10), MOST_HELD_OUT) for size in (validation_size, test_size)
    )
    require(
        longest * max(longer, default=1) <= MAX_LINE_BYTES
        and longest * (lines + validation_size + test_size * (1 + sum(longer))) <= MAX_GENERATED_BYTES,
        f"A generated corpus is limited to {MAX_GENERATED_BYTES:,} symbols, and a line to {MAX_LINE_BYTES:,}. "
        "Lower data.lines or data.longest.",
    )
    seen: set[bytes] = set()

    def draw(split: str, count: int, factor: int = 1) -> list[Pair]:
        lengths = range(factor * shortest, factor * longest + 1, factor)
        return new_pairs(task, Random(f"{split} {seed}"), lengths, count, seen)

    # The held-out lines come first, so that they stay the same when data.lines changes.
    test, validation = draw("test", test_size), draw("validation", validation_size)
    test_sets = {f"{factor}x": draw(f"{factor}x", test_size, factor) for factor in sorted(set(longer))}
    train = draw("train", lines)
    if scored is not None:
        require(scored.isascii(), f"data.scored must list ASCII symbols, not {scored!r}.")
        for _, target in chain(test, validation, train, *test_sets.values()):
            require(set(target) & set(scored.encode()), f"data.scored names no symbol of {target.decode()!r:.80}.")
    if floor:
        asked = (test[0][0].decode(), "") if scored else (test[0][0].decode(),)
        require_arguments(floor, asked, f"data.floor must take {'(source, so_far)' if scored else '(source)'}")
        require(isinstance(floor(*asked), str), "data.floor must return a string.")
    name = name or getattr(getattr(task, "func", task), "__name__", "generated")
    unequal = any(len(source) != len(target) for source, target in train + validation + test)
    misaligned = f"the targets of {name} are not as long as their sources" if unequal else None
    return Corpus(
        name, "text", train, validation, test, [], misaligned, test_sets=test_sets, floor=floor, scored=scored
    )
