"""Write one HTML page that follows a line through a trained model, or through two side by side."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

import cipherseq
from cipherseq.cli import options
from cipherseq.cli.streams import check_output
from cipherseq.data.reader import line_of
from cipherseq.errors import require
from cipherseq.storage import write_file

if TYPE_CHECKING:
    from cipherseq.inference.predictor import Predictor

__all__ = ["Page", "page"]
LARGEST_DATA = 4_800_000  # bytes, so that the page stays under 5 MB


@dataclass(frozen=True, repr=False)
class Page:
    """A notebook shows it inline."""

    html: str
    notes: list[str]  # they stand on the page too

    def save(self, path: str | PathLike[str]) -> None:
        check_output(path := Path(path).expanduser())
        write_file(path, self.html)

    def _repr_html_(self) -> str:
        frame = (
            'sandbox="allow-scripts allow-downloads" style="width:100%;height:85vh;border:0" title="cipherseq explain"'
        )
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def page(models: Predictor | Mapping[str, Predictor], line: str, reference: str | None = None, start: int = 1) -> Page:
    """Of one model, or of two by their names. A long line is shown from its byte `start`, as far as 5 MB allow."""
    from cipherseq.explain.stretches import as_data  # torch is slow to import

    named = models if isinstance(models, Mapping) else {"The model": models}
    require(1 <= len(named) <= 2, f"A page shows one model or two, not {len(named)}.")
    require(start >= 1, f"The bytes of a line are counted from 1, so it has no byte {start}.")
    data = as_data(named, line, reference, start - 1, LARGEST_DATA)
    files = {
        kind: Path(__file__).with_name(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    }
    digest = base64.b64encode(hashlib.sha256(files["js"].encode()).digest()).decode()  # only this script may run
    as_text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Page(Template(files.pop("html")).substitute(files, data=as_text, digest=digest), data["notes"])


def main() -> None:
    parser = options.command("explain", __doc__)
    add, either = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add("runs", type=Path, nargs="+", metavar="RUN", help="one, or two to compare")
    either("--input", type=Path, metavar="F", help="a file of source lines")
    either("--text", help="or the source line itself")
    add("--line", type=options.bounded(int, 1), metavar="N", help="which line of the file (default 1)")
    add("--reference", metavar="F|TEXT", help="the wanted output: a file beside --input, or text beside --text")
    add("--start", type=options.bounded(int, 1), default=1, metavar="N", help="begin at this byte of a long line")
    add("--output", type=Path, required=True, metavar="HTML")
    options.add_trust(parser)
    args = parser.parse_args()
    require(len(args.runs) <= 2, f"A page shows one run or two, not {len(args.runs)}.")
    require(args.input or not args.line, "--line chooses a line of --input, and --text is the line itself.")
    require(args.output.suffix.lower() in (".html", ".htm"), f"--output must name an .html file, not {args.output}.")
    line, reference = args.text, args.reference
    if args.input:
        files = [args.input, *([Path(reference)] if reference else [])]
        check_output(args.output, *files)
        line, reference, *_ = *(line_of(file, args.line or 1) for file in files), None
    else:
        is_file = reference and os.path.isfile(reference)  # noqa: PTH113 (Path raises on a long text)
        require(not is_file, f"Beside --text, --reference is the wanted text, but {reference} is a file. Use --input.")
    from cipherseq.report.privacy import notes_without_keys

    names = notes_without_keys([run.resolve().name for run in args.runs])  # a sweep names a folder by its overrides
    names = names if len({*names}) == len(names) else [f"{name} ({n})" for n, name in enumerate(names, start=1)]
    models = {name: cipherseq.load(run, trust_code=args.trust_code) for name, run in zip(names, args.runs, strict=True)}
    written = page(models, line, reference, args.start)
    written.save(args.output)
    print(*written.notes, f"Open {args.output}", sep="\n")
