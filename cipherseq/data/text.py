"""Running text as it is distributed: a file, a column of documents, or a folder of either.

It is read as passages, which are what a split holds out. A passage has no source, and keeps its own ending: a line
break, the end of its document, or nothing where it was cut from a long line.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from cipherseq.data.corpus import Corpus, Draw, Pair
from cipherseq.data.reader import COMPRESSED, is_parquet, read_lines, uncompressed_name
from cipherseq.data.sides import check_no_markup, doubts_on_plain, without_blank_end
from cipherseq.data.store import (
    BLOCK_LINES,
    PAIRS,
    MappedRows,
    are_large,
    as_block,
    blocks_of,
    contents_of,
    make_once,
    store_folder,
    write_blocks,
)
from cipherseq.data.tables import Layout, is_json_lines, text_column
from cipherseq.errors import require
from cipherseq.markers import DOCUMENT_END

PASSAGE_BYTES = 500
LONGEST_WHOLE = 10 * PASSAGE_BYTES  # a longer line is cut
# Up to a space, or in a script without any, up to the end of a character.
STRETCH = re.compile(rb"(?s).{%d}(?:[^ ]{0,%d} |[\x80-\xbf]*)|.+" % (PASSAGE_BYTES - 1, PASSAGE_BYTES))
DATASET_CARDS = ("README.md", "dataset_info.json", "dataset_infos.json", "state.json")
HELD_OUT_NAME = re.compile(r"(test|valid|validation|val|dev)[.-]")


def files_within(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through links too. Hidden files are left out, and so are runs, which a user may keep beside the text."""
    is_run = (folder / "config.yaml").exists() and any(
        (folder / name).exists() for name in ("checkpoints", "metrics.json")
    )
    if folder.resolve() not in above and not (above and is_run):
        for path in folder.glob("[!.]*"):
            yield from files_within(path, (*above, folder.resolve())) if path.is_dir() else [path] * path.is_file()


def is_text(path: Path) -> bool:
    """As git tells: by a NUL near the start."""
    with path.open("rb") as file:
        start = file.read(8_000)
    is_packed = path.suffix.lower() in COMPRESSED or is_parquet(path) or start[:2] in (codecs.BOM_LE, codecs.BOM_BE)
    return is_packed or not (b"\0" in start or start.startswith(b"%PDF"))


@dataclass
class TextReader:
    layout: Layout
    form: str = "auto"  # text says that even markup is meant
    joins_lines: bool = True  # or else each line is a passage
    held_out: Sequence[Path] = ()  # resolved. A folder is read without them
    notices: list[str] = field(default_factory=list)

    def files_of(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        found = sorted(files_within(path), key=lambda file: file.parts)
        held_out = {file for file in found if any(map(file.resolve().is_relative_to, self.held_out))}
        texts = [file for file in found if file not in held_out and is_text(file)]
        if tables := [file for file in texts if is_parquet(file) or uncompressed_name(file.name).endswith(".jsonl")]:
            texts = [file for file in texts if file.name not in DATASET_CARDS]
        require(texts, f"{path} holds no text files.")
        splits = [file for file in tables if HELD_OUT_NAME.match(file.name)]
        require(
            len(splits) in (0, len(tables)),
            f"{splits and splits[0]} seems to be held out, and would be trained on. Give it as data.validation_target "
            "or data.test_target, or move it.",
        )
        others = sorted({*found} - {*texts})
        left_out = (
            f" It leaves out {len(others):,} that are held out or not its text, such as {others[0]}." if others else ""
        )
        self.notices.append(f"{path} is read as its {len(texts):,} text files, in sorted order.{left_out}")
        return texts

    def passages_in(self, path: Path, is_document: bool, block: int | None) -> Iterator[bytes]:
        lines = iter(()) if is_parquet(path) else read_lines(path, longest=None)
        first = list(islice(lines, BLOCK_LINES))
        is_note = is_document and path.suffix == ".json" and not is_json_lines(first)  # one file of a folder of code
        if not (self.layout.as_they_stand or is_note) and (table := text_column(path, first, lines, self.layout)):
            (column,), rows = table
            self.note(f"Each value of column {column} is read as a document.")
            return (one for row in rows for one in self.passages_of(re.split("\r*\n", row.cells[0]), True, None))
        if self.form != "text":
            check_no_markup(first, str(path), self.layout.format_setting)
        self.note(*doubts_on_plain(path, first) if any(first) and not is_note else ())
        return self.passages_of(chain(first, lines), is_document, block)

    def note(self, *notices: str) -> None:
        self.notices = list(dict.fromkeys([*self.notices, *notices]))

    def passages_of(self, lines: Iterable[str], is_document: bool, block: int | None) -> Iterator[bytes]:
        """Runs of whole lines, so that verse, dialogue and wrapped prose keep their context and their blank lines."""
        done: list[bytes] = []  # they wait for the next line, since the last one has another ending
        text, was_cut = b"", False
        for number, line in enumerate(without_blank_end(lines), start=1):
            yield from done
            data = line.encode()
            was_cut = len(data) > LONGEST_WHOLE and not self.layout.as_they_stand
            *done, text = STRETCH.findall(text + data) if was_cut else [text + data]
            text += b"\n"
            if len(text) >= PASSAGE_BYTES * self.joins_lines or (block and number % block == 0):
                done, text = [*done, text], b""
        if done := [*done, text] if text else done:
            yield from done[:-1]
            yield done[-1][:-1] + (DOCUMENT_END if is_document else b"" if was_cut else b"\n")

    def read(self, path: Path, may_store: bool = False) -> Sequence[Pair]:
        """A large text goes into a store on disk."""
        files = self.files_of(path)
        large = may_store and are_large(files)
        opened = (self.passages_in(file, path.is_dir(), BLOCK_LINES if large else None) for file in files)
        every = ((b"", text) for text in chain(next(opened), chain.from_iterable(opened)) if text.strip())
        if large:
            store = store_folder(contents_of(files), path.is_dir(), repr(self.layout)) / "pairs.arrow"
            make_once(store, lambda: write_blocks(store, PAIRS, (as_block(one, PAIRS) for one in blocks_of(every))))
        found = MappedRows(store) if large else list(every)
        require(len(found), f"{path} is empty.")
        return found


def text_corpus(
    name: str,
    text: str,
    validation: str | None,
    test: str | None,
    further: Sequence[str],
    reader: TextReader,
    draw: Draw,
) -> Corpus:
    """A split that has no text of its own is drawn from the main one."""
    own = [list(reader.read(Path(path).expanduser())) if path else [] for path in (validation, test)]
    reader.held_out = [Path(path).expanduser().resolve() for path in (validation, test, *further) if path]
    passages = reader.read(Path(text).expanduser(), may_store=True)
    notices = [*reader.notices, f"{text} is read as {len(passages):,} passages."]
    require(
        len(passages) >= 10 or any(own) or draw.test_size,
        f"{notices[-1]} That is too few to split. Supply at least 10, of {PASSAGE_BYTES} bytes.",
    )
    draw = replace(draw.without(bool(validation), bool(test)), of_passages=True)
    train, *drawn = draw.split(passages)
    return Corpus(name, "text", train, own[0] or drawn[0], own[1] or drawn[1], notices, in_order=passages, draw=draw)
