"""Tells which of this package's files a user has edited, so that no fast form runs in the place of an edit.

`shipped.json` has digests of each file that can change a run's numbers. Its syntax tree decides, so comments,
docstrings and layout do not count. `make shipped` writes them anew, after a change that the fast forms have followed.
"""

import ast
import hashlib
import inspect
import json
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from cipherseq.errors import CipherseqError, require

PACKAGE = Path(__file__).parent
SHIPPED = PACKAGE / "shipped.json"
FORMULAS = ("nn/", "models/", "search/", "patching/")  # what the fast forms are copies of
AROUND_THEM = (
    "tokenizers/",
    "metrics/",
    "data/",
    "tasks/",
    "training/",
    "inference/",
    "unknown_key/",
    "kernels/",
    "cipher",
)
WATCHED = (*FORMULAS, *AROUND_THEM)
DECORATING = ("typing", "contextlib", "torch.utils._contextlib")  # the modules that wrap functions of ours
DEFINITION = re.compile(rb"^(?:def|class) (\w+)", re.MULTILINE)


def read_sources() -> dict[str, bytes]:
    files = sorted(file for start in WATCHED for file in PACKAGE.glob(f"{start}*.py") if file.stem.isidentifier())
    return {file.relative_to(PACKAGE).as_posix(): file.read_bytes() for file in files}


AT_IMPORT = read_sources()  # Python does not read a module again, so this is what runs


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


def spelt(node: Any) -> str:
    """As `ast.dump`, but alike in every version of Python, which differ in their empty fields."""
    if isinstance(node, list):
        return ",".join(filter(None, map(spelt, node)))
    if not isinstance(node, ast.AST):
        return "" if node is None or node == "" else ascii(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
        return ""
    if isinstance(node, ast.JoinedStr):
        node.values = [part for part in node.values if getattr(part, "value", None) != ""]
    fields = ((name, spelt(getattr(node, name, None))) for name in node._fields)
    return f"{type(node).__name__}({' '.join(f'{name}={text}' for name, text in fields if text)})"


@cache
def meaning_of(source: bytes) -> str:
    try:
        return short_digest(spelt(ast.parse(source)))
    except SyntaxError:  # Python names it, if the file is ever imported
        return short_digest(repr(source))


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


def functions_in(member: Any) -> Iterator[FunctionType]:
    """A method or a function, and all that it wraps."""
    member = getattr(member, "__func__", getattr(member, "fget", member))
    while isinstance(member, FunctionType):
        yield member
        member = getattr(member, "__wrapped__", None)


def replacements_in(file: str) -> Iterator[Any]:
    """What has replaced functions and methods of an imported file, as a notebook's cell can."""
    name = f"cipherseq.{file.removesuffix('.py').replace('/', '.')}"
    for defined in DEFINITION.findall(AT_IMPORT[file]) if name in sys.modules else ():
        found = getattr(sys.modules[name], defined.decode(), None)
        for key, member in vars(found).items() if isinstance(found, type) else [("", found)]:
            generated = key in getattr(found, "__dataclass_fields__", ()) or (key[:1] == "_" and key != "__init__")
            for function in () if generated else functions_in(member):
                if function.__globals__["__name__"] not in (name, *DECORATING):
                    closure = [cell.cell_contents for cell in function.__closure__ or ()]
                    yield function.__code__, function.__defaults__, closure


def edits(within: tuple[str, ...] = WATCHED) -> dict[str, str]:
    """A digest of each edited file, by its path in the package. A new file counts beside an edit, which may use it."""
    shipped, found = json.loads(SHIPPED.read_bytes()), {}
    for file in (file for file in AT_IMPORT if file.startswith(within)):
        source, (text, meaning) = AT_IMPORT[file], shipped.get(file, ("", ""))
        if file.startswith(FORMULAS) and (replaced := list(replacements_in(file))):
            found[file] = short_digest(meaning_of(source) + described(replaced, set()))
        elif short_digest(repr(source)) != text and meaning_of(source) != meaning:  # parsing them all takes 0.3 s
            found[file] = meaning_of(source)
    return found if found.keys() & shipped.keys() else {}


def check_imported_as_saved() -> None:
    for file, source in read_sources().items():
        require(
            source == AT_IMPORT.get(file, source) or meaning_of(source) == meaning_of(AT_IMPORT[file]),
            f"cipherseq/{file} has been edited since Python imported cipherseq, so the edit would not take effect. "
            "Start the command again, or restart the notebook's kernel.",
        )


def check_runs_as(recorded: dict[str, str]) -> None:
    """For a run that goes on, and for a job that starts long after its config was made."""
    now = edits()
    for file in sorted(recorded.keys() | now.keys()):
        require(
            recorded.get(file) == now.get(file),
            f"cipherseq/{file} is not as it was when this run was set up. Put it back as it was, or start a new run.",
        )


@contextmanager
def traced_to_its_line(before: str, after: str = "") -> Iterator[None]:
    """Turns any error into a sentence that names the user's own line, or else the last of ours."""
    try:
        yield
    except CipherseqError:
        raise
    except Exception as error:
        libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
        edited = {PACKAGE / file for file in edits()}

        def suspicion(frame: traceback.FrameSummary) -> int:
            path = Path(frame.filename)
            if path.is_relative_to(PACKAGE):
                return 2 if path in edited else 1
            return 0 if any(map(path.is_relative_to, libraries)) else 2

        frame = max(reversed(traceback.extract_tb(error.__traceback__)), key=suspicion)
        cause = f"{frame.filename}, line {frame.lineno}, in {frame.name}: {type(error).__name__}: {error}"
        raise CipherseqError(f"{before} {cause.rstrip('.')}. {after}".strip()) from error


def shipped_now() -> str:
    """What `shipped.json` would hold if these files were released."""
    rows = (f'"{file}": ["{short_digest(repr(code))}", "{meaning_of(code)}"]' for file, code in AT_IMPORT.items())
    return "{\n" + ",\n".join(rows) + "\n}\n"
