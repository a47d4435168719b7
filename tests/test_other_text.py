"""Scores, vocabularies and recipes on text that is not the home task."""

import json
import random
import unicodedata

import pytest
import sacrebleu
from helpers import QUIET, STORED, TINY, bits_of, made_up_lines, write_lines

import cipherseq
from cipherseq import CipherseqError
from cipherseq.cipher import xor
from cipherseq.config.compose import config_from
from cipherseq.data.alignment import looks_reversed, looks_unaligned
from cipherseq.metrics.text import score_text, unscorable
from cipherseq.metrics.words import bleu_tokenizer_for, words
from cipherseq.report.comparisons import findings_in
from cipherseq.runs import records
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.folder import read_metrics
from cipherseq.runs.loading import read_stored
from cipherseq.tasks.pairs import length_limits
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.tokenizers.words import WordTokenizer
from cipherseq.train import run
from cipherseq.training.run import prepare
from cipherseq.training.setup import build

ANIMALS = dict(zip(["cat", "dog", "bird", "fish", "horse", "cow"], "猫狗鸟鱼马牛", strict=True))
CHINESE = {f"the {a} sees the {b}": f"{ANIMALS[a]}看见{ANIMALS[b]}。" for a in ANIMALS for b in ANIMALS}
TRANSLATION = ["recipe=translation", *TINY["transformer"], "model.decoder_layers=1", "callbacks.decode.beam=1"]
TRANSLATION += ["recipe.schedule.warmup_steps=5", "recipe.optimizer.lr=0.01", "trainer.max_epochs=null"]


def data_of(folder, sources, targets):
    source, target = write_lines(folder / "source", sources), write_lines(folder / "target", targets)
    return ["data=files", f"data.source={source}", f"data.target={target}", "data.source_format=text"]


@pytest.mark.parametrize(
    "text, tokenizer",
    [
        ("猫看见狗。", "zh"),
        ("猫が犬を見る。", "char"),
        ("แมวเห็นหมา", "char"),
        ("मेरा नाम", "13a"),
        ("The sign 猫 means cat", "13a"),
    ],
)
def test_bleu_finds_words_by_the_script(text, tokenizer):
    assert bleu_tokenizer_for([text]) == tokenizer and bleu_tokenizer_for([text], "intl") == "intl"


