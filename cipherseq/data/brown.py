"""The Brown Corpus (Francis and Kučera, 1964), as NLTK distributes it."""

import hashlib
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from cipherseq.data.corpus import Corpus, enciphered
from cipherseq.data.store import cache_folder, cached, download
from cipherseq.edits import edits
from cipherseq.errors import CipherseqError, require

URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/brown.zip"
SHA256 = "9b275f9b3b95d7bd66ccfb7cd259f445a13bbe5d1f4107aba09fd3e8364bafa6"
LINES = 5000
SHORTEST, LONGEST = 350, 2670
TEXT_NAME = re.compile(r"c[a-r]\d\d")
ADVICE = (
    "To supply Brown yourself, fetch brown.zip on another machine and pass data.path=brown.zip, or set NLTK_DATA "
    "to a folder that holds corpora/brown.zip. data=builtin needs no download."
)


def letters_of(text: str) -> str:
    return re.sub("[^A-Za-z]+", " ", text).strip()


def as_written(words: list[str]) -> str:
    """Brown has a space around every mark, doubles some, and spells quotation marks as `` and ''."""
    text = re.sub(r" ([;?!:]) \1", r" \1", " ".join(words))
    text = re.sub(r"(?<=[(\[]) | (?=[,.;:?!)\]])|(?<=``) | (?='')", "", text)
    return re.sub("``|''", '"', text)


def brown_within(folder: Path) -> Path | None:
    for candidate in (folder / name for name in ("corpora/brown.zip", "corpora/brown", "brown.zip", "brown", "")):
        # os.path, because Path raises on a folder that this user may not enter.
        if os.path.isfile(candidate) or os.path.isfile(candidate / "ca01"):  # noqa: PTH113
            return candidate
    return None


def find_brown(path: str | None = None) -> Path | None:
    """At `path` if one is given, else in NLTK's usual places or our cache. Never uses the network."""
    if path is not None:
        found = brown_within(Path(path).expanduser())
        require(found, f"data.path={path} is not brown.zip, nor a folder that holds the Brown Corpus.")
        return found
    folders = [Path(entry).expanduser() for entry in os.environ.get("NLTK_DATA", "").split(os.pathsep) if entry]
    folders += [
        Path.home() / "nltk_data",
        *(Path(sys.prefix, sub, "nltk_data") for sub in ("", "share", "lib")),
    ]
    if sys.platform == "win32":
        folders += [Path(root, "nltk_data") for root in (os.environ.get("APPDATA", "C:/"), "C:/", "D:/", "E:/")]
    folders += [Path(root, sub, "nltk_data") for root in ("/usr", "/usr/local") for sub in ("share", "lib")]
    return next(filter(None, map(brown_within, [*folders, cache_folder()])), None)


def tagged_texts(path: Path) -> Iterator[bytes]:
    if path.is_dir():
        yield from (file.read_bytes() for file in sorted(path.iterdir()) if TEXT_NAME.fullmatch(file.name))
        return
    try:
        with zipfile.ZipFile(path) as archive:
            yield from (
                archive.read(name) for name in sorted(archive.namelist()) if TEXT_NAME.fullmatch(Path(name).name)
            )
    except (zipfile.BadZipFile, zlib.error) as error:
        raise CipherseqError(f"{path} is not a whole zip file ({error}). Delete it and fetch it again.") from error


def brown_paragraphs(path: Path, letters_only: bool = True) -> list[str]:
    """The distinct paragraphs of 350 to 2,670 characters."""
    files = tagged_texts(path) if path.is_dir() else [path.read_bytes()]

    def untagged() -> list[str]:
        paragraphs = (
            [token.rpartition("/")[0] for token in tagged.split()]
            for text in tagged_texts(path)
            for tagged in re.split(r"\n\s*\n", text.decode("latin-1"))
        )
        texts = (letters_of(" ".join(words)) if letters_only else as_written(words) for words in paragraphs)
        return list(dict.fromkeys(text for text in texts if SHORTEST <= len(text) <= LONGEST))

    # It takes seconds, and a study would do it in every run.
    key = hashlib.sha256(b"\0".join(files)).hexdigest(), letters_only, SHORTEST, LONGEST, edits(("data/",))
    kept = cached("brown-1", key, untagged)
    require(kept, f"{path} holds no Brown texts (files named ca01 to cr09).")
    return kept


def brown(
    path: str | None = None,
    url: str = URL,
    *,
    lines: int | None,
    key: str,
    seed: int,
    validation_size: int | None = None,
    test_size: int | None = None,
    letters_only: bool = True,
) -> Corpus:
    found = find_brown(path) or download(url, SHA256, cache_folder() / "brown.zip", ADVICE)
    return enciphered("brown", brown_paragraphs(found, letters_only), key, seed, lines, validation_size, test_size)
