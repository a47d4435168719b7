"""Whole messages, files of outputs with several references, and flags that are given twice."""

import base64
import json
import random
import subprocess
import sys
import textwrap

import pytest
from helpers import KEY, QUIET, STORED, bits_of, made_up_lines, write_corpus, write_lines
from hypothesis import given
from hypothesis import strategies as st

import cipherseq
from cipherseq import CipherseqError, evaluate, train
from cipherseq.cipher import to_bits, xor
from cipherseq.config.compose import config_from
from cipherseq.data.messages import parse_message, read_message
from cipherseq.training.setup import build

RUN = STORED / "transformer"
WRITERS = {
    "bits": to_bits,
    "spaced bits": lambda data: " ".join(f"{byte:08b}" for byte in data),
    "hex": bytes.hex,
    "spaced hex": lambda data: data.hex(" "),
    "escaped hex": lambda data: "".join(f"\\x{byte:02x}" for byte in data),
    "base64": lambda data: base64.b64encode(data).decode(),
    "decimal": lambda data: ",".join(map(str, data)),
    "a list": lambda data: str(list(data)),
}


@pytest.mark.parametrize("form", WRITERS)
@given(seed=st.integers(0, 999), width=st.integers(5, 77), ending=st.sampled_from(["\n", "\r\n"]))
def test_a_message_may_be_wrapped_at_any_column(form, seed, width, ending):
    message = random.Random(seed).randbytes(300 + seed % 3)
    text = WRITERS[form](message)
    cut = "".join(text[at : at + width] + ending for at in range(0, len(text), width))
    for saved in (cut.encode(), cut.encode("utf-16"), textwrap.fill(text, 70, break_on_hyphens=False).encode()):
        assert parse_message(saved, "auto", "f") == message


def test_raw_bytes_and_numbers_in_any_layout():
    assert parse_message(b"\x1f\x8b\x00\r\n", "auto", "f") == b"\x1f\x8b\x00\r\n"
    for text in ("59\n3\n101\n", "59 3\n101", " 59   3\n101", "59,3,\n101,"):
        assert parse_message(text.encode(), "auto", "f") == bytes([59, 3, 101])


