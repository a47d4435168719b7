"""Digests of the user's own code, as far as a config uses it. Runs pool, and a study keeps them, only while they agree.

A comment changes no digest. Nor does one more class in the same file, which is how a study gets one more variant.
"""

import ast
import re
import site
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from cipherseq.config.components import foreign_targets
from cipherseq.edits import PACKAGE, described, short_digest, spelt

HARMLESS_IMPORTS = sys.stdlib_module_names | {"torch", "numpy", "cipherseq"}
# Code with one of these can reach a definition without naming it.
REFLECTION = {"globals", "locals", "vars", "getattr", "getmembers", "eval", "exec", "modules", "metaclass"}
REFLECTION |= {"__dict__", "__globals__", "__subclasses__", "__init_subclass__"}


class Statement(NamedTuple):
    defines: str | None  # the name, if defining it is all that the statement does
    mentions: set[str]
    imports: list[str]  # top-level modules
    meaning: str


def defined_by(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name=name, decorator_list=[]) | ast.ClassDef(name=name, decorator_list=[]):
            return None if name.startswith("__") else name
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
            return name
        case (
            ast.Import(names=[ast.alias(name=module) as one]) | ast.ImportFrom(module=str(module), names=[one], level=0)
        ):
            is_harmless = module.partition(".")[0] in HARMLESS_IMPORTS - {"__future__"} and one.name != "*"
            return one.asname or one.name.partition(".")[0] if is_harmless else None
    return None


def one_by_one(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.Import):
            yield from (ast.Import([one]) for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [one], node.level) for one in node.names)
        else:
            yield node


def imported_by(node: ast.stmt) -> list[str]:
    modules = [one.name for inner in ast.walk(node) if isinstance(inner, ast.Import) for one in inner.names]
    modules += [one.module or "" for one in ast.walk(node) if isinstance(one, ast.ImportFrom) and not one.level]
    return [module.partition(".")[0] for module in modules]


@cache
def statements_in(source: bytes) -> list[Statement]:
    try:
        body = ast.parse(source).body
    except SyntaxError:  # Python names it, if the file is ever imported
        return [Statement(None, set(), [], repr(source))]
    spellings = ((node, defined_by(node), spelt(node)) for node in one_by_one(body))  # in ASCII, as are their words
    return [
        Statement(name if name and name.isascii() else None, {*re.findall(r"\w+", text)}, imported_by(node), text)
        for node, name, text in spellings
        if text
    ]


def source_files(name: str) -> list[Path]:
    """Of a top-level module or package, unless it is Python's or an installed library's. Nothing is imported."""
    spec = None if name in sys.stdlib_module_names else PathFinder.find_spec(name)
    places = map(Path, spec.submodule_search_locations or [spec.origin or ""] if spec else [])
    libraries = [*site.getsitepackages(), site.getusersitepackages()]
    own = [place for place in places if not any(place.is_relative_to(library) for library in libraries)]
    return sorted(file for place in own for file in (place.rglob("*.py") if place.is_dir() else [place]))


def own_sources(config: dict[str, Any]) -> dict[str, list[bytes]]:
    """Of each module that holds one of the user's components, and each of the user's modules that those import."""
    modules = {target.rpartition(".")[0] for target in foreign_targets(config)}
    # A component that was added to this package stands for its own file only.
    added = {name: PACKAGE.parent.joinpath(*name.split(".")).with_suffix(".py") for name in modules if name}
    found = {
        name: [file.read_bytes()] for name, file in added.items() if name.startswith("cipherseq.") and file.is_file()
    }
    waiting = [name.partition(".")[0] for name in modules]
    while waiting:
        name = waiting.pop()
        if name not in (*found, "cipherseq", "__main__", ""):
            found[name] = [file.read_bytes() for file in source_files(name)]
            waiting += [other for source in found[name] for one in statements_in(source) for other in one.imports]
    return {name: sources for name, sources in sorted(found.items()) if sources}


def code_digests(config: dict[str, Any]) -> dict[str, str]:
    """By module. A definition counts if the config names it, or any code that counts does."""
    parsed = {name: list(map(statements_in, sources)) for name, sources in own_sources(config).items()}
    settings = str({key: node for key, node in config.items() if key not in ("overrides", "choices", "code")})
    paths = (path.split(".") for path in re.findall(r"\w+(?:\.\w+)+", settings))
    used = {name for path in paths if path[0] in (*parsed, "cipherseq") for name in path}

    def counts(statement: Statement) -> bool:
        return statement.defines is None or statement.defines in used or bool(used & REFLECTION)

    every = [statement for files in parsed.values() for file in files for statement in file]
    while more := {name for statement in filter(counts, every) for name in statement.mentions} - used:
        used |= more
    meanings = {
        name: ["".join(one.meaning for one in filter(counts, file)) for file in parsed[name]] for name in parsed
    }
    digests = {name: short_digest("\0".join(filter(None, files))) for name, files in meanings.items()}
    if names := [target.split(".")[1] for target in foreign_targets(config) if target.startswith("__main__.")]:
        code = described([getattr(sys.modules["__main__"], name, None) for name in names], set())
        digests["__main__"] = short_digest(code)
    return digests
