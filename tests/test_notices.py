"""A model says when its output cannot be trusted, and is silent otherwise."""

import random
import string
from dataclasses import replace

import pytest
from helpers import QUIET, STORED, TINY, bits_of, made_up_lines, write_corpus

import cipherseq
from cipherseq.cipher import xor
from cipherseq.data.corpus import Corpus, enciphered
from cipherseq.data.familiarity import Familiarity
from cipherseq.protocol import EOS
from cipherseq.train import run

PROSE = made_up_lines(600, letters=string.ascii_letters, words=(10, 30))


@pytest.mark.parametrize("key", ["K", "Kq7", "ANLP2026", "unpredictably"])
def test_lines_of_any_length_are_familiar_until_a_character_or_the_key_changes(key):
    familiarity, rng = Familiarity.fit(enciphered("made up", PROSE, key, 0, None)), random.Random(0)
    for line in made_up_lines(20, seed=5, letters=string.ascii_letters, words=(100, 200)):
        place = rng.randrange(len(line))
        marked = line[:place] + rng.choice("0123456789,.;?") + line[place + 1 :]
        near_key = key[:-1] + chr(ord(key[-1]) ^ 3)
        cases = [(line, key), (marked, key), (line, near_key)]
        known = [familiarity.knows(xor(text.encode(), secret.encode())) for text, secret in cases]
        assert known == [True, False, False]


@pytest.mark.parametrize("split", ["train", "validation"])
def test_one_mistaken_pair_does_not_silence_the_notice(split):
    corpus = enciphered("made up", PROSE, "ANLP2026", 0, None)
    getattr(corpus, split)[3] = xor(PROSE[0].encode(), b"NLP2026A"), PROSE[0].encode()
    familiarity = Familiarity.fit(corpus)
    assert [familiarity.knows(xor(line, b"ANLP2026")) for line in (b"Pay me now", b"Pay 1 now")] == [True, False]


def test_validation_sets_how_many_new_bytes_a_line_of_text_may_hold():
    def corpus(odd_lines):
        validation = [(b"ab#", b"x")] * odd_lines + [(b"ba", b"x")] * (200 - odd_lines)
        return Corpus("text", "text", [(b"ab", b"x")], validation, [], misaligned="line 1")

    assert [Familiarity.fit(corpus(odd_lines)).knows(b"a%b") for odd_lines in (0, 1, 2)] == [False, False, True]
    assert not Familiarity.fit(corpus(2)).knows("añb".encode())


def test_commands_and_exports_name_the_count_and_the_first_unfamiliar_line(tmp_path, command, monkeypatch):
    corpus = write_corpus(tmp_path, made_up_lines(200))
    folder = run([*corpus, *QUIET, *TINY["transformer"], "trainer.max_steps=1"], tmp_path / "run")
    command("export", folder, "--output", tmp_path / "export")
    monkeypatch.setattr("cipherseq.predict.CHUNK_LINES", 2)
    lines = [bits_of("a bead"), "", bits_of("cab"), bits_of("a 1 bead"), bits_of("dec"), bits_of("a bead", b"other")]
    for model in (folder, tmp_path / "export"):
        said = command("predict", model, stdin="\n".join(lines).encode()).err.splitlines()
        (notice,) = (line for line in said if "unlike anything" in line)
        assert notice.startswith("2 lines") and notice.endswith("The first is line 4.")
    assert "unlike" not in command("predict", folder, stdin="\n".join(lines[:3]).encode()).err
    assert "unlike" not in command("evaluate", folder).err


@pytest.mark.parametrize("name", ["transformer", "blt", "lstm"])
@pytest.mark.parametrize("beam", [1, 2])
def test_an_aligned_model_never_ends_a_line_early_in_silence(name, beam):
    model = cipherseq.load(STORED / name)
    model.model.head.bias.data[EOS] = 1e3
    assert model.predict(["", bits_of("abc")], beam) == ["", ""]
    (notice,) = model.notices()
    assert notice.startswith("1 outputs end early or late") and notice.endswith("line 2.")
    translator = replace(cipherseq.load(STORED / name), model=model.model)
    translator.protocol = replace(translator.protocol, aligned=False)
    assert translator.predict([bits_of("abc")]) == [""] and not translator.notices()
