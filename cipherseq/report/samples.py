"""Test lines that show what each config gets wrong."""

from collections.abc import Iterator

from rapidfuzz.distance import Levenshtein

from cipherseq.report.document import Block, Paragraph, Sample
from cipherseq.report.runs import Run, Variant

TEXT_SHOWN, CIPHER_SHOWN = 240, 44  # characters; a cipher's take two hex digits each


def marked(reference: str, prediction: str, start: int, stop: int) -> list[tuple[str, str]]:
    """What was predicted for reference[start:stop], in spans that are the same, missing or wrong."""
    spans = []
    for edit in Levenshtein.opcodes(reference, prediction):
        if edit.src_start > stop or (edit.src_start == stop < len(reference)) or edit.src_end < start:
            continue
        skipped = max(0, start - edit.src_start)
        wanted = reference[edit.src_start + skipped : min(edit.src_end, stop)]
        got = prediction[edit.dest_start + skipped : edit.dest_end][: len(wanted) or TEXT_SHOWN]
        parts = [("same", got)] if edit.tag == "equal" else [("missing", wanted), ("wrong", got)]
        spans += [(kind, text) for kind, text in parts if text]
    return spans


def sample(label: str, run: Run, index: int) -> Sample:
    """The stretch around the line's first error."""
    row, protocol = run.predictions[index], run.metrics.protocol
    source, reference, prediction = row.get("source"), row["reference"], row["prediction"]
    shown = CIPHER_SHOWN if protocol.reads_a_cipher else TEXT_SHOWN
    edits = Levenshtein.editops(reference, prediction)
    first = next((edit.src_pos for edit in edits), 0)
    start = max(0, min(first - shown // 3, len(reference) - shown))
    stop = min(start + shown, len(reference))
    if source is not None and protocol.reads_a_cipher and len(source) == 2 * len(reference.encode()):
        source = source[2 * len(reference[:start].encode()) : 2 * len(reference[:stop].encode())]
    elif source is not None and len(source) > 2 * TEXT_SHOWN:
        source = f"{source[: 2 * TEXT_SHOWN]} …"
    about = f"line {index + 1:,}, with {len(edits):,} edit{'' if len(edits) == 1 else 's'}"
    if stop - start < len(reference):
        about += f", characters {start + 1:,} to {stop:,} of {len(reference):,}"
    return Sample(f"{label}: {about}", source, reference[start:stop], marked(reference, prediction, start, stop))


def samples(variants: list[Variant]) -> Iterator[Block]:
    first = variants[0].runs[0]
    in_hex = (
        " Cipher text is in hex."
        if first.metrics.protocol.reads_a_cipher and first.predictions[0].get("source")
        else ""
    )
    yield Paragraph(
        "These are a typical wrong line and the worst one, from each config's first seed. Missing text is struck out, "
        f"and wrong text is underlined.{in_hex}"
    )
    for variant in variants:
        run = variant.runs[0]
        edits = [Levenshtein.distance(row["reference"], row["prediction"]) for row in run.predictions]
        wrong = sorted(filter(edits.__getitem__, range(len(edits))), key=edits.__getitem__)
        if not wrong:
            yield sample(f"{variant.label} gets every line right", run, 0)
        for index in dict.fromkeys([wrong[len(wrong) // 2], wrong[-1]] if wrong else []):
            yield sample(variant.label, run, index)
