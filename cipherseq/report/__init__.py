"""Turn run folders into a report: Markdown, one HTML page, CSV, LaTeX tables and plots."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import notify
from cipherseq.errors import require

__all__ = ["write"]


def write(
    folders: Sequence[str | PathLike[str]],
    output: str | PathLike[str],
    base: str | None = None,
    *,
    with_data: bool = False,
    labels: Mapping[str, str] | None = None,
) -> Path:
    """Report on every finished run under `folders`, and return the HTML page's path."""
    from cipherseq.report.comparisons import findings_in
    from cipherseq.report.folder import read_manifest, write_report
    from cipherseq.storage import sole_writer

    require(not isinstance(folders, str | PathLike), "write takes a list of folders. Write write([folder], output).")
    roots, output = [Path(folder).expanduser() for folder in folders], Path(output).expanduser()
    of_itself = {root.resolve() for root in roots} == {output.resolve()}  # as when a study's own report is made again
    with sole_writer(output, keep_lock=False):
        findings = findings_in(roots, base)
        notify(*findings.notes)
        write_report(findings, output, (of_itself and read_manifest(output).command) or "report", with_data, labels)
    return output / "report.html"


def main() -> None:
    parser = options.command("report", __doc__)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="runs, studies, or folders that hold them")
    parser.add_argument("--output", required=True, metavar="DIR")
    parser.add_argument(
        "--base", metavar="LABEL", help="the config that the others are compared with (default: the first)"
    )
    parser.add_argument("--with-data", action="store_true", help="show your key, and cipher text beside its plain text")
    parser.add_argument(
        "--label",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="rename a config, or an axis of a plot; repeatable",
    )
    args = parser.parse_args()
    print(f"Open {write(args.folders, args.output, args.base, with_data=args.with_data, labels=dict(args.label))}")
