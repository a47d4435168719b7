"""A corpus from the user's line-aligned files."""

from dataclasses import dataclass
from pathlib import Path

from cipherseq.data.corpus import Corpus, Pair, split_pairs
from cipherseq.data.formats import detect_format, parse_lines
from cipherseq.data.reader import read_lines
from cipherseq.errors import CipherseqError, require


@dataclass(frozen=True)
class Parallel:
    pairs: list[Pair]
    source_format: str
    misaligned: str | None


def read_corpus_lines(path: Path) -> list[str]:
    """Editors add blank lines at the end, and they are no part of a corpus."""
    lines = list(read_lines(path))
    while lines and not lines[-1].strip():
        lines.pop()
    require(lines, f"{path} is empty.")
    return lines


def check_same_count(source: Path, sources: list[str], target: Path, targets: list[str]) -> None:
    require(
        len(sources) == len(targets),
        f"{source} has {len(sources):,} lines and {target} has {len(targets):,}. They must match line for line.",
    )


def looks_enciphered(lines: list[str]) -> bool:
    try:
        return detect_format(lines, "", "") != "text"
    except CipherseqError:
        return False


def read_parallel(source: Path, target: Path, form: str, setting: str, allow_text: bool = True) -> Parallel:
    """`form` is the source's format, or auto. `setting` is what the user would set it with."""
    sources, targets = read_corpus_lines(source), read_corpus_lines(target)
    check_same_count(source, sources, target, targets)
    if form == "auto":
        require(
            looks_enciphered(sources) or not looks_enciphered(targets),
            f"Source and target look swapped: the target {target} holds cipher text and the source {source} "
            f"does not. Exchange them, or set {setting} to text if this is intended.",
        )
        form = detect_format(sources, str(source), setting, allow_text)
    pairs = list(
        zip(
            parse_lines(sources, form, str(source), setting),
            parse_lines(targets, "text", str(target)),
            strict=True,
        )
    )
    unequal = (
        f"{source}, line {number} holds {len(left)} bytes and that line of {target} holds {len(right)}"
        for number, (left, right) in enumerate(pairs, start=1)
        if len(left) != len(right) and (left or right.strip())
    )
    return Parallel(pairs, form, next(unequal, None))


def files(
    source: str | None,
    target: str | None,
    validation_source: str | None = None,
    validation_target: str | None = None,
    test_source: str | None = None,
    test_target: str | None = None,
    source_format: str = "auto",
    seed: int = 0,
    validation_size: int | None = None,
    test_size: int | None = None,
    name: str = "files",
) -> Corpus:
    """A split that has no files of its own is drawn from `source` and `target`."""

    def read(prefix: str, left: str | None, right: str | None, form: str, allow_text: bool = True) -> Parallel:
        if left is None or right is None:
            raise CipherseqError(f"data=files needs both data.{prefix}source=FILE and data.{prefix}target=FILE.")
        return read_parallel(Path(left).expanduser(), Path(right).expanduser(), form, "data.source_format", allow_text)

    main = read("", source, target, source_format)
    held_out_format = "text" if main.source_format == "text" else source_format
    own = {
        prefix: read(f"{prefix}_", left, right, held_out_format, allow_text=False)
        for prefix, left, right in (
            ("validation", validation_source, validation_target),
            ("test", test_source, test_target),
        )
        if left or right
    }
    blank = [number for number, (left, right) in enumerate(main.pairs, start=1) if not (left and right.strip())]
    notices = [
        f"Left out {len(blank):,} pairs with a blank side, the first at line {n} of {source}." for n in blank[:1]
    ]
    pairs = [(left, right) for left, right in main.pairs if left and right.strip()]
    train, validation, test = split_pairs(
        pairs, seed, 0 if "validation" in own else validation_size, 0 if "test" in own else test_size
    )
    return Corpus(
        name,
        main.source_format,
        train,
        own["validation"].pairs if "validation" in own else validation,
        own["test"].pairs if "test" in own else test,
        notices,
        next(filter(None, (part.misaligned for part in (main, *own.values()))), None),
        in_order=pairs,
    )
