"""The three ways to write a source line (bits, hex, text), and telling them apart."""

import re
from collections import Counter
from collections.abc import Sequence

from cipherseq.errors import CipherseqError, require
from cipherseq.limits import check_line

FORMATS = ("bits", "hex", "text")
SAMPLE = 1 << 18  # characters that a guess is based on


def detect_format(lines: Sequence[str], name: str, setting: str, allow_text: bool = True) -> str:
    """Judge by the bulk of the characters, so that a stray one is reported and does not change the guess."""
    counts = Counter("".join("".join(line[:2048] for line in lines[:2048])[:SAMPLE].split()))
    total = sum(counts.values())
    binary, digits, letters = (sum(counts[c] for c in group) for group in ("01", "0123456789", "abcdefABCDEF"))
    if binary >= 0.8 * total:
        return "bits"
    if digits + letters < 0.9 * total:
        require(
            allow_text,
            f"{name} is plain text, and this model reads cipher text as bits or hex. Check the file, or set "
            f"{setting} to bits, hex or text.",
        )
        return "text"
    require(
        binary < 0.7 * total and (digits and letters or not allow_text),
        f"Cannot tell whether {name} holds bits, hex or text. Set {setting} to one of them.",
    )
    return "hex"


def parse_line(line: str, form: str, where: str, setting: str = "") -> bytes:
    """The bytes that a line stands for. Bits and hex may have spaces around and between their bytes."""
    if form == "text":
        data = line.encode(errors="surrogatepass")
    else:
        stray, base, per_byte, unit = (
            ("[^01\\s]", 2, 8, "bits") if form == "bits" else ("[^0-9a-fA-F\\s]", 16, 2, "hex digits")
        )
        hint = f" If this is not {form}, set {setting}." if setting else ""
        if found := re.search(stray, line):
            raise CipherseqError(f"{where}: stray character {found[0]!r} at column {found.start() + 1}.{hint}")
        groups = line.split()
        digits = "".join(groups)
        require(
            len(digits) % per_byte == 0,
            f"{where}: {len(digits)} {unit} is not a multiple of {per_byte}.{hint}",
        )
        require(
            all(len(group) % per_byte == 0 for group in groups),
            f"{where}: a space splits a byte, which is {per_byte} {unit}.{hint}",
        )
        data = int(digits or "0", base).to_bytes(len(digits) // per_byte)
    check_line(data, where)
    return data


def parse_lines(lines: Sequence[str], form: str, name: str, setting: str = "", first: int = 1) -> list[bytes]:
    require(form in FORMATS, f"{setting} must be auto, bits, hex or text, not {form!r}.")
    return [parse_line(line, form, f"{name}, line {n}", setting) for n, line in enumerate(lines, start=first)]


def to_text(line: bytes) -> str:
    """A model's output as one line of text. Invalid UTF-8 and line breaks become U+FFFD."""
    return re.sub("[\r\n]", "\ufffd", line.decode(errors="replace"))
