"""Further test sets from the user's files, for any corpus."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cipherseq.data.corpus import Corpus
from cipherseq.data.files import Reader
from cipherseq.data.layout import Layout
from cipherseq.errors import require


def with_test_sets(
    corpus: Corpus, files: Mapping[str, str | list[str]], layout: Layout, form: str, plain: bool = False
) -> Corpus:
    """Each name has one file of pairs, or a source file and a target file. `plain` makes it one file of targets."""
    reader = Reader(layout, "text" if corpus.source_format == "text" or plain else form, False, one_sided=plain)
    for name, given in files.items():
        require(
            name not in corpus.test_sets, f"{corpus.name} has a test set named {name} already. Choose another name."
        )
        paths = [Path(path) for path in ([given] if isinstance(given, str) else given)]
        read = reader.read([paths[-1]] * 2 if plain else paths)
        corpus = replace(
            corpus,
            test_sets=corpus.test_sets | {name: read.pairs},
            notices=corpus.notices + read.findings.notices,
            misaligned=corpus.misaligned or read.findings.unequal,
        )
    return corpus
