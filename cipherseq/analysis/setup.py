"""The report's account of what was run. All of it comes from the resolved configs."""

from collections import defaultdict
from collections.abc import Iterator

from cipherseq.analysis.document import Block, Cell, Number, Paragraph, Table
from cipherseq.analysis.variants import Variant
from cipherseq.config.labels import RATE, Settings, changed_keys, settings_of, shown


def settings_used(variant: Variant) -> Settings:
    return settings_of(variant.config) | ({RATE: variant.rate} if variant.rate else {})


def changes_table(variants: list[Variant]) -> Table:
    base = settings_used(variants[0])
    rows: list[list[Cell]] = []
    for variant in variants[1:]:
        ours = settings_used(variant)
        for key in changed_keys(ours, base):
            rows.append([variant.label, key, *(shown(side[key]) if key in side else "" for side in (base, ours))])
    return Table("changes", ["Config", "Setting", "In the base", "In this config"], rows)


def sizes_table(variants: list[Variant]) -> Table:
    rows: list[list[Cell]] = []
    for variant in variants:
        metrics, settings = variant.runs[0].metrics, settings_used(variant)
        vocabulary = " / ".join(f"{size:,}" for size in (metrics.vocabulary or {}).values())
        rows.append(
            [
                variant.label,
                Number(metrics.parameters, None, ",d"),
                f"{settings['tokenizer.kind']} {vocabulary}".strip(),
                shown(settings.get("recipe.optimizer")),
                Number(variant.rate, None, "g") if variant.rate else "",
                Number(max(variant.values("steps")), None, ",d"),
                Number(max(point["epoch"] for point in curves), None, ".2f")
                if (curves := variant.runs[0].curves)
                else "",
                Number(len(variant.runs) + len(variant.diverged), None, "d"),
            ]
        )
    header = ["Config", "Parameters", "Vocabulary, source / target", "Optimiser", "Rate", "Steps", "Epochs", "Seeds"]
    return Table("setup", header, rows)


def settings_table(base: Variant) -> Table:
    sections = defaultdict(list)
    for key, value in settings_used(base).items():
        section, _, rest = key.partition(".")
        if value is not None:
            sections[section].append(f"{rest}={shown(value)}" if rest else shown(value))
    rows: list[list[Cell]] = [[section, ", ".join(parts)] for section, parts in sections.items()]
    return Table("settings", ["Section", f"Settings of {base.label}"], rows)


def key_in_words(key: bytes) -> str:
    text = key.decode("ascii", errors="replace")
    written = f'"{text[:64]}", which is ' if text.isascii() and text.isprintable() else ""
    return f"{written}{key[:64].hex()}{'…' * (len(key) > 64)} in hex ({len(key):,} bytes)"


def setup(variants: list[Variant]) -> Iterator[Block]:
    """Of the configs that have a finished run."""
    runs = [run for variant in variants for run in variant.runs]
    corpus, protocol = runs[0].metrics.corpus, runs[0].metrics.protocol
    train, validation, test = (f"{count:,}" for count in corpus.lines.values())
    machines = sorted({"{device}, threads: {threads}".format(**dict(run.metrics.hardware)) for run in runs})
    yield Paragraph(
        f"The corpus is {corpus.name} (fingerprint {corpus.fingerprint}), with {train} lines to train, {validation} "
        f"to validate and {test} to test. Hardware: {'; '.join(machines)}. BLEU is {protocol.bleu_signature}."
    )
    if corpus.repeats_left_out:
        yield Paragraph(f"Training left out {corpus.repeats_left_out:,} pairs that are also held out.")
    if key := next((run.metrics.recovered_key for run in runs if run.metrics.recovered_key), None):
        yield Paragraph(
            f"The classical known-plaintext attack recovers the key from the training pairs: "
            f"{key_in_words(bytes.fromhex(key))}. No model is given it."
        )
    yield sizes_table(variants)
    if len(variants) > 1:
        yield changes_table(variants)
    yield settings_table(variants[0])
