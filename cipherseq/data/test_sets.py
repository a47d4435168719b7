"""Further test sets from the user's files, for any corpus."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cipherseq.data.corpus import Corpus
from cipherseq.data.files import Reader
from cipherseq.data.layout import Layout
from cipherseq.errors import require


def with_test_sets(corpus: Corpus, files: Mapping[str, str | list[str]], layout: Layout, form: str) -> Corpus:
    """Each name has one file of pairs, or a source file and a target file."""
    reader = Reader(layout, "text" if corpus.source_format == "text" else form, allow_text=False)
    for name, given in files.items():
        require(
            name not in corpus.test_sets, f"{corpus.name} has a test set named {name} already. Choose another name."
        )
        read = reader.read([Path(path) for path in ([given] if isinstance(given, str) else given)])
        corpus = replace(
            corpus,
            test_sets=corpus.test_sets | {name: read.pairs},
            notices=corpus.notices + read.findings.notices,
            misaligned=corpus.misaligned or read.findings.unequal,
        )
    return corpus
