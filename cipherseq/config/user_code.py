"""Digests of the user's own source files, so that runs from before and after an edit are never taken for one."""

import hashlib
import inspect
import re
import site
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from cipherseq.config.components import foreign_targets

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


def described(value: Any, seen: set[int]) -> str:
    """Code of a notebook or a script, and the names in it that this code uses. A cell has no file to read."""
    value = getattr(value, "__func__", getattr(value, "fget", value))  # of a static method or a property
    value = inspect.unwrap(value) if callable(value) else value  # under its decorators
    if isinstance(value, CodeType):
        main = vars(sys.modules["__main__"])
        parts = [value.co_code, value.co_names, *value.co_consts, *(main[n] for n in value.co_names if n in main)]
    elif isinstance(value, FunctionType | type) and value.__module__ == "__main__" and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, type):
            parts = [*value.__bases__, *((n, part) for n, part in vars(value).items() if n != "__firstlineno__")]
        else:
            parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
    elif isinstance(value, tuple | list | dict):
        parts = list(value.items() if isinstance(value, dict) else value)
    elif hasattr(type(value), "tolist"):  # a tensor or an array
        return str(value.tolist())
    else:
        return repr(value) if isinstance(value, int | float | str | bytes) else getattr(value, "__name__", "")
    return f"({','.join(described(part, seen) for part in parts)})"


def code_digests(config: dict[str, Any]) -> dict[str, str]:
    """For each module that holds one of the user's components, and each of the user's modules that those import."""
    targets = foreign_targets(config)
    modules = {target.rpartition(".")[0] for target in targets}
    # A component that was added to this package stands for its own file only.
    added = {name: Path(__file__).parents[2].joinpath(*name.split(".")).with_suffix(".py") for name in modules if name}
    found = {name: [file] for name, file in added.items() if name.startswith("cipherseq.") and file.is_file()}
    waiting = [name.partition(".")[0] for name in modules]
    while waiting:
        name = waiting.pop()
        if name not in (*found, "cipherseq", "__main__", ""):
            found[name] = source_files(name)
            waiting += [other.decode() for file in found[name] for other in IMPORTED.findall(file.read_bytes())]
    digests = {name: digest_of(files) for name, files in sorted(found.items()) if files}
    if names := [target.split(".")[1] for target in targets if target.startswith("__main__.")]:
        code = described([getattr(sys.modules["__main__"], name, None) for name in names], set())
        digests["__main__"] = hashlib.sha256(code.encode()).hexdigest()[:8]
    return digests
