"""The reader and the formats: what any editor may save, and what must be refused."""

import base64
import codecs
import gzip
import lzma

import pytest
from helpers import KEY, bits_of, made_up_lines, write_lines
from hypothesis import given
from hypothesis import strategies as st

from cipherseq import CipherseqError
from cipherseq.cipher import to_bits, xor
from cipherseq.data import reader
from cipherseq.data.files import files
from cipherseq.data.formats import detect_format, parse_line, to_text
from cipherseq.data.nbest import Entry, parse_entry, read_nbest
from cipherseq.limits import MAX_LINE_BYTES

PLAIN = [*made_up_lines(19), "naïve Привет\u2028x\x85y\x0cz"]
BITS = [bits_of(line) for line in PLAIN]
HEX = [xor(line.encode(), KEY).hex() for line in PLAIN]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0\ufeff"))
SAVES = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "gzip-utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "no-final-newline": lambda text: text[:-1].encode(),
    "blank-lines-at-the-end": lambda text: (text + "\n \n").encode(),
}


def load(folder, source=BITS, target=PLAIN, **settings):
    return files(
        str(write_lines(folder / "source é.txt", source)), str(write_lines(folder / "target.txt", target)), **settings
    )


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("side", ["source é.txt", "target.txt"])
def test_any_editors_file_gives_the_same_corpus(tmp_path, save, side):
    clean = load(tmp_path)
    assert clean.in_order == [(xor(line.encode(), KEY), line.encode()) for line in PLAIN]
    (tmp_path / side).write_bytes(SAVES[save]((tmp_path / side).read_bytes().decode()))
    assert files(str(tmp_path / "source é.txt"), str(tmp_path / "target.txt")) == clean


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: " ".join(map("0x{:02x}".format, data)),
        lambda data: ", ".join(map("0x{:02X}".format, data)),
        lambda data: "".join(map("\\x{:02x}".format, data)),
        lambda data: data.hex(":"),
        lambda data: data.hex("\t"),
        lambda data: " ".join(map("0b{:08b}".format, data)),
        lambda data: base64.b64encode(data).decode(),
        lambda data: base64.urlsafe_b64encode(data).decode(),
        lambda data: base64.b64encode(data).decode().rstrip("="),
        lambda data: ", ".join(map(hex, data)),
        bytes.hex,
        lambda data: data.hex(" ").upper(),
        lambda data: "  " + " ".join(f"{b:08b}" for b in data) + "\t",
    ],
)
def test_every_spelling_of_bytes_gives_the_same_corpus(tmp_path, spell):
    assert load(tmp_path, [spell(xor(line.encode(), KEY)) for line in PLAIN]).fingerprint == load(tmp_path).fingerprint


@given(
    st.lists(TEXT, min_size=1), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["UTF-8", "UTF-16"]), st.integers(1, 9)
)
def test_lines_are_the_same_wherever_the_chunks_break(tmp_path_factory, lines, ending, encoding, size):
    path = tmp_path_factory.getbasetemp() / "chunks.txt"
    path.write_bytes("".join(line + ending for line in lines).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "CHUNK", size)
        assert list(reader.read_lines(path)) == lines


def test_a_file_is_read_by_its_content_and_not_by_its_name(tmp_path):
    assert list(reader.read_lines(write_lines(tmp_path / "unpacked.gz", ["a"]))) == ["a"]


def test_a_lone_cr_is_text_in_a_file_with_lf(tmp_path):
    assert list(reader.read_lines(write_lines(tmp_path / "f", ["a\rb", "", "c"]))) == ["a\rb", "", "c"]


@given(st.binary())
def test_any_bytes_survive_bits_and_hex_and_give_one_line_of_text(data):
    assert parse_line(to_bits(data), "bits", "") == parse_line(data.hex(), "hex", "") == data
    assert len(to_text(data).encode().splitlines()) <= 1


def with_line_3(line):
    return [*BITS[:2], line, *BITS[3:]]


@pytest.mark.parametrize(
    "source, target, message",
    [
        (with_line_3(BITS[2][:-1]), PLAIN, r"source é.txt, line 3: \d+ bits is not a multiple of 8"),
        (with_line_3("0102" + BITS[2][4:]), PLAIN, "source é.txt, line 3: stray character '2' at column 4"),
        (with_line_3("0101 0101"), PLAIN, "line 3: a space splits a byte"),
        (with_line_3("0" * 8 * (MAX_LINE_BYTES + 1)), PLAIN, "line 3: 100,001 bytes is past the limit"),
        (with_line_3("0" * 2_000_000), PLAIN, "line 3: it is past the limit"),
        ([*HEX[:2], BITS[2], *HEX[3:]], PLAIN, "line 3 looks like bits, and other lines like hex"),
        ([f"{n}\t{line}" for n, line in enumerate(HEX, start=10)], PLAIN, "begins with a row number"),
        ([*HEX[:2], f"12\t{HEX[2]}", *HEX[3:]], PLAIN, "line 3: 12 before a tab looks like a row number"),
        (BITS, [f"{n:6}\t{line}" for n, line in enumerate(PLAIN)], "target.txt, line 1: .* a row number"),
        (BITS[:-1], PLAIN, "has 19 lines and .* has 20"),
        (PLAIN, BITS, "look swapped"),
        ([], PLAIN, "source é.txt is empty"),
        (BITS[:4], PLAIN[:4], "Too few lines to split"),
        (["2345 6789"] * 20, PLAIN, "Cannot tell .* bits, hex or text. Set data.source_format"),
    ],
)
def test_a_bad_corpus_gets_its_own_message(tmp_path, source, target, message):
    with pytest.raises(CipherseqError, match=message):
        load(tmp_path, source, target)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"fine\ncaf\xe9\n", "f, line 2: invalid UTF-8"),
        ("no mark\n".encode("utf-16-le"), "line 1: a NUL character"),
        ("wide\n".encode("utf-32"), "line 1: a NUL character.*UTF-32"),
        ("cut short".encode("utf-16")[:-1], "not valid UTF-16"),
        (gzip.compress(b"some text\n" * 99)[:-9], "truncated or damaged compressed"),
    ],
    ids=["latin-1", "unmarked", "utf-32", "odd", "gzip"],
)
def test_bad_encodings_are_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(CipherseqError, match=message):
        list(reader.read_lines(tmp_path / "f"))


