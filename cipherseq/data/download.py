"""Checksummed downloads into the cache."""

import hashlib
import os
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from cipherseq.errors import CipherseqError, require
from cipherseq.storage import atomic_file

TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cipherseq"
    return Path(os.environ.get("CIPHERSEQ_CACHE") or usual)


def download(url: str, sha256: str, path: Path, advice: str) -> Path:
    """`path` appears only once it is whole and verified. `advice` says how else to supply the file."""
    digest = hashlib.sha256()
    with atomic_file(path) as file:
        for chunk in fetch(url, advice):
            digest.update(chunk)
            file.write(chunk)
        require(
            digest.hexdigest() == sha256,
            f"The download of {url} is incomplete or altered (wrong checksum). Try again. {advice}",
        )
    return path


def fetch(url: str, advice: str) -> Iterator[bytes]:
    try:
        with (
            urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response,
            Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)) as progress,
        ):
            task = progress.add_task(url.rpartition("/")[2], total=int(response.headers["Content-Length"] or 0) or None)
            while chunk := response.read(1 << 16):
                progress.advance(task, len(chunk))
                yield chunk
    except (OSError, HTTPException, ValueError) as error:
        raise CipherseqError(f"Cannot download {url}: {getattr(error, 'reason', error)}. {advice}") from error
