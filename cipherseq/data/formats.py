"""The ways to write a source line (bits, hex, base64, text), and telling them apart."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count

from cipherseq.errors import CipherseqError, require
from cipherseq.limits import check_line

FORMATS = ("bits", "hex", "base64", "text")
DOUBTFUL = ("hex", "base64")  # a line of bits is valid in these too
SAMPLE = 1 << 18  # characters that a guess is based on
# What programs put around bytes: 0x41, 0x42 and \x41\x42 and 41:42, or 0b01000001.
HEX_MARKS = re.compile(r"(?<!\w)0[xX](?=\w\w)|\\x(?=\w\w)|(?<=\w\w)[,:](?=[\s\w]|$)")
SHORT_HEX = re.compile(r"(?<!\w)0[xX](?=[0-9a-fA-F](?!\w))")  # as in 0x3, which Python's hex() writes
BIT_MARKS = re.compile(r"(?<!\w)0b(?=[01]{8})|(?<=[01]{8}),")
BASE64 = re.compile(r"(?:[\w+/-]{4})*+(?:[\w+/-]{2}(?:==)?|[\w+/-]{3}=?)?", re.ASCII)
ROW_NUMBER = re.compile(r"\s*[0-9]+ *\t+[^\t]*")
DUMP = re.compile(r"\s*(?:0{4,8}:\s|0{6,8}\s+(?:[0-9a-fA-F]{2,4}|[0-7]{3}|[0-7]{6})\s)")  # an offset of 0, and bytes
SURE_DIGITS = 16  # fewer can be bits, hex and base64 at once


def unmarked(line: str, marks: re.Pattern[str]) -> str:
    """Spaces take the marks' places, so that an error names the right column."""
    if "," in line or ":" in line or "x" in line or "X" in line or "b" in line:  # far faster than the pattern
        line = SHORT_HEX.sub(" 0", line) if marks is HEX_MARKS else line
        return marks.sub(lambda mark: " " * len(mark[0]), line)
    return line


def is_base64(lines: Sequence[str]) -> bool:
    """Words can be valid base64, but seldom mix both cases with digits, or change case again and again."""
    valid = [line for line in lines if BASE64.fullmatch(line)]
    mixed = sum(
        all(re.search(kind, line[1:]) for kind in ("[a-z]", "[A-Z]", "[0-9=]|(?:[a-z]++[A-Z]++){3}")) for line in valid
    )
    return len(valid) >= 0.9 * len(lines) and mixed >= 0.5 * len(lines)


def check_no_dump(text: str, name: str) -> None:
    require(
        not DUMP.match(text),
        f"{name} is a hex dump, with an offset on each line. Give the dumped file itself to predict --message, or dump "
        "it with xxd -p.",
    )


def detect_format(lines: Sequence[str], name: str, setting: str, allow_text: bool = True) -> str:
    """Judge by the bulk of the characters, so that a stray one is reported and does not change the guess."""
    sample = [line.strip()[:2048] for line in lines[:2048] if line.strip()]
    text = "\n".join(sample)[:SAMPLE]
    if not allow_text:
        check_no_dump(text, name)
    if re.search("[a-fA-Fx]", text):  # or else commas and colons are those of numbers and times
        text = unmarked(unmarked(text, BIT_MARKS), HEX_MARKS)
    counts = Counter("".join(text.split()))
    total = sum(counts.values())
    binary, digits, letters = (sum(counts[c] for c in group) for group in ("01", "0123456789", "abcdefABCDEF"))
    if binary >= 0.8 * total:
        return "bits"
    if digits + letters < 0.9 * total:
        if is_base64(sample):
            return "base64"
        require(
            allow_text,
            f"{name} is plain text, and this model reads cipher text as bits, hex or base64. Check the file, or if it "
            f"is one of those, set {setting}.",
        )
        return "text"
    require(
        binary < 0.7 * total and (digits and letters or not (allow_text or total > 4 * SURE_DIGITS)),
        f"Cannot tell whether {name} holds bits, hex or text. Set {setting} to one of them.",
    )
    return "hex"


def parse_digits(line: str, form: str, where: str, hint: str) -> bytes:
    """Bits and hex may have spaces around and between their bytes."""
    stray, marks, base, per_byte, unit = (
        ("[^01\\s]", BIT_MARKS, 2, 8, "bits") if form == "bits" else ("[^0-9a-fA-F\\s]", HEX_MARKS, 16, 2, "hex digits")
    )
    line = unmarked(line, marks)
    groups = line.split()
    digits = "".join(groups)
    if len(groups) > 1 and ROW_NUMBER.fullmatch(line.rstrip()) and not len(groups[0]) == len(digits) / 2 == per_byte:
        raise CipherseqError(f"{where}: {groups[0][:20]} before a tab looks like a row number. Remove that column.")
    if found := re.search(stray, line):
        raise CipherseqError(f"{where}: stray character {found[0]!r} at column {found.start() + 1}.{hint}")
    require(len(digits) % per_byte == 0, f"{where}: {len(digits)} {unit} is not a multiple of {per_byte}.{hint}")
    require(
        all(len(group) % per_byte == 0 for group in groups),
        f"{where}: a space splits a byte, which is {per_byte} {unit}.{hint}",
    )
    return int(digits or "0", base).to_bytes(len(digits) // per_byte)


def parse_line(line: str, form: str, where: str, setting: str = "") -> bytes:
    """The bytes that a line stands for."""
    hint = f" If this is not {form}, set {setting}." if setting else ""
    if form == "text":
        data = line.encode(errors="surrogatepass")
    elif form == "base64":
        try:
            padding = "" if "=" in line else "=" * (-len(line.strip()) % 4)
            data = base64.b64decode(line.strip() + padding, altchars=b"-_", validate=True)
        except ValueError as error:
            raise CipherseqError(f"{where}: not valid base64 ({error}).{hint}") from error
    else:
        data = parse_digits(line, form, where, hint)
    check_line(data, where)
    return data


def parse_lines(
    lines: Sequence[str],
    form: str,
    name: str,
    setting: str = "",
    numbers: Iterable[int] | None = None,
    guessed: bool = False,
) -> list[bytes]:
    """Under a doubtful format that was `guessed`, a line of bits is refused."""
    require(form in FORMATS, f"{setting} must be auto, bits, hex, base64 or text, not {form!r}.")
    parsed, doubtful = [], guessed and form in DOUBTFUL
    for line, number in zip(lines, numbers or count(1), strict=False):
        if doubtful and re.fullmatch(r"\s*(?:[01]{8}\s*){2,}+", line):
            raise CipherseqError(
                f"{name}, line {number} looks like bits, and other lines like {form}. Write all lines in one way, or "
                f"set {setting} to {form} if they are."
            )
        parsed.append(parse_line(line, form, f"{name}, line {number}", setting))
    return parsed


def to_text(line: bytes) -> str:
    """A model's output as one line of text. Invalid UTF-8 and line breaks become U+FFFD."""
    return re.sub("[\r\n]", "\ufffd", line.decode(errors="replace"))
