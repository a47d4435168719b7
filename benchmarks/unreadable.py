"""How often `predict` marks a right line, and how often it lets a wrong one pass. Give it a run of `data=brown`."""

import sys
from collections.abc import Callable
from random import Random

import cipherseq
from cipherseq.cipher import xor
from cipherseq.data.builtin import builtin_paragraphs
from cipherseq.runs.loading import corpus_of, read_stored

KEY, LINES = b"ANLP2026", 1_000


def stretches(texts: list[bytes], length: int, rng: Random) -> list[bytes]:
    """Each begins with a word."""
    starts = [(text, at) for text in texts for at in range(len(text) - length) if at == 0 or text[at - 1] == ord(" ")]
    return [text[at : at + length] for text, at in rng.sample(starts, LINES)]


def main() -> None:
    model, rng = cipherseq.load(sys.argv[1]), Random(0)
    brown = [text for _, text in corpus_of([read_stored(sys.argv[1])], False).test]
    builtin = [text.encode() for text in builtin_paragraphs()]

    def flipped() -> bytes:
        return (int.from_bytes(KEY) ^ 1 << rng.randrange(8 * len(KEY))).to_bytes(len(KEY))

    cases: dict[str, tuple[list[bytes], Callable[[], bytes]]] = {
        "Brown, 40 characters": (stretches(brown, 40, rng), lambda: KEY),
        "Brown in capitals, 40": ([line.upper() for line in stretches(brown, 40, rng)], lambda: KEY),
        "builtin, 40": (stretches(builtin, 40, rng), lambda: KEY),
        "builtin, whole": (builtin[:LINES], lambda: KEY),
        "one bit of the key flipped, 40": (stretches(brown, 40, rng), flipped),
        "one bit of the key flipped, 20": (stretches(brown, 20, rng), flipped),
        "another key, 40": (stretches(brown, 40, rng), lambda: bytes(rng.choices(range(48, 123), k=len(KEY)))),
    }
    for name, (lines, key) in cases.items():
        found = zip(lines, model.decode([xor(line, key()) for line in lines], mark=True), strict=True)
        outcomes = [(output.data == line, bool(output.unreadable)) for line, (output,) in found]
        marked, missed = outcomes.count((True, True)), outcomes.count((False, False))
        print(f"{name}: of {len(lines):,} lines, {marked} are right and marked, and {missed} wrong and unmarked")


if __name__ == "__main__":
    main()