def test_chinese_is_scored_as_sacrebleu_scores_it_and_the_choice_is_recorded(tmp_path, command):
    folder = run(
        [
            *data_of(tmp_path, CHINESE, CHINESE.values()),
            *TRANSLATION,
            "trainer.max_steps=60",
            "trainer.val_check_interval=30",
        ],
        tmp_path / "run",
    )
    metrics, rows = read_metrics(folder), records.read_predictions(folder / records.PREDICTIONS)
    outputs, references = ([row[key] for row in rows] for key in ("prediction", "reference"))
    assert metrics.test["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [references], tokenize="zh").score)
    assert metrics.test["bleu"] > 10 and "tok:zh" in metrics.protocol.bleu_signature
    assert "BLEU by zh" in findings_in([folder]).comparisons[0].title
    assert json.loads(command("evaluate", folder, "--json").out)["bleu"] == pytest.approx(metrics.test["bleu"])
    plain = command("evaluate", folder, "--json", "--bleu-tokenizer", "13a")
    assert "tok:13a" in plain.out and "too few words for BLEU" in plain.err


def test_training_goes_on_while_bleu_cannot_move_and_the_loss_falls(tmp_path, capsys):
    lines = made_up_lines(60, words=(2, 2))
    settings = ["trainer.max_steps=12", "trainer.val_check_interval=2", "recipe.patience=2"]
    metrics = read_metrics(run([*data_of(tmp_path, lines, lines), *TRANSLATION, *settings], tmp_path / "run"))
    printed = capsys.readouterr().out
    assert metrics.steps == metrics.validation["step"] == 12
    assert "BLEU" not in printed and "val/loss chooses" in printed
    assert unscorable(["a", "b"], "13a") == ["bleu", "rouge2"] and not unscorable(["a", "a b c d"], "13a")


def test_a_score_that_stays_at_zero_does_not_stop_a_run_that_is_learning(tmp_path):
    lines, settings = made_up_lines(60), ["trainer.max_steps=6", "trainer.val_check_interval=1", "recipe.patience=2"]
    settings += ["recipe.monitor=val/sequence_accuracy", "data.validation_size=2", "data.test_size=2"]
    metrics = read_metrics(run([*data_of(tmp_path, lines, lines), *TRANSLATION, *settings], tmp_path / "run"))
    assert (metrics.steps, metrics.validation["sequence_accuracy"]) == (6, 0)


def test_words_keep_their_combining_marks():
    assert score_text(["मारी नीम"], ["मेरा नाम"])["rouge1"] == 0
    decomposed = unicodedata.normalize("NFD", "été")
    assert words(f"मेरा नाम, {decomposed} a_1 猫看x") == ["मेरा", "नाम", decomposed, "a", "1", "猫", "看", "x"]
    line = "मेरा नाम।".encode()
    tokenizer = WordTokenizer.from_data(WordTokenizer.fit([line], 99).to_data())
    assert [tokenizer.pieces[token].decode() for token in tokenizer.encode(line)] == [" मेरा", " नाम", "।"]


def test_a_stored_vocabulary_keeps_its_old_splitting_also_when_its_run_resumes(tmp_path):
    pieces = [piece.encode().decode("latin-1") for piece in (" न", "ा", "म")]
    old = {"kind": "words", "pieces": pieces}
    assert WordTokenizer.from_data(old).encode("नाम".encode()) == [4, 5, 6]
    config = config_from(
        [*data_of(tmp_path, ["नाम"] * 10, ["नाम"] * 10), *TRANSLATION, "tokenizer=words", "data.keep_repeats=true"]
    )
    earlier = read_stored(STORED / "lstm").description
    earlier.tokenizers = {"source": old, "target": old}
    assert build(config, earlier).sampler.draw(0)[0].target[1:-1] == [4, 5, 6]


def chained(line):
    cipher = [0]
    for byte in xor(line, b"k3y"):
        cipher.append(byte ^ cipher[-1])
    return bytes(cipher[1:])


@pytest.mark.parametrize(
    "encipher, unaligned, backwards",
    [
        (lambda line: xor(line, b"ANLP2026"), False, False),
        (lambda line: xor(line, random.Random(0).randbytes(999)), False, False),
        (chained, False, False),
        (lambda line: line[2:] + line[:2], False, False),
        (lambda line: line[::-1], True, True),
        (lambda line: xor(line, b"ANLP2026")[::-1], True, True),
        (lambda line: bytes(random.Random(line).sample(line, len(line))), True, False),
        (lambda line: line[len(line) // 2 :] + line[: len(line) // 2], True, False),
    ],
)
def test_alignment_is_read_from_the_bytes(encipher, unaligned, backwards):
    pairs = [
        (encipher(line.encode()), line.encode()) for line in made_up_lines(200, letters="abcdefghijkl", words=(6, 14))
    ]
    assert (looks_unaligned(pairs), looks_reversed(pairs)) == (unaligned, backwards)


def test_cutting_reversed_lines_short_is_warned_of(tmp_path):
    lines = made_up_lines(200, words=(6, 14))
    for sources, warned in (([line[::-1] for line in lines], True), (lines, False)):
        config = config_from([*data_of(tmp_path, sources, lines), "recipe=reference", "recipe.cut_at=10"])
        assert build_corpus(config).unaligned_cut == warned


def test_lines_that_a_cut_ruins_are_warned_of_after_training_too(tmp_path):
    lines = made_up_lines(200, words=(6, 14))
    data = data_of(tmp_path, [line[::-1] for line in lines], lines)
    _, module = prepare(config_from([*data, "recipe=synthetic", "recipe.cut_at=10"]), tmp_path / "run")
    assert module.results["diagnostics"]["unaligned"]


@pytest.mark.parametrize("recipe", ["local", "study"])
def test_a_recipe_that_cuts_lines_refuses_reversed_ones_and_doubts_shuffled_ones(recipe, tmp_path, capsys):
    lines, settings = made_up_lines(200, words=(6, 14)), [f"recipe={recipe}", *QUIET, "trainer.max_steps=1"]
    with pytest.raises(CipherseqError, match="run backwards.*recipe=translation"):
        run([*data_of(tmp_path, [line[::-1] for line in lines], lines), *settings], tmp_path / "run")
    shuffled = ["".join(random.Random(line).sample(line, len(line))) for line in lines]
    run([*data_of(tmp_path, shuffled, lines), *settings, "data.test_size=3"], tmp_path / "run")
    before, _, after = capsys.readouterr().out.partition("parameters")
    assert "recipe=translation" in before and "recipe=translation" in after and "Train for longer" not in after


def test_one_noisy_pair_does_not_move_the_length_limit():
    pairs = [(line.encode(), line.encode() + b"!") for line in made_up_lines(30)]
    tokenizers = TokenizerPair.of_bytes()
    clean, none = length_limits(pairs, tokenizers)
    ratio, longer = length_limits([*pairs, (b".", b"x" * 1000)], tokenizers)
    assert ratio == clean and not none and list(longer) == ["1"] and longer["1"] > 1000


@pytest.mark.parametrize("flags", [[], ["--stepwise"], ["--beam", 2]])
def test_a_flag_sets_the_length_limit(command, flags):
    result = command("predict", STORED / "blt", "--max-length", 3, *flags, stdin=bits_of("abc de").encode())
    assert result.out == "abc\n" and "--max-length raises it" in result.err


def test_the_length_limit_can_be_raised():
    model = cipherseq.load(STORED / "blt")
    model.model.head.bias.data[4 + ord("a")] = 1e4
    assert [len(model.predict([bits_of("b")], max_length=most)[0]) for most in (None, 40)] == [11, 40]
