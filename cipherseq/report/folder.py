"""Writes a report. It replaces or deletes only files that it has recorded as its own, and that nobody has edited."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cipherseq.errors import require
from cipherseq.report.comparisons import Comparison, Findings
from cipherseq.report.privacy import without_keys
from cipherseq.runs import migrations, records
from cipherseq.storage import write_file
from cipherseq.study.verdicts import headline
from cipherseq.values import Checked

MANIFEST = ".report.json"
PAGES = ("report.html", "report.md", records.VERDICTS)
# Every other file that a report can hold.
TABLES = (
    "answer|across|verdicts|test-sets|setup|changes|settings|quality|unseen|differences|search|cost|loss|steps|"
    "unknown-keys"
)
PLOTS = (
    "answer|budgets|savings|scaling|atlas|forest|rates|quality|cost|curves|epochs|errors|bleu|line-length|key-length|"
    "bars-(bit_accuracy|sequence_accuracy|levenshtein|bleu|arithmetic|memory|speed|epoch_time)"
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


def verdicts_record(comparisons: Sequence[Comparison]) -> dict[str, list[dict[str, Any]]]:
    rows, further = [], []
    for comparison in comparisons:
        base, *others = comparison.variants
        shared = {"base": base.label, "corpus": comparison.corpus, "across": comparison.across}
        for variant, ladder in comparison.judged:
            row = {"config": variant.label} | shared | asdict(headline(ladder)) | {"margin": comparison.margin}
            row |= {key: sum(getattr(found, key) for found in ladder) for key in ("failed", "base_failed")}
            if not comparison.study:
                row |= {"rate": variant.rate, "base_rate": base.rate}
            rows.append(row | {"budgets": list(map(asdict, ladder))})
        for name, verdicts in comparison.on_test_sets.items():
            for variant, found in zip(others, verdicts, strict=True):
                further.append({"config": variant.label, "test_set": name} | shared | asdict(found))
    return {"comparisons": rows, "test_sets": further}


def relabelled(findings: Findings, labels: Mapping[str, str]) -> Findings:
    def renamed(comparison: Comparison) -> Comparison:
        variants = [replace(one, label=labels.get(one.label, one.label)) for one in comparison.variants]
        require(len({one.label for one in variants}) == len(variants), "--label would give two configs one name.")
        return replace(comparison, variants=variants)

    return replace(findings, comparisons=list(map(renamed, findings.comparisons)))


def write_report(
    findings: Findings, output: Path, command: str, with_data: bool = False, labels: Mapping[str, str] | None = None
) -> None:
    """The caller is the folder's sole writer. `labels` renames configs, and the axes and titles of plots."""
    from matplotlib import rc_context  # it and torch are slow to import

    from cipherseq.report.document import Plot, files_of
    from cipherseq.report.figures import PAPER, retitle
    from cipherseq.report.outline import outline

    labels, known = labels or {}, [one.label for comparison in findings.comparisons for one in comparison.variants]
    findings = relabelled(findings if with_data else without_keys(findings), labels)
    with rc_context(PAPER):
        parts = outline(findings.comparisons, findings.notes)
        blocks = [block for part in parts for block in part.main + part.appendix]
        known += [title for block in blocks if isinstance(block, Plot) for title in retitle(block.figure, labels)]
        for label in labels:
            require(label in known, f"Nothing is labelled {label!r}. Choose from: {'; '.join(dict.fromkeys(known))}")
        files = files_of(parts)
    files[records.VERDICTS] = records.as_json(verdicts_record(findings.comparisons)).encode()
    replace_report(output, command, files)
