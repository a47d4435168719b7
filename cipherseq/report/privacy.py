"""A report is made to be handed on, so like an export it shows no key but the course's public one."""

import re
from dataclasses import replace

from cipherseq.config.overrides import key_of, unquoted
from cipherseq.report.comparisons import Comparison, Findings
from cipherseq.report.runs import Run
from cipherseq.runs import records
from cipherseq.runs.folder import Description
from cipherseq.runs.privacy import PUBLIC_KEY, WITHHELD, has_secret_key

# A sweep or a study names a folder after its overrides, and may shorten data.key to its last word.
KEY_IN_A_NAME = re.compile(r"\bkey=[\w=,.+-]+")


def run_without_key(run: Run) -> Run:
    metrics = run.metrics
    described = Description(
        format=records.FORMAT, config=run.config, tokenizers={}, protocol=metrics.protocol, corpus=metrics.corpus
    )
    if not has_secret_key(described, metrics.recovered_key):
        return run
    rows = [row | {"source": None} for row in run.predictions]  # beside its reference, it would give the key away
    return replace(run, metrics=metrics.changed(recovered_key=metrics.recovered_key and WITHHELD), predictions=rows)


def notes_without_keys(notes: list[str]) -> list[str]:
    return [KEY_IN_A_NAME.sub(f"key={WITHHELD}", note) for note in notes]


def comparison_without_keys(comparison: Comparison, number: int) -> Comparison:
    """The `number` tells the studies across several keys apart."""
    study, across = comparison.study, comparison.across or ""
    if study and key_of(across) == "data.key" and unquoted(across.partition("=")[2]) != PUBLIC_KEY:
        study = replace(study, record=study.record.changed(across=f"data.key={WITHHELD} ({number})"))
    variants = [replace(variant, runs=list(map(run_without_key, variant.runs))) for variant in comparison.variants]
    return replace(comparison, variants=variants, notes=notes_without_keys(comparison.notes), study=study)


def without_keys(findings: Findings) -> Findings:
    comparisons = [comparison_without_keys(one, number) for number, one in enumerate(findings.comparisons, start=1)]
    return Findings(comparisons, notes_without_keys(findings.notes))
