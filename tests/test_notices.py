"""A model says when its output cannot be trusted, and is silent otherwise."""

import random
import string
from dataclasses import replace

import pytest
from helpers import QUIET, STORED, TINY, bits_of, made_up_lines, write_corpus

import cipherseq
from cipherseq import CipherseqWarning
from cipherseq.cipher import xor
from cipherseq.data.corpus import Corpus, enciphered
from cipherseq.markers import EOS
from cipherseq.tasks import Task
from cipherseq.tasks.familiarity import Familiarity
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
        known = [not familiarity.check(xor(text.encode(), secret.encode())).misfits for text, secret in cases]
        assert known == [True, False, False]
        assert familiarity.check(xor(marked.encode(), key.encode()))[1:] == ([place], False)


@pytest.mark.parametrize("split", ["train", "validation"])
def test_one_mistaken_pair_does_not_silence_the_notice(split):
    corpus = enciphered("made up", PROSE, "ANLP2026", 0, None)
    getattr(corpus, split)[3] = xor(PROSE[0].encode(), b"NLP2026A"), PROSE[0].encode()
    familiarity = Familiarity.fit(corpus)
    assert [familiarity.check(xor(line, b"ANLP2026")).misfits for line in (b"Pay me now", b"Pay 1 now")] == [(), [4]]


def test_validation_sets_how_many_new_bytes_a_line_of_text_may_hold():
    def corpus(odd_lines):
        validation = [(b"ab#", b"x")] * odd_lines + [(b"ba", b"x")] * (200 - odd_lines)
        return Corpus("text", "text", [(b"ab", b"x")], validation, [], misaligned="line 1")

    assert [Familiarity.fit(corpus(odd_lines)).check(b"a%b").misfits for odd_lines in (0, 1, 2)] == [[1], [1], ()]
    assert Familiarity.fit(corpus(2)).check("añb".encode()).misfits == [1, 2]


def test_commands_and_exports_name_the_count_and_the_first_unfamiliar_line(tmp_path, command, monkeypatch):
    corpus = write_corpus(tmp_path, made_up_lines(200))
    folder = run([*corpus, *QUIET, *TINY["transformer"], "trainer.max_steps=1"], tmp_path / "run")
    command("export", folder, "--output", tmp_path / "export", "--with-data")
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
    notice, unchecked = model.notices()
    assert "cannot check" in unchecked
    assert notice.startswith("1 output ends early or late") and notice.endswith("line 2.")
    translator = replace(cipherseq.load(STORED / name), model=model.model)
    translator.task = Task(model.task.recipe).knowing(model.protocol.changed(aligned=False, source_format="text"), None)
    assert translator.predict([bits_of("abc")]) == [""] and not translator.notices()


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    quick = ["trainer.max_steps=200", "recipe.batch_tokens=320", "recipe.schedule.warmup_steps=30"]
    return run([*write_corpus(folder, made_up_lines(200)), *QUIET, *TINY["transformer"], *quick], folder / "run")


GIVEN = [bits_of("a bead"), "", bits_of("a cab 1 bead, dec"), bits_of("a bad dec bead", b"other"), bits_of("cab")]
MARKED = ["a bead", "", "a cab \ufffd bead\ufffd dec", "\ufffd" * 14, "cab"]


def test_what_cannot_be_read_is_marked_and_the_status_is_3(reader, command, tmp_path):
    given = "\n".join(GIVEN).encode()
    done = command("predict", reader, "--output", tmp_path / "out", stdin=given)
    assert (done.status, (tmp_path / "out").read_text().splitlines()) == (3, MARKED) and "--guess" in done.err
    listed, keyed = (command("predict", reader, *flags, stdin=given) for flags in (["--n-best", 1], ["--show-key"]))
    assert [line.split("|||")[1].strip() for line in listed.out.splitlines()] == MARKED and listed.status == 3
    assert [line[:6] for line in keyed.out.splitlines()][::3] == [b"Kq7".hex(), "\ufffd\t" + "\ufffd" * 4]
    guessed = command("predict", reader, "--guess", stdin=given)
    assert guessed.status == 0 and "\ufffd" not in guessed.out and "2 lines are unlike" in guessed.err
    clean = command("predict", reader, stdin=GIVEN[0].encode())
    assert (clean.status, clean.out, clean.err) == (0, "a bead\n", "")


def test_python_marks_too_and_warns_of_each_call(reader, recwarn):
    model = cipherseq.load(reader)
    assert model.predict(GIVEN[:2]) == MARKED[:2] and not recwarn
    with pytest.warns(CipherseqWarning) as caught:
        assert model.predict(GIVEN) == MARKED
    assert "first is line 3" in str(caught[0].message) and "guess=True" in str(caught[-1].message)
    assert "first is line 5" in model.notices()[-1]
    with pytest.warns(CipherseqWarning, match="unlike anything"):
        assert "\ufffd" not in "".join(model.predict(GIVEN, guess=True))


def test_misfits_that_keep_to_one_place_in_the_key_condemn_the_line_and_scattered_ones_do_not():
    familiarity, line = Familiarity.fit(enciphered("made up", PROSE, "ANLP2026", 0, None)), " ".join(PROSE[:6])
    near, punctuated = (
        familiarity.check(xor(text.encode(), key))
        for text, key in ((line, b"ANLP2025"), (line.replace("a", ","), b"ANLP2026"))
    )
    assert (near.foreign, punctuated.foreign) == (True, False) and len(near.misfits) < 0.05 * len(line)
    assert punctuated.misfits == [place for place, letter in enumerate(line) if letter == "a"]
    assert not familiarity.check(punctuated.mended).misfits
