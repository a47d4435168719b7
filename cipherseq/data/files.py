"""A corpus from the user's own files: two that match line for line, or one that holds both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cipherseq.data.corpus import Corpus, split_pairs
from cipherseq.data.layout import Layout
from cipherseq.data.parallel import Parallel, Side, are_row_numbers, check_same_count, paired, read_corpus_lines
from cipherseq.data.tables import read_table
from cipherseq.errors import CipherseqError, require

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def is_table(path: Path, lines: Sequence[str]) -> bool:
    with_columns = sum("\t" in line or line.startswith('{"') for line in lines)
    return path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES) or with_columns > len(lines) / 2


@dataclass(frozen=True)
class Reader:
    layout: Layout
    form: str = "auto"  # of the source
    allow_text: bool = True
    trusting: bool = False  # the user has said that the source is text, so it is taken as it is

    @property
    def format_setting(self) -> str:
        return "--source-format" if self.layout.flags else "data.source_format"

    def one_file(self, path: Path) -> Parallel:
        return paired(*read_table(path, self.layout), self.form, self.format_setting, self.allow_text)

    def two_files(self, source: Path, target: Path) -> Parallel:
        sources, targets = read_corpus_lines(source), read_corpus_lines(target)
        check_same_count(source, sources, target, targets)
        intended, same = f"or set {self.format_setting} to text if this is intended", source.samefile(target)
        require(
            self.trusting or not (same and is_table(source, sources)),
            f"{source} is both the source and the target, so the task would be to copy it. Give a file that holds "
            f"both sides as {self.layout.setting('pairs', 'FILE')}, {intended}.",
        )
        for path, lines in () if self.trusting else ((source, sources), (target, targets)):
            require(
                not are_row_numbers([line.partition("\t")[0] * ("\t" in line) for line in lines if line.strip()]),
                f"{path}, line 1: every line begins with a row number and a tab. Remove that column, {intended}.",
            )
        notices = [f"Warning: {source} is both the source and the target, so the task is to copy it."] * same
        left, right = (
            Side(str(p), lines, range(1, len(lines) + 1)) for p, lines in ((source, sources), (target, targets))
        )
        return paired(left, right, notices, self.form, self.format_setting, self.allow_text)

    def split(self, prefix: str, pairs: str | None, source: str | None, target: str | None) -> Parallel:
        """From the config's keys that begin with `prefix`."""
        if pairs and not (source or target):
            return self.one_file(Path(pairs).expanduser())
        if source and target and not pairs:
            return self.two_files(Path(source).expanduser(), Path(target).expanduser())
        raise CipherseqError(
            f"data=files needs both data.{prefix}source=FILE and data.{prefix}target=FILE, or else "
            f"data.{prefix}pairs=FILE alone."
        )


def files(
    source: str | None = None,
    target: str | None = None,
    validation_source: str | None = None,
    validation_target: str | None = None,
    test_source: str | None = None,
    test_target: str | None = None,
    source_format: str = "auto",
    seed: int = 0,
    validation_size: int | None = None,
    test_size: int | None = None,
    name: str = "files",
    pairs: str | None = None,
    validation_pairs: str | None = None,
    test_pairs: str | None = None,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    quoted: bool | None = None,
) -> Corpus:
    """A split that has no files of its own is drawn from the main ones."""
    layout = Layout(columns, header, delimiter, quoted)
    require(
        pairs or validation_pairs or test_pairs or layout == Layout(),
        "data.columns, data.header, data.delimiter and data.quoted describe a file of pairs. Set data.pairs=FILE.",
    )
    reader = Reader(layout, source_format, trusting=source_format == "text")
    main = reader.split("", pairs, source, target)
    reader = replace(reader, form="text" if main.source_format == "text" else source_format, allow_text=False)
    held_out = {
        "validation": (validation_pairs, validation_source, validation_target),
        "test": (test_pairs, test_source, test_target),
    }
    own = {split: reader.split(f"{split}_", *paths) for split, paths in held_out.items() if any(paths)}
    for part in own.values():
        require(
            not (all(main.headings) and len(set(main.headings)) == 2 and part.headings == main.headings[::-1]),
            f"{part.source.file} has its two columns in the opposite order to {main.source.file}. "
            f"Name them with {layout.columns_example}.",
        )
    parts = [main, *own.values()]
    notices = [notice for part in parts for notice in part.notices]
    kept = [(left, right) for left, right in main.pairs if left and right.strip()]
    if blank := [
        n for n, (left, right) in zip(main.source.numbers, main.pairs, strict=True) if not (left and right.strip())
    ]:
        notices.append(
            f"Left out {len(blank):,} pairs with a blank side, the first at line {blank[0]} of {main.source.file}."
        )
    train, validation, test = split_pairs(
        kept, seed, 0 if "validation" in own else validation_size, 0 if "test" in own else test_size
    )
    return Corpus(
        name,
        main.source_format,
        train,
        own["validation"].pairs if "validation" in own else validation,
        own["test"].pairs if "test" in own else test,
        notices,
        next(filter(None, (part.unequal for part in parts)), None),
        in_order=kept,
    )
