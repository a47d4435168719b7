"""Writes a report. It replaces or deletes only files that it has recorded as its own, and that nobody has edited."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from cipherseq.config.values import Checked
from cipherseq.errors import require
from cipherseq.report.comparisons import Findings
from cipherseq.runs import migrations, records
from cipherseq.storage import write_file

MANIFEST = ".report.json"
PAGES = ("report.html", "report.md", records.VERDICTS)
# Every other file that a report can hold.
TABLES = "verdicts|test-sets|setup|changes|settings|quality|differences|search|cost|loss|steps|unknown-keys"
PLOTS = (
    "atlas|forest|rates|quality|cost|curves|epochs|errors|bleu|line-length|key-length|"
    "bars-(bit_accuracy|levenshtein|bleu|memory|speed|epoch_time)"
)
TABLE_OR_PLOT = re.compile(rf"(\d+-)?(({TABLES})\.(csv|tex)|({PLOTS})\.(png|pdf))")


class Manifest(Checked):
    command: str | None  # study, atlas or report; None if the folder holds no report, or does not say whose
    files: dict[str, list[str]]  # the digest of each, and of its next version while that is being written


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def report_names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*") if path.name in PAGES or TABLE_OR_PLOT.fullmatch(path.name))


def read_manifest(folder: Path) -> Manifest:
    if (path := folder / MANIFEST).exists():
        return Manifest.parse(records.read_record(path), path)
    command, own = migrations.unrecorded_report(folder, report_names_in(folder))
    return Manifest(command=command, files={name: [digest_of((folder / name).read_bytes())] for name in own})


def is_own(path: Path, manifest: Manifest) -> bool:
    return path.is_file() and digest_of(path.read_bytes()) in manifest.files.get(path.name, [])


def check_replaceable(folder: Path, command: str, names: Iterable[str] | None = None) -> None:
    """Without `names`, it checks every name that a report can have."""
    manifest = read_manifest(folder)
    require(
        manifest.command in (None, command),
        f"{folder} holds what the {manifest.command} command wrote, and {command} would replace that. "
        "Choose another --output.",
    )
    for path in (folder / name for name in (report_names_in(folder) if names is None else names)):
        require(
            not path.exists() or is_own(path, manifest),
            f"The report would replace {path}, which is not as cipherseq wrote it. "
            "Move it, or choose another --output.",
        )


def replace_report(folder: Path, command: str, files: Mapping[str, bytes]) -> None:
    """The earlier report's other files go, so that none is taken for a part of this one."""
    check_replaceable(folder, command, files)
    earlier, digests = read_manifest(folder), {name: [digest_of(content)] for name, content in files.items()}
    both = earlier.files | {name: [*earlier.files.get(name, []), *digests[name]] for name in files}
    records.write_record(folder / MANIFEST, {"command": command, "files": both})
    for name, content in files.items():
        write_file(folder / name, content)
    for name in report_names_in(folder):
        if name not in files and is_own(folder / name, earlier):
            (folder / name).unlink()
    records.write_record(folder / MANIFEST, {"command": command, "files": digests})


def write_report(findings: Findings, output: Path, command: str) -> None:
    from cipherseq.report.document import files_of
    from cipherseq.report.outline import outline  # matplotlib and torch are slow to import

    files = files_of(outline(findings.comparisons, findings.notes))
    rows = [
        {"config": variant.label, "base": comparison.variants[0].label, "metric": "bits_per_char"}
        | asdict(verdict)
        | {"margin": comparison.margin, "rate": variant.rate, "base_rate": comparison.variants[0].rate}
        | {"corpus": comparison.corpus}
        for comparison in findings.comparisons
        for variant, verdict in comparison.judged
    ]
    further = [
        {"config": variant.label, "base": comparison.variants[0].label, "metric": "bits_per_char", "test_set": name}
        | asdict(verdict)
        | {"corpus": comparison.corpus}
        for comparison in findings.comparisons
        for name, verdicts in comparison.on_test_sets.items()
        for variant, verdict in zip(comparison.variants[1:], verdicts, strict=True)
    ]
    files[records.VERDICTS] = records.as_json({"comparisons": rows, "test_sets": further}).encode()
    replace_report(output, command, files)
