"""Writes a cipher corpus as the course's two files."""

from pathlib import Path

from cipherseq.cipher import to_bits
from cipherseq.data.corpus import Corpus
from cipherseq.errors import require
from cipherseq.storage import write_file


def write_course_files(corpus: Corpus, folder: Path) -> list[Path]:
    require(corpus.source_format != "text", f"{corpus.name} is plain parallel text. prepare writes cipher corpora.")
    files = {
        folder / f"{corpus.name}_cipher.txt": "".join(f"{to_bits(source)}\n" for source, _ in corpus.in_order).encode(),
        folder / f"{corpus.name}_plain.txt": b"".join(target + b"\n" for _, target in corpus.in_order),
    }
    for path, content in files.items():  # the course's own files have these very names
        require(
            not path.exists() or path.read_bytes() == content,
            f"{path} exists and holds something else. Move it, or choose another output.",
        )
    for path, content in files.items():
        write_file(path, content)
    return list(files)
