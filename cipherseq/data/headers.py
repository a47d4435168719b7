"""Whether a table begins with the names of its columns. A table does not say, so a doubt is an error."""

import re
from collections.abc import Sequence

from cipherseq.data.layout import Layout, Row
from cipherseq.errors import CipherseqError

FIRST_ROWS = 10  # a title may stand above the header
NAMES = """source target src tgt trg input output cipher ciphertext plain plaintext text sentence translation original
    reference question answer prompt response arabic chinese czech dutch english finnish french german hindi italian
    japanese korean polish portuguese romanian russian spanish swedish turkish ukrainian anglais français deutsch
    englisch español inglés ar zh cs nl en fi fr de hi it ja ko pl pt ro ru es sv tr uk eng fra deu spa"""
USUAL_NAMES = frozenset(NAMES.split())


def folded(name: str) -> str:
    return name.strip().casefold()


def is_usual_name(cell: str) -> bool:
    return USUAL_NAMES.issuperset(re.split(r"[ _.-]+", folded(cell).rstrip("0123456789").strip()))


def could_be_a_name(cell: str) -> bool:
    return is_usual_name(cell) or bool(re.fullmatch(r"[^\W\d][\w-]{0,23}( [\w()-]{1,24})?", cell.strip()))


def mentions_a_name(cell: str) -> bool:
    """As in "Source text (EN)". A sentence may name a language too, but it ends in a mark."""
    words = {word for word in re.findall(r"[^\W\d_]+", folded(cell)) if len(word) > 2}
    return bool(words & USUAL_NAMES) and len(cell) <= 40 and not cell.rstrip().endswith(tuple(".!?"))


def named_header(rows: Sequence[Row], names: Sequence[str], name: str) -> int:
    for index, row in enumerate(rows[:FIRST_ROWS]):
        if {*map(folded, names)} <= {*map(folded, row.cells)}:
            return index
    widest = max(rows[:FIRST_ROWS], key=lambda row: sum(map(bool, row.cells)))
    missing = next(wanted for wanted in names if folded(wanted) not in map(folded, widest.cells))
    found = ", ".join(repr(cell[:30]) for cell in widest.cells[:20])
    raise CipherseqError(f"{name} has no column named {missing!r}. Line {widest.line} has: {found}.")


def unnamed_header(rows: Sequence[Row], places: Sequence[int], name: str, layout: Layout) -> int | None:
    """The index of the header among the rows, judged by the cells at these places."""
    pairs = [[row.cells[place] if place < len(row.cells) else "" for place in places] for row in rows[:1_000]]
    first = next((index for index, pair in enumerate(pairs) if all(map(str.strip, pair))), 0)
    if layout.header is not None:
        return first if layout.header else None
    if all(map(is_usual_name, pairs[first])):
        return first
    alike = [all(map(could_be_a_name, pair)) for pair in pairs[first:]]
    doubts = [first] * (alike[0] and (sum(alike) - 1 < len(alike) / 5 or any(map(is_usual_name, pairs[first]))))
    doubts += [first] * all(map(mentions_a_name, pairs[first]))
    doubts += [index for index, pair in enumerate(pairs[:FIRST_ROWS]) if all(map(is_usual_name, pair))]
    if doubts:
        raise CipherseqError(
            f"{name}, line {rows[doubts[-1]].line}: cannot tell whether {' and '.join(map(repr, pairs[doubts[-1]]))} "
            f"are a header. If they are, give them as {layout.columns_example}. If they are a pair, set "
            f"{layout.setting('header', 'false')}."
        )
    return None
