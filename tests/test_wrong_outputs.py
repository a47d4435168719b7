"""An output that is wrong, invented or cut never passes as a good one."""

import base64
import json
import random
import re

import pytest
from helpers import QUIET, STORED, TINY, bits_of, write_corpus, write_lines

import cipherseq
from cipherseq import CipherseqError, CipherseqWarning, export
from cipherseq.cipher import xor
from cipherseq.config.compose import config_from
from cipherseq.data.builtin import builtin_paragraphs
from cipherseq.data.messages import parse_message
from cipherseq.inference.predictor import Predictor
from cipherseq.runs.loading import read_stored, to_predictor
from cipherseq.search.hypothesis import Hypothesis
from cipherseq.train import run
from cipherseq.training.setup import build

KEY = b"S3cretK9"
UNTRAINED = [*QUIET, *TINY["transformer"], "trainer.max_steps=1", "score_test=none"]
PROSE = (
    b"The committee met on Friday to discuss the new budget for the city schools and several members said that the "
    b"plan would raise taxes while others argued that the buildings were too old to be safe"
)


def flipped(rng):
    key = bytearray(KEY)
    key[rng.randrange(len(key))] ^= 1 << rng.randrange(8)
    return bytes(key)


@pytest.fixture
def reading(monkeypatch):
    """Puts a function in the place of the network, so that only the check is tested."""

    def use(read, log_probability=0.0):
        def search(self, pieces, *rest):
            return [[Hypothesis(self.tokenizers.target.encode(read(one)), log_probability, False)] for one in pieces]

        monkeypatch.setattr(Predictor, "search", search)

    return use


def with_the_key(source):
    """Like a trained model, it writes a letter whatever it is given."""
    return re.sub(b"[^A-Za-z ]", b"e", xor(source, KEY))


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    """A run, its default export, and lines that it has not seen."""
    folder, lines = tmp_path_factory.mktemp("english"), builtin_paragraphs()
    seen = [line for number, line in enumerate(lines) if number % 8]
    trained = run([*write_corpus(folder, seen, KEY), *UNTRAINED], folder / "run")
    return {"run": trained, "export": export.run(trained, folder / "export"), "lines": lines[::8]}


def marks(model, sources):
    return [output.unreadable for (output,) in model.decode(sources, mark=True)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["run", "export"])
def test_a_key_with_one_wrong_bit_is_noticed_and_the_right_key_is_not(english, kind, reading):
    reading(with_the_key)
    model, rng, lines = cipherseq.load(english[kind]), random.Random(0), [line.encode() for line in english["lines"]]
    found = marks(model, [xor(line[:40], flipped(rng)) for line in lines * 3])
    assert sum(not offsets for offsets in found) <= 0.02 * len(found)
    clean = [PROSE, PROSE.upper(), PROSE.title(), b"a" * 40, *(PROSE[:length] for length in range(41))]
    assert not any(marks(model, [xor(line, KEY) for line in clean + lines]))


@pytest.mark.slow
def test_an_export_checks_without_holding_its_key(english, reading, command, tmp_path):
    reading(with_the_key)
    given = [bits_of("meet me by the old mill", b"otherkey"), bits_of("meet me at 7 by the old mill", KEY)]
    done = command("predict", english["export"], stdin="\n".join(given).encode())
    assert (done.status, done.out.splitlines()) == (3, ["\ufffd" * 23, "meet me at \ufffd by the old mill"])
    records = []
    for name, key in (("one", b"abc"), ("other", b"XYZ")):
        (folder := tmp_path / name).mkdir()
        trained = run([*write_corpus(folder, english["lines"], key), *UNTRAINED], folder / "run")
        records.append(json.loads((export.run(trained, folder / "out") / "config.json").read_text())["familiarity"])
    assert records[0] and records[0] == records[1]


@pytest.mark.slow
def test_a_model_of_english_that_has_no_record_of_its_text_is_checked_too(reading, tmp_path):
    stored = read_stored(run(["data=builtin", f"data.key={KEY.decode()}", *UNTRAINED], tmp_path / "run"))
    stored.description.familiarity = stored.description.familiarity.changed(plain=None, period=None)
    reading(with_the_key)
    right, wrong = b"It is well to bear in mind that no one", b"It Ks well Vo bear Kn mind Vhat no Mne"
    found = marks(to_predictor(stored, trust_code=False), [xor(line, KEY) for line in (right, wrong)])
    assert list(map(len, found)) == [0, len(wrong)]


