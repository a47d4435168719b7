"""One enciphered message that fills a whole input: raw bytes, or digits that are wrapped in any way."""

import re
import sys
from itertools import pairwise
from pathlib import Path

import webencodings
from xopen import xopen

from cipherseq.data.formats import (
    BASE64,
    BIT_MARKS,
    HEX_MARKS,
    SURE_DIGITS,
    check_no_dump,
    is_base64,
    parse_line,
    unmarked,
)
from cipherseq.data.reader import COMPRESSED, LONGEST, name_of
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import MAX_LINE_BYTES

MESSAGE_FORMATS = ("decimal", "raw")  # beside those of a line
SETTING = "--source-format"
NOT_TEXT = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")


def read_message(path: Path | None, form: str) -> bytes:
    """Raw bytes can begin like a compressed file, so only its name says that one is."""
    name, most = name_of(path), 2 * LONGEST  # UTF-16 takes two bytes a character
    require(path or sys.stdin, "Standard input is closed. Give a file with --input.")
    try:
        opener = xopen if path and path.suffix.lower() in COMPRESSED else open
        with opener(path, "rb") if path else sys.stdin.buffer as file:
            data = file.read(most + 1)
    except Exception as error:  # each kind of compression has errors of its own
        raise CipherseqError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error
    too_long = f"{name} is past the limit of {MAX_LINE_BYTES:,} bytes for a message. Split it."
    require(len(data) <= most, too_long)
    message = parse_message(data, form, name)
    require(message, f"{name} is empty.")
    require(len(message) <= MAX_LINE_BYTES, too_long)
    return message


def parse_message(data: bytes, form: str, name: str) -> bytes:
    text = webencodings.decode(data, "utf-8", "replace")[0]
    if data.replace(b"\xa0", b"").isascii():  # the no-break space of Latin-1, which comes along from a web page
        text = text.replace("\ufffd", " ")
    if form != "raw":
        check_no_dump(text, name)
    form = message_format(text, name) if form == "auto" else form
    if form in ("raw", "text"):
        return data
    if form == "decimal":
        return parse_decimal(text, name)
    if form != "base64":
        check_whole_bytes(text, form, name)
    return parse_line("".join(text.split()) if form == "base64" else digits_of(text, form), form, name, SETTING)


def digits_of(text: str, form: str) -> str:
    """Without marks and spaces. A line may end anywhere, also within a mark."""
    marks = BIT_MARKS if form == "bits" else HEX_MARKS
    ways = ("".join(unmarked(one, marks).split()) for one in (text, "".join(text.splitlines())))
    return min(ways, key=lambda digits: len(re.findall("[^0-9a-fA-F]", digits)))


def check_whole_bytes(text: str, form: str, name: str) -> None:
    """Without its leading zeros, a byte would borrow digits from the next. Only a line break may split one."""
    marks, digits = (BIT_MARKS, 8) if form == "bits" else (HEX_MARKS, 2)
    for number, line in enumerate(text.splitlines(), start=1):
        for group in unmarked(line, marks).split()[1:-1]:
            require(
                len(group) % digits == 0,
                f"{name}, line {number}: {group[:20]!r} is no whole number of bytes. A byte has {digits} digits.",
            )


def is_mostly_digits(text: str) -> bool:
    """Digits with stray bytes among them, or in an encoding that was not announced, are no raw message."""
    readable = NOT_TEXT.sub("", text)
    symbols = "".join(unmarked(readable, HEX_MARKS).split())
    if len(symbols) < SURE_DIGITS or len(readable) < len(text) // 2:
        return False
    return len(re.findall("[^0-9a-fA-F,]", symbols)) <= 0.05 * len(symbols) or is_base64([symbols[: len(symbols) & ~3]])


def message_format(text: str, name: str) -> str:
    if stray := NOT_TEXT.search(text):
        line = text.count("\n", 0, stray.start()) + 1
        require(
            not is_mostly_digits(text),
            f"{name}, line {line}: a byte that is not text stands among digits. Save the file as UTF-8 without it, or "
            f"if the message is these very bytes, set {SETTING} to raw.",
        )
        return "raw"
    if re.fullmatch("[01]*", digits_of(text, "bits")):
        return "bits"
    numbers = text.strip().removeprefix("[").removesuffix("]")
    if re.fullmatch(r"[0-9,\s]+", numbers):
        widths = set(map(len, re.findall("[0-9]+", numbers)))
        found = "decimal" if max(widths, default=4) <= 3 and widths != {2} else ""
    elif re.fullmatch("[0-9a-fA-F]+", digits := digits_of(text, "hex")):
        found = "hex" if len(digits) >= SURE_DIGITS else ""
    else:
        found = "base64" if BASE64.fullmatch("".join(text.split())) and not re.search(r"\w \w+ \w", text) else ""
    require(found, f"Cannot tell how {name} is written. Set {SETTING} to bits, hex, base64, decimal or raw.")
    return found


def parse_decimal(text: str, name: str) -> bytes:
    """A line break parts two numbers, unless the lines were cut at a fixed width, which can fall within a number."""
    lines = text.strip("\r\n").splitlines()
    parted, joined = (re.findall(r"[^,\s\[\]]+", between.join(lines)) for between in (" ", ""))
    widths = set(map(len, lines[:-1]))
    if len(widths) == 1 and len(lines[-1]) <= min(widths) and min(widths) > 4 and all(map(is_byte, joined)):
        at_a_gap = any(not (one[-1] + following[:1]).isdecimal() for one, following in pairwise(lines))
        require(
            at_a_gap or joined == parted,
            f"Cannot tell whether the line breaks of {name} fall between its numbers or within them. Join its lines.",
        )
        parted = joined
    for number in parted:
        require(
            is_byte(number),
            f"{name}: {number[:20]!r} is not a number from 0 to 255. If it is not decimal, set {SETTING}.",
        )
    return bytes(map(int, parted))


def is_byte(number: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,3}", number)) and int(number) < 256
