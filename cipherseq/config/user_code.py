"""Digests of the user's own source files, so that runs from before and after an edit are never taken for one."""

import hashlib
import re
import site
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from cipherseq.config.components import OWN_TARGETS, targets_in

IMPORTED = re.compile(rb"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)


def source_files(name: str) -> list[Path]:
    """Of a top-level module or package, unless it is Python's or an installed library's. Nothing is imported."""
    spec = None if name in sys.stdlib_module_names else PathFinder.find_spec(name)
    places = map(Path, spec.submodule_search_locations or [spec.origin or ""] if spec else [])
    libraries = [*site.getsitepackages(), site.getusersitepackages()]
    own = [place for place in places if not any(place.is_relative_to(library) for library in libraries)]
    return sorted(file for place in own for file in (place.rglob("*.py") if place.is_dir() else [place]))


def digest_of(files: list[Path]) -> str:
    sources = (file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:8]


def code_digests(config: dict[str, Any]) -> dict[str, str]:
    """For each module that holds one of the user's components, and each of the user's modules that those import."""
    modules = {target.rpartition(".")[0] for target in set(targets_in(config)) - OWN_TARGETS}
    # A component that was added to this package stands for its own file only.
    added = {name: Path(__file__).parents[2].joinpath(*name.split(".")).with_suffix(".py") for name in modules if name}
    found = {name: [file] for name, file in added.items() if name.startswith("cipherseq.") and file.is_file()}
    waiting = [name.partition(".")[0] for name in modules]
    while waiting:
        name = waiting.pop()
        if name not in (*found, "cipherseq", ""):
            found[name] = source_files(name)
            waiting += [other.decode() for file in found[name] for other in IMPORTED.findall(file.read_bytes())]
    return {name: digest_of(files) for name, files in sorted(found.items()) if files}
