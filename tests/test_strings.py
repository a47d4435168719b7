"""Any pairs with no settings: the choice of a recipe, whole characters, hard attention, floors and candidates."""

import datetime
import itertools
import json
import os
import random
import unicodedata
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import made_up_lines, random_ids, tiny_model, write_corpus, write_lines
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import cipherseq
from cipherseq.config.compose import compose_quoted, config_from
from cipherseq.config.overrides import quote_literals
from cipherseq.markers import PAD, UNK
from cipherseq.metrics.summary import behind_copying
from cipherseq.metrics.text import score_text
from cipherseq.nn.hard_attention import USUAL_MOVES, HardAttention
from cipherseq.runs.folder import read_config, read_metrics
from cipherseq.runs.recipes import config_for_its_data
from cipherseq.tokenizers.characters import CharacterTokenizer, DecomposedTokenizer
from cipherseq.train import run
from cipherseq.training.objectives import Inputs, cross_entropy, r_drop

SOUNDS = {"a": ["aː"], "b": ["b"], "c": ["t͡ʃ"], "d": [], "e": ["ə"], "x": ["k", "s"]}
SMALL = ["trainer.enable_progress_bar=false", "threads=1"]


def lexicon(count):
    rng = random.Random(0)
    words = dict.fromkeys("".join(rng.choices("abcdex", k=rng.randint(2, 8))) + "a" for _ in range(2 * count))
    return [(word, " ".join(sound for letter in word for sound in SOUNDS[letter])) for word in words][:count]


def table(folder, pairs):
    return ["data=files", f"data.pairs={write_lines(folder / 'pairs.tsv', map(chr(9).join, pairs))}"]


def chosen(overrides):
    said = []
    return config_for_its_data(compose_quoted, quote_literals(overrides), said.append), said


