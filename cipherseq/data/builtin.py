"""English prose from the running Python: its reference topics and its standard-library docstrings."""

import ast
import re
import sysconfig
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from cipherseq.data.brown import ADVICE, LINES, LONGEST, brown, find_brown, letters_of
from cipherseq.data.corpus import Corpus, enciphered
from cipherseq.errors import require

SHORTEST = 100
PACKAGES = (
    "asyncio",
    "collections",
    "concurrent",
    "email",
    "http",
    "importlib",
    "json",
    "logging",
    "unittest",
    "urllib",
)
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def docstrings_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, DOCUMENTED):
        yield ast.get_docstring(node) or ""
        for child in node.body:
            yield from docstrings_in(child)


def library_docstrings() -> Iterator[str]:
    """Parsed, not imported, so no module runs."""
    library = Path(sysconfig.get_path("stdlib"))
    for pattern in ("*.py", *(f"{package}/*.py" for package in PACKAGES)):
        for file in sorted(library.glob(pattern)):
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(file.read_bytes())
            yield from docstrings_in(tree)


def is_prose(paragraph: str) -> bool:
    words = " ".join(paragraph.split())
    return ">>>" not in words and len(letters_of(words)) > 0.92 * len(words)


@cache
def builtin_paragraphs(letters_only: bool = True) -> list[str]:
    """Sentences recur between topics, so each is kept once. Otherwise test lines would leak into training."""
    seen: set[str] = set()
    paragraphs = []
    for text in [*(topics[name] for name in sorted(topics)), *library_docstrings()]:
        for paragraph in filter(is_prose, re.split(r"\n\s*\n", text)):
            written = (" ".join(sentence.split()) for sentence in re.split(r"(?<=[.!?])\s", paragraph))
            sentences = dict.fromkeys(map(letters_of, written) if letters_only else written)
            paragraphs.append(" ".join(sentence for sentence in sentences if sentence and sentence not in seen))
            seen.update(sentences)
    return list(dict.fromkeys(text for text in paragraphs if SHORTEST <= len(text) <= LONGEST))


def builtin(
    lines: int | None = None,
    *,
    key: str,
    seed: int,
    validation_size: int | None = None,
    test_size: int | None = None,
    letters_only: bool = True,
) -> Corpus:
    return enciphered("builtin", builtin_paragraphs(letters_only), key, seed, lines, validation_size, test_size)


def brown_or_builtin(
    name: str | None = None,
    path: str | None = None,
    lines: int | None = None,
    *,
    key: str,
    seed: int,
    validation_size: int | None = None,
    test_size: int | None = None,
    letters_only: bool = True,
) -> Corpus:
    """Brown if it is on this machine. `name` insists on one of the two. Never uses the network."""
    require(name in (None, "brown", "builtin"), f"data.name must be brown, builtin or null, not {name!r}.")
    drawing: dict[str, Any] = {
        "key": key,
        "seed": seed,
        "validation_size": validation_size,
        "test_size": test_size,
        "letters_only": letters_only,
    }
    if name == "builtin":
        return builtin(lines, **drawing)
    found = find_brown(path)
    require(found or not name, f"This run used Brown, which is not on this machine. {ADVICE}")
    if found:
        corpus, notice = (
            brown(str(found), lines=lines or LINES, **drawing),
            f"Using the Brown Corpus at {found}.",
        )
    else:
        corpus = builtin(lines, **drawing)
        notice = (
            "Brown is not on this machine, so this run uses the builtin corpus (Python's own documentation). "
            "To get Brown, run once with data=brown, which downloads 3 MB."
        )
    return replace(corpus, notices=[notice, *corpus.notices])