@pytest.mark.parametrize(
    "text, cause",
    [
        ("00000000: 3b1f 094f  ;..O\n", "hex dump"),
        ("00000000  3b 1f 09 4f  |;..O|\n", "hex dump"),
        ("0000000 1f3b 4f09\n0000004\n", "hex dump"),
        ("10 20 30 41", "Cannot tell"),
        ("ACA1", "Cannot tell"),
        ("This is plain text", "Cannot tell"),
        ("12,3,1\n2,5", "between its numbers or within"),
        ("12,300,7", "'300' is not a number from 0 to 255"),
        ("010000011", "not a multiple of 8"),
        ("3b 1f 9 4f 5 2a 10 3c 2d 7e", "'9' is no whole number of bytes"),
        ("\n", "is empty"),
        ("\0" * 100_001, "past the limit"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_doubtful_message_is_refused(text, cause, tmp_path):
    (tmp_path / "f").write_bytes(text.encode())
    with pytest.raises(CipherseqError, match=cause):
        read_message(tmp_path / "f", "auto")


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    """Its first guess goes by letter frequencies, which is enough for a long message."""
    folder = tmp_path_factory.mktemp("keyless")
    small = [
        "model.width=16",
        "model.heads=2",
        "model.feedforward=16",
        "model.encoder_layers=1",
        "recipe.batch_tokens=512",
    ]
    short = ["trainer.max_steps=60", "recipe.optimizer.lr=0.1", "recipe.schedule.warmup_steps=2", "score_test=none"]
    data = write_corpus(folder, made_up_lines(200, letters="eeeeettaas", words=(8, 12)))
    return train.run(["recipe=unknown_key", "recipe.keys.longest=3", *data, *small, *short, *QUIET], folder / "run")


def test_a_message_comes_back_byte_for_byte_under_a_longer_key(keyless, command, tmp_path):
    plain, key = "\r\n".join(made_up_lines(90, 1, "eeeeettaas")).encode() + b"\n", random.Random(0).randbytes(29)
    wrapped, output = base64.encodebytes(xor(plain, key)), tmp_path / "out"
    done = command(
        "predict", keyless, "--message", "--longest-key", 40, "--show-key", "--output", output, stdin=wrapped
    )
    assert (done.status, done.err, output.read_bytes()) == (0, f"Key: {key.hex()}\n", plain)
    assert command("predict", keyless, "--message", stdin=wrapped).status == 3
    assert "pass --message" in command("predict", keyless, stdin=wrapped).err
    scores = evaluate.run(keyless, longest_key=20)
    assert max(row["key_length"] for row in scores["readings"]) > 10


def test_unknown_keys_train_on_real_text():
    config = config_from(["recipe=unknown_key", "data=builtin", "model.encoder_layers=1"])
    setup = build(config)
    text = b"".join(setup.predictor.tokenizers.target.decode(one.target) for one in setup.sampler.draw(0))
    assert set(b"\r\n.,") <= set(text) and config_from(["data=builtin"]).data["letters_only"] is True


@pytest.mark.parametrize("data", [b"59,31,9,79\n", b"\x00\xff\x03", b"59 31 19 79 " * 20])
def test_lines_that_may_be_a_message_are_told_of_the_flag(data, command):
    done = command("predict", RUN, stdin=data)
    assert (done.status, done.out) == (1, "") and "pass --message" in done.err


@pytest.mark.parametrize("first", ["ACA1", "00", "01000001"])
def test_a_short_first_line_of_a_pipe_does_not_settle_the_format(first, command, monkeypatch):
    monkeypatch.setattr("cipherseq.predict.read_blocks", lambda path: iter([[first], [], ["CSsgPF0QRl4kPClw"]]))
    done = command("predict", RUN)
    assert (done.status, done.out) == (1, "") and "--source-format" in done.err


@pytest.mark.parametrize("count", [1, 2])
def test_a_file_of_outputs_scores_as_the_sacrebleu_command_does(count, command, tmp_path):
    made = [made_up_lines(30, seed, "ab", (6, 9)) for seed in range(3)]
    outputs = [" ".join(a.split()[:4] + b.split()[2:]) for a, b in zip(made[1], made[2], strict=True)][:-1] + [""]
    paths = [write_lines(tmp_path / str(n), lines) for n, lines in enumerate([outputs, *made[1 : 1 + count]])]
    ours = json.loads(command("evaluate", "--json", "--outputs", paths[0], *(f"--target={p}" for p in paths[1:])).out)
    arguments = [sys.executable, "-m", "sacrebleu", *paths[1:], "-i", paths[0], "-m", "bleu", "chrf", "-w", "8"]
    bleu, chrf = json.loads(subprocess.check_output([*arguments, "-f", "json"]))
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"])) and ours["bleu"] > 10
    assert ours["bleu_signature"] == bleu["signature"]


def test_every_reference_counts(tmp_path):
    sources = [bits_of(line, KEY) for line in made_up_lines(6, 5, words=(5, 9))]
    said, other = cipherseq.load(RUN).predict(sources, guess=True), made_up_lines(6, 6)
    first, second = write_lines(tmp_path / "a", said[:3] + other[3:]), write_lines(tmp_path / "b", other[:3] + said[3:])
    scores = evaluate.run(RUN, source=write_lines(tmp_path / "s", sources), target=[first, second])
    assert (scores["sequence_accuracy"], scores["levenshtein"], scores["chrf"]) == (1, 0, 100)
    assert scores["bleu_signature"].startswith("nrefs:2|")
    with pytest.raises(CipherseqError, match="has 5 lines and .* has 6"):
        evaluate.run(outputs=write_lines(tmp_path / "short", said[:5]), target=first)


@pytest.mark.parametrize(
    "name, flag",
    [
        ("predict", "--input"),
        ("evaluate", "--source"),
        ("rescore", "--target"),
        ("study", "--across"),
        ("report", "--output"),
        ("train", "--config-dir"),
    ],
)
def test_a_repeated_flag_is_an_error(name, flag, command):
    done = command(name, "x", flag, "a", flag, "b")
    assert done.status and f"{flag} is given twice" in done.err