SENTENCES = made_up_lines(200, letters="bmnop", words=(8, 14))
LONG = made_up_lines(200, letters="bmnop", words=(120, 140))
DAYS = [datetime.date(1990, 1, 1) + datetime.timedelta(37 * n) for n in range(200)]
KINDS = {
    "sounds": (lexicon(200), "strings"),
    "dates": ([(f"{day:%d %B %Y}", str(day)) for day in DAYS], "strings"),
    "corrections": ([(line.replace("b", "lo", 1), line) for line in SENTENCES], "strings"),
    "reversals": ([(line[:12], line[:12][::-1]) for line in SENTENCES], "strings"),
    "capitals": ([(line, line.upper()) for line in SENTENCES], "local"),
    "paragraphs with one slip": ([(line, line.upper() + "!" * (n == 7)) for n, line in enumerate(LONG)], "local"),
    "translations": (list(zip(SENTENCES, made_up_lines(200, 1, "vwxyz", (8, 14)), strict=True)), "translation"),
    "spelt numbers": ([(f"{line} 7", f"{line} {'seven ' * (n % 5)}x") for n, line in enumerate(SENTENCES)], "strings"),
    "vowel signs": (
        [(line, "मैं घर जा रहा हूँ " * (1 + n % 3) + str(n)) for n, line in enumerate(SENTENCES)],
        "translation",
    ),
    "no spaces": ([(line, "猫在睡觉" * (2 + n % 4) + str(n)) for n, line in enumerate(SENTENCES)], "translation"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_pairs_choose_the_recipe_and_its_overrides_repeat_the_choice(kind, tmp_path):
    pairs, recipe = KINDS[kind]
    config, said = chosen(table(tmp_path, pairs))
    assert config.recipe.name == recipe
    assert len(said) == 1 and said[0].startswith(f"Chose recipe={recipe}") and ", since " in said[0]
    assert config_from(config.overrides).learning_settings() == config.learning_settings()
    assert config.trainer.max_steps >= 450


def test_a_text_alone_gets_a_decoder_unless_a_model_is_set(tmp_path):
    text = ["data=files", f"data.target={write_lines(tmp_path / 'book.txt', SENTENCES)}"]
    for more, model in (([], "Decoder"), (["model=lstm"], "LSTMSeq2Seq"), (["model.encoder_layers=1"], "Transformer")):
        config, _ = chosen([*text, *more])
        assert config.recipe.name == "language" and config.model["_target_"].endswith(model)


def test_what_you_set_wins_over_the_choice(tmp_path):
    data = table(tmp_path, lexicon(200))
    assert chosen([*data, "model.dropout=0.1"])[0].model["_target_"].endswith("Transducer")
    assert chosen([*data, "trainer.max_epochs=900"])[0].trainer.max_steps is None
    config, _ = chosen([*data, "model/norm=rmsnorm", "trainer.max_steps=7"])
    assert (config.recipe.name, config.trainer.max_steps) == ("strings", 7)
    assert config.model["norm"]["_target_"].endswith("RMSNorm")
    assert chosen([*data, "recipe.crops=null"])[0].recipe.name == "local"
    config, said = chosen([*data, "recipe=translation", "trainer.max_epochs=3"])
    assert (config.trainer.max_epochs, config.trainer.max_steps, said) == (3, None, [])


def test_a_study_never_compares_two_models_unasked(tmp_path, command):
    result = command(
        "study", *table(tmp_path, lexicon(200)), "--change", "model/norm=rmsnorm", "--output", tmp_path / "out"
    )
    assert result.status == 1 and "different models" in result.err


def test_a_config_is_printed_before_its_data_exists(command):
    result = command("train", "data=files", "data.pairs=later.tsv", "--cfg", "job")
    assert result.status == 0 and "pairs: later.tsv" in result.out and "Cannot read" in result.err


def test_a_cipher_with_one_damaged_line_is_still_refused(tmp_path, command):
    data = write_corpus(tmp_path, SENTENCES)
    write_lines(tmp_path / "plain.txt", [line + "!" * (n == 7) for n, line in enumerate(SENTENCES)])
    result = command("train", *data, f"hydra.run.dir={tmp_path / 'run'}")
    assert result.status == 1 and "line 8" in result.err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_left_unread(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    config, said = chosen(["data=files", f"data.pairs={tmp_path / 'pipe'}"])
    assert config.recipe.name == "local" and "pipe" in said[0]


def test_a_larger_corpus_gets_more_steps_and_less_decay():
    few, many = (config_from(["recipe=strings", f"shapes.characters={count}"]) for count in (10_000, 3_000_000))
    assert few.trainer.max_steps < many.trainer.max_steps
    assert few.recipe.optimizer["weight_decay"] > many.recipe.optimizer["weight_decay"]


def test_a_word_above_a_column_of_dates_is_a_header(tmp_path, command):
    data = table(tmp_path, [("raw", "iso"), *KINDS["dates"][0]])
    result = command("train", *data, "dry_run=true", f"hydra.run.dir={tmp_path / 'run'}")
    assert result.status == 0 and "Chose recipe=strings" in result.out and "160 / 20 / 20 lines" in result.out
    assert "name: strings" in command("train", *data, "--cfg", "job").out


@given(st.lists(st.text(" ab\xa0\u2028ːé̃t͡ʃ😀", max_size=9), min_size=1, max_size=5), st.booleans())
def test_characters_survive_a_round_trip_and_storing(lines, with_sounds):
    lines = [line.encode() for line in [*lines, *[sounds for _, sounds in lexicon(30)] * with_sounds]]
    fitted = CharacterTokenizer.fit(lines, 4000)
    loaded = CharacterTokenizer.from_data(json.loads(json.dumps(fitted.to_data())))
    assert [loaded.decode(loaded.encode(line)) for line in lines] == lines


def test_a_sound_is_one_token_and_a_word_is_not():
    sounds = CharacterTokenizer.fit([sounds.encode() for _, sounds in lexicon(50)], 4000)
    assert len(sounds.encode("t͡ʃ aː t͡ʃ".encode())) == 3
    assert sounds.decode(ids := sounds.encode("kː aː".encode())) == "kː aː".encode() and UNK not in ids
    dates = CharacterTokenizer.fit([source.encode() for source, _ in KINDS["dates"][0]], 4000)
    assert len(dates.encode(b"09 May 2057")) == 11


def test_a_source_is_the_same_however_it_is_composed():
    tokenizer = DecomposedTokenizer.fit(["한글 é".encode(), "가".encode()], 4000)
    assert tokenizer.encode("é".encode()) == tokenizer.encode(unicodedata.normalize("NFD", "é").encode())
    assert UNK not in tokenizer.encode("간".encode())  # a syllable that training lacks


@torch.no_grad()
def test_hard_attention_equals_a_sum_over_every_path():
    part, places, steps = HardAttention(6, 5), 7, 4
    states, hidden, logits = torch.randn(1, places, 6), torch.randn(1, steps, 6), torch.randn(1, steps, 5)
    tokens = torch.tensor([[1, 4, 0, 3]])
    ours = part(hidden, logits, tokens, part.read(states, torch.ones(1, places, dtype=torch.bool)))[0][0].softmax(-1)
    moves = (part.moves(hidden[0]) + torch.tensor(USUAL_MOVES)).softmax(-1).tolist()
    match = (hidden[0] @ part.key(states[0]).T / 6**0.5).softmax(-1).tolist()
    writes = (logits[0, :, None] + part.head(states[0])).softmax(-1)  # [T, S, V]
    for step in range(steps):
        total = torch.zeros(5)
        for path in itertools.product(range(places), repeat=step + 1):
            odds = 1.0
            for t, (before, place) in enumerate(itertools.pairwise((0, *path))):
                odds *= match[t][place] * (
                    moves[t][-1] + (moves[t][4 - place + before] if 0 <= place - before < 5 else 0)
                )
                odds *= float(writes[t, place, tokens[0, t + 1]]) if t < step else 1
            total += odds * writes[step, path[-1]]
        assert_close(ours[step], total / total.sum())


def test_r_drop_adds_the_divergence_of_two_passes():
    source, target = random_ids([5, 2]), random_ids([4, 6], seed=1)
    batch, model = Inputs(source, target[:, :-1], target[:, 1:], 0.1), tiny_model("transformer")
    assert_close(r_drop(model, batch, 5.0), cross_entropy(model, batch))  # with no dropout they do not differ
    logits = torch.randn(4, 7, 9)
    first, second = (half[batch.expected != PAD].log_softmax(-1) for half in logits.chunk(2))
    divergence = partial(F.kl_div, reduction="sum", log_target=True)
    gain = r_drop(lambda *_: logits, batch, 5.0)[0] - r_drop(lambda *_: logits, batch, 0.0)[0]
    assert_close(gain, 5 / 4 * (divergence(first, second) + divergence(second, first)))


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CIPHERSEQ_CACHE", str(folder / "cache"))
        overrides = [*table(folder, lexicon(400)), *SMALL, "recipe=strings", "model.width=32", "model.dropout=0.1"]
        return run([*overrides, "trainer.max_steps=250"], folder / "run")


def test_a_lexicon_is_learnt_and_shown_by_the_measures_that_suit_it(sounds, command):
    metrics = read_metrics(sounds)
    assert metrics.test["sequence_accuracy"] >= 0.9 and "behind_copying" not in metrics.diagnostics
    rows = [json.loads(line) for line in (sounds / "predictions.jsonl").read_text(encoding="utf-8").splitlines()]
    assert metrics.baselines["copy"] == score_text([row["source"] for row in rows], [row["reference"] for row in rows])
    shown = command("evaluate", sounds)
    assert "Copying the source" in shown.out and "Lines exact" in shown.out
    assert "Bit accuracy" not in shown.out and "ROUGE" not in shown.out + shown.err


def test_candidates_have_their_forced_scores_and_the_first_is_the_prediction(sounds):
    model = cipherseq.load(sounds)
    first, blank = model.candidates(["baxa", ""], n_best=3)
    assert len(first) == 3 and blank == [("", 0.0)]
    assert first[0].text == model.predict(["baxa"], beam=3)[0] == "b aː k s aː"
    forced = model.force([(b"baxa", first[0].text.encode())])[0]
    assert first[0].log_probability == pytest.approx(forced.log_probability, abs=1e-4)
    with pytest.raises(cipherseq.CipherseqError, match="n-best must be between 1 and the beam"):
        model.candidates(["baxa"], n_best=3, beam=2)


def test_an_output_far_less_likely_than_on_validation_is_noticed(sounds, tmp_path, command):
    export = tmp_path / "export"
    cipherseq.export.run(sounds, export)
    for stored in (sounds, export):
        result = command("predict", stored, stdin=b"baxa\ndddddddd\n")
        assert result.status == 0 and "1 output is far less likely" in result.err and "line 2" in result.err


def test_the_trace_shows_where_each_sound_comes_from(sounds, tmp_path, command):
    weights = cipherseq.load(sounds).trace("baxeca")["cross_attention.weights"][0, 0]
    assert_close(weights.sum(1), torch.ones(8))
    assert (weights.argmax(1).diff() >= 0).all() and weights.argmax(1)[-1] >= 6
    assert command("explain", sounds, "--text", "baxeca", "--output", tmp_path / "page.html").status == 0


def test_a_model_that_is_worse_than_copying_is_told_so(tmp_path, command):
    data = table(tmp_path, KINDS["corrections"][0])
    result = command("train", *data, *SMALL, "trainer.max_steps=2", f"hydra.run.dir={tmp_path / 'run'}")
    assert read_config(tmp_path / "run").recipe.name == "strings"
    assert "worse than copying its source" in result.out
    assert "worse than copying its source" in command("evaluate", tmp_path / "run").err
    floor = {"copy": {"sequence_accuracy": 0.0, "levenshtein": 40.0, "chrf": 15.0}}
    assert not behind_copying({"sequence_accuracy": 0.0, "levenshtein": 45.0, "chrf": 40.0}, floor)