@pytest.mark.slow
def test_under_unknown_keys_noise_and_unsure_outputs_are_marked(reading):
    model = build(config_from(["recipe=unknown_key", "data=builtin"])).predictor
    noise = bytes(random.Random(0).sample(PROSE, len(PROSE)))  # familiar letters, under a key that is short enough
    reading(lambda source: xor(source, KEY))
    with pytest.warns(CipherseqWarning):
        found = model.predict([xor(line, KEY).hex() for line in (PROSE, noise)])
    assert found == [PROSE.decode(), "\ufffd" * len(noise)]
    assert marks(model, [xor(PROSE.replace(b" ", b"\0", 1), KEY)]) == [[3]]
    reading(lambda source: xor(source, KEY), log_probability=-10.0)
    assert len(marks(model, [xor(PROSE[:20], KEY)])[0]) == 20


@pytest.mark.parametrize("text", ["ab", "abc", "ab ab ab ab"])
def test_a_corpus_with_hardly_any_text_can_be_checked(text, reading, tmp_path):
    lines = [text + last for last in "defghijklmnopqrstuvw"]
    model = build(config_from([*write_corpus(tmp_path, lines, b"K"), *UNTRAINED])).predictor
    reading(lambda source: xor(source, b"K"))
    assert not any(marks(model, [xor(text.encode(), b"K")]))


def test_digits_with_odd_bytes_between_them_are_never_a_raw_message():
    message = xor(PROSE, KEY)
    spaced = message.hex(" ").replace(" ", "\xa0")
    assert [parse_message(spaced.encode(code), "auto", "f") for code in ("latin-1", "utf-8")] == [message] * 2
    damaged = [spaced.encode("cp437"), message.hex().encode("utf-16-le"), base64.b64encode(message) + b"\x1a"]
    for data in damaged:
        with pytest.raises(CipherseqError, match="line 1: a byte that is not text"):
            parse_message(data, "auto", "f")
    for key in [bytes([byte]) for byte in range(128, 256)] + [KEY, b"ICE", b"passphrase"]:
        assert parse_message(xor(PROSE, key), "auto", "f") == xor(PROSE, key)


LONG = "a long address that is many times as long as its short name, and then some"


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("translator"), random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=5)) for _ in range(200)]
    sides = {"source": [*words, "za", "zb", "zc"], "target": [*words, *[LONG] * 3]}
    files = [f"data.{side}={write_lines(folder / side, lines)}" for side, lines in sides.items()]
    settings = ["data=files", "recipe=translation", "tokenizer=bytes", "model/positional=sinusoidal"]
    return run([*settings, *files, *UNTRAINED, "recipe.monitor=val/loss"], folder / "run")


def test_the_length_limit_allows_a_rare_long_target_and_stays_low_for_the_rest(translator):
    model = cipherseq.load(translator)
    model.model.head.bias.data[4 + ord("a")] = 1e4  # it never stops
    (rare,), (usual,) = model.decode([b"za", b"abcde"])
    assert len(usual.data) < 15 < len(LONG) < len(rare.data)


def test_the_example_for_ctranslate2_allows_it_too(translator, tmp_path, monkeypatch):
    monkeypatch.chdir(export.run(translator, tmp_path / "export", format="ctranslate2"))
    exec(re.findall(r"```python\n(.*?)```", (tmp_path / "export/README.md").read_text(), re.DOTALL)[-1], names := {})
    limits = []

    class Recorder:
        def translate_batch(self, pieces, max_decoding_length, **rest):
            limits.append(max_decoding_length)
            return []

    names["translator"] = Recorder()
    names["translate"](b"za"), names["translate"](b"abcde")
    assert limits[1] < 15 < len(LONG) < limits[0]


@pytest.mark.parametrize("flags", [[], ["--guess"], ["--message"]])
def test_an_output_that_is_cut_gives_status_3(command, flags):
    line = bits_of("abc de").encode()
    cut, whole = (command("predict", STORED / "blt", *flags, *more, stdin=line) for more in (["--max-length", 3], []))
    assert (cut.status, whole.status) == (3, 0) and "length limit" in cut.err


@pytest.mark.filterwarnings("ignore::cipherseq.CipherseqWarning")
def test_blank_text_stays_blank_but_cipher_bytes_are_data(translator, reading):
    reading(lambda source: b"read")
    assert cipherseq.load(translator).predict([" ", "\t \xa0\u3000", "", " a"]) == ["", "", "", "read"]
    assert cipherseq.load(STORED / "blt").predict(["20202020"], source_format="hex", guess=True) == ["read"]
