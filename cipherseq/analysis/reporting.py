"""From folders to comparisons, and from those to a report on disk."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from cipherseq.analysis.comparisons import Comparison, comparison_of
from cipherseq.analysis.ownership import replace_report
from cipherseq.analysis.pooling import group_runs
from cipherseq.analysis.runs import find_runs
from cipherseq.errors import require
from cipherseq.store import records


@dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison]
    notes: list[str]


def findings_in(folders: Sequence[Path], base: str | None = None) -> Findings:
    found = find_runs(folders)
    studies = list(map(comparison_of, found.studies))
    if base in [study.variants[0].label for study in studies] and not found.runs:
        base = None
    require(base is None or found.runs, "A study keeps the base that it began with, so it takes no --base.")
    return Findings(studies + group_runs(found, base), found.notes)


def write_report(findings: Findings, output: Path, command: str) -> None:
    from cipherseq.analysis.outline import outline  # matplotlib and torch are slow to import
    from cipherseq.analysis.render import files_of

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