def test_a_stray_digit_does_not_turn_a_short_line_of_bits_into_hex():
    assert detect_format(["01000012"], "f", "setting", allow_text=False) == "bits"


@pytest.mark.parametrize(
    "lines", [["Test", "Word", "Fine"], ["12:30", "08:15"], ["1,200+3", "45,000-7"], ["a 0xBEEF in prose"]]
)
def test_text_is_not_taken_for_cipher_text(lines):
    assert detect_format(lines, "f", "setting") == "text"


def test_blank_pairs_are_counted(tmp_path):
    corpus = load(tmp_path, ["", *BITS[:1] * 20], ["", *PLAIN[:1] * 20])
    assert "Left out 1 pairs" in corpus.notices[0] and "line 1" in corpus.notices[0]


def test_plain_text_is_refused_as_the_test_source_of_a_cipher(tmp_path):
    text = str(write_lines(tmp_path / "s", ["plain words"]))
    with pytest.raises(CipherseqError, match="is plain text"):
        load(tmp_path, test_source=text, test_target=text)


def test_own_test_files_are_used_whole_and_in_order(tmp_path):
    source, target = write_lines(tmp_path / "s", ["one", "two"]), write_lines(tmp_path / "t", ["un", "deux"])
    corpus = load(tmp_path, PLAIN, PLAIN, source_format="text", test_source=str(source), test_target=str(target))
    assert corpus.test == [(b"one", b"un"), (b"two", b"deux")]
    assert (len(corpus.train), len(corpus.validation), corpus.source_format) == (18, 2, "text")


@given(
    st.integers(0, 10**6),
    st.one_of(TEXT, st.text("a |0-")),
    st.sampled_from(["logprob= -1.500000", "logprob= -2.000000 rescore= -1.000000"]),
    st.integers(-(10**9), 10**9),
)
def test_our_own_n_best_entries_survive_a_round_trip(number, text, features, score):
    entry = Entry(number, text, features, score / 1000)
    assert parse_entry(str(entry), "") == entry


@pytest.mark.parametrize(
    "line",
    [
        "3 ||| la maison ||| F0= -7.5 ||| -7.5",
        "3 ||| la maison  ||| d: 0 lm: -4 ||| -7.5",
        "3 ||| la maison  ||| LM0= -4 ||| -7.5 ||| ",
        "3 ||| la maison  ||| LM0= -4 ||| -7.5 ||| 0-0 1-1 ",
        "3 ||| la maison  ||| LM0= -4 ||| -7.5 ||| 0=0 1-2=1-2 ||| 0-0 1-1",
        "3 ||| la maison ||| 0-0 1-1 ||| F0= -7.5 ||| -7.5",
        "3 ||| la maison ||| 0.9,0.1 0.2,8e-01 ||| F0= -7.5 ||| -7.5",
        "3 ||| la maison ||| 0-0 1-1 ||| WordScores= -0.1 -7.4 ||| F0= -7.5 ||| -7.5",
    ],
)
def test_n_best_lines_as_moses_and_marian_write_them(line):
    entry = parse_entry(line, "")
    assert (entry.id, entry.text, entry.score) == (3, "la maison", -7.5)


def test_an_n_best_text_may_look_like_an_alignment_or_hold_a_nul(tmp_path):
    (entries,) = read_nbest(
        write_lines(tmp_path / "f", ["0 ||| 2-1 ||| F0= 1 ||| 1", "0 ||| a\0 ||| logprob= 1 ||| 1"]), 1
    )
    assert [entry.text for entry in entries] == ["2-1", "a\0"]


@pytest.mark.parametrize(
    "line, message",
    [
        ("1 ||| a ||| -1", "line 2: expected"),
        ("x ||| a ||| f ||| -1", "line 2: expected"),
        ("1 ||| a ||| f ||| nan", "line 2: the score"),
        ("2 ||| a ||| f ||| -1", "line 2: id 2, but the source has 2 lines"),
        ("0 ||| b ||| f ||| -1", "no entry for 1 source lines"),
    ],
)
def test_bad_n_best_lists_are_refused(tmp_path, line, message):
    with pytest.raises(CipherseqError, match=message):
        read_nbest(write_lines(tmp_path / "list", ["0 ||| a ||| f ||| -1", line]), 2)
