"""Exports one model, or one model for each config of a study or a sweep."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cipherseq.config.labels import changed_keys, shown
from cipherseq.errors import require
from cipherseq.markdown import markdown_text
from cipherseq.report.comparisons import ONE_SEED, Comparison, findings_in
from cipherseq.report.document import to_markdown
from cipherseq.report.runs import folders_with
from cipherseq.report.tables import UNSEEN, loss_table, quality_table, settings_used, unseen_table
from cipherseq.runs import records
from cipherseq.runs.exports import Contents, check_empty, whole_or_nothing, write_export
from cipherseq.runs.loading import Stored, read_stored, to_predictor
from cipherseq.runs.privacy import withheld_from
from cipherseq.storage import write_file


def checked(path: Path, trust_code: bool) -> Stored:
    stored = read_stored(path)
    to_predictor(stored, trust_code)  # what does not load here must not be handed on
    return stored


def place_in_study(comparison: Comparison, index: int) -> str:
    variant, base = comparison.variants[index], comparison.variants[0]
    if index == 0:
        return f"{base.label} is the base of a comparison of {len(comparison.variants)} configs."
    ours = settings_used(variant)
    changes = ", ".join(f"{key}={shown(ours[key])}" for key in changed_keys(ours, settings_used(base)) if key in ours)
    said = comparison.answers[index - 1] if comparison.has_seeds else f"{variant.label} stands beside {base.label}."
    return f"{said} Its own settings are {changes or 'those of the base'}."


def export_study(folder: Path, output: Path, contents: Contents, trust_code: bool) -> list[str]:
    """Each config's first seed, since its best one would be chosen on the test split."""
    check_empty(output)
    findings = findings_in([folder])
    require(len(findings.comparisons) == 1, f"{folder} holds runs that do not compare. Export each group by itself.")
    (comparison,), notices, index = findings.comparisons, list(findings.notes), []
    kept = [[run for run in variant.runs if run.config.keep_model] for variant in comparison.variants]
    models = {number: checked(runs[0].folder, trust_code) for number, runs in enumerate(kept) if runs}
    require(models, f"{folder} has no finished run that kept its model. Run the study again to go on.")
    private = [] if contents.with_data else [settings_used(variant) for variant in comparison.variants]
    scores, caveat = [], "" if comparison.has_seeds or len(kept) == 1 else f" {ONE_SEED}"
    with whole_or_nothing(output) as draft:
        for number, variant in enumerate(comparison.variants):
            if number not in models:
                notices.append(f"{variant.label} has no finished run that kept its model, and is left out.")
                continue
            texts = variant.label, place_in_study(comparison, number)
            title, about = (markdown_text(withheld_from(text, private)) for text in texts)
            name = variant.name if title == markdown_text(variant.label) else f"config-{number + 1}"
            notices += write_export(models[number], draft / name, contents, f"{title}: ", f"{about}{caveat}\n\n")
            index.append(f"- [{title}](<{name}>): {about}\n")
            if (first := kept[number][0]).metrics.scored_in_full:
                scores.append(replace(variant, label=withheld_from(variant.label, private), runs=[first]))
        tabulated = quality_table if scores and scores[0].decoded.runs else loss_table
        table = f"{to_markdown(tabulated(scores))}\n\n" if scores else ""
        if scores and (unseen := unseen_table(scores)).rows:
            table += f"{UNSEEN}\n\n{to_markdown(unseen)}\n\n"
        heading = f"# {markdown_text(comparison.title.capitalize())}\n\n"
        write_file(draft / "README.md", f"{heading}{table}{''.join(index)}\n{caveat.strip()}".rstrip() + "\n")
    return list(dict.fromkeys(notices))


def export(path: Path, output: Path, contents: Contents, trust_code: bool) -> list[str]:
    """Returns what the user should know before publishing the folder."""
    is_one = any((path / name).exists() for name in (records.CONFIG, records.EXPORT_CONFIG, records.BEST))
    if path.is_dir() and not is_one and folders_with([path], records.STUDY, records.METRICS):
        return export_study(path, output, contents, trust_code)
    return write_export(checked(path, trust_code), output, contents)


def files_in(folder: Path) -> dict[Path, bytes]:
    """Without hidden ones, such as the notes that `hf upload` keeps."""
    names = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {name: (folder / name).read_bytes() for name in names if not name.parts[0].startswith(".")}


def holds_export(path: Path, output: Path, contents: Contents, trust_code: bool) -> bool:
    """Whether `output` already holds, byte for byte, what `export` would write."""
    if not (output / "README.md").is_file():
        return False
    with TemporaryDirectory() as fresh:
        export(path, Path(fresh), contents, trust_code)
        return files_in(Path(fresh)) == files_in(output)
