"""Language models, sampling, and tasks of which only some tokens are scored."""

import json
import math
import re
from collections import Counter

import pytest
import torch
from helpers import QUIET, STORED, made_up_lines, write_lines

import cipherseq
from cipherseq import CipherseqError, evaluate, export, report, train
from cipherseq.config.compose import config_from
from cipherseq.data.tasks import commonest_unused_value
from cipherseq.inference.inspection import attention_map
from cipherseq.markers import BOS, EOS, SPECIALS
from cipherseq.metrics.ngrams import NgramModel, ngram_floor
from cipherseq.runs.corpora import build_corpus
from cipherseq.search.sampling import draw
from cipherseq.training.datamodule import BatchStream
from cipherseq.training.setup import build

SMALL = ["model=decoder", "model.width=32", "model.heads=2", "model.feedforward=32", "model.decoder_layers=1", *QUIET]
LANGUAGE = [*SMALL, "recipe=language", "recipe.piece_length=16", "recipe.batch_size=16", "tokenizer=bytes"]
VERSE = ["one fish", "two fish", "", "réd fish"]
MQAR = [*SMALL, "recipe=synthetic", "data=mqar", "data.lines=200", "data.validation_size=10", "data.test_size=20"]


def own_text(folder, lines):
    return ["data=files", f"data.target={write_lines(folder / 'text.txt', lines)}"]


@pytest.fixture(scope="module")
def verse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verse")
    numbered = [line for n in range(300) for line in [*VERSE, *["and"] * (n % 50 == 0)]]
    settings = ["trainer.max_steps=150", "recipe.optimizer.lr=0.03", "recipe.schedule.warmup_steps=5"]
    return train.run([*LANGUAGE, *own_text(folder, numbered), *settings, "data.keep_repeats=true"], folder / "run")


@pytest.mark.parametrize("large", [False, True])
def test_a_text_file_keeps_every_line_and_every_break(large, tmp_path, monkeypatch):
    monkeypatch.setattr("cipherseq.data.store.LARGE_BYTES", 0 if large else 10**9)
    lines = [line for pair in zip(made_up_lines(400), ["", "same"] * 200, strict=True) for line in pair]
    corpus = build_corpus(config_from([*LANGUAGE, *own_text(tmp_path, lines)]))
    pairs, whole = [*corpus.train, *corpus.validation, *corpus.test], (tmp_path / "text.txt").read_bytes()
    assert b"".join(sorted((text for _, text in pairs), key=whole.index)) == whole
    assert {source for source, _ in pairs} == {b""} and len(pairs) > 15


def test_the_loss_is_that_of_every_character_once(verse, tmp_path):
    text, model, nats = "two fish\n\nréd fish\none fish\n".encode(), cipherseq.load(verse).model, 0
    for start in range(0, len(text), 16):
        source = [BOS, *(SPECIALS + byte for byte in text[:start][-1:]), EOS]
        piece = [SPECIALS + byte for byte in text[start : start + 16]]
        logits = model(torch.tensor([source]), torch.tensor([[BOS, *piece[:-1]]]))[0]
        nats += torch.nn.functional.cross_entropy(logits, torch.tensor(piece), reduction="sum").item()
    (tmp_path / "new.txt").write_bytes(text.replace(b"\n", b"\r\n"))
    scores = evaluate.run(verse, target=tmp_path / "new.txt")
    assert scores["bits_per_char"] == pytest.approx(nats / math.log(2) / len(text.decode()), rel=1e-4)
    assert scores["nats_per_char"] == pytest.approx(nats / len(text.decode()), rel=1e-4)


def test_a_language_model_has_a_floor_of_trigrams_and_no_source(verse, command, tmp_path, no_drawing):
    metrics, done = json.loads((verse / "metrics.json").read_text()), command("evaluate", verse)
    assert metrics["test"]["bits_per_char"] < metrics["baselines"]["trigrams"]["bits_per_char"]
    assert f"{metrics['test']['bits_per_char']:.4f}" in done.out and "Byte trigrams" in done.out
    report.write([verse], tmp_path / "report")
    export.run(verse, tmp_path / "export")
    page, card = (tmp_path / "report" / "report.md").read_text(), (tmp_path / "export" / "README.md").read_text()
    assert "Byte trigrams" in page and "Byte trigrams" in card and ".generate(" in card
    assert not re.search("ignoring|shuffled|BLEU|hint", page + card + done.out + done.err)
    assert cipherseq.load(tmp_path / "export").generate() == cipherseq.load(verse).generate()
    assert attention_map(cipherseq.load(verse), "one").keys == ["•", "•", "o", "n", "e"]


def test_the_floor_is_a_distribution_over_texts():
    model = NgramModel([b"abab", b"bba"], 3)
    pairs = torch.cartesian_prod(*[torch.arange(256)] * 2).numpy()
    assert torch.tensor(model.log_probability(pairs)).exp().sum() == pytest.approx(1, abs=1e-4)
    assert ngram_floor([(b"", b"abc" * 300)], [(b"", b"abc" * 100)])["bits_per_char"] < 0.05


def test_generate_goes_on_past_a_piece_and_past_a_line(verse, command):
    done = command("generate", verse, "--prompt", "one fish\ntw", "--length", 73, "--temperature", 0)
    assert done.out == "".join(f"{line}\n" for line in VERSE * 3) + "\n"
    model = cipherseq.load(verse)
    texts = [model.generate(length=40, temperature=3, seed=seed) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2] and len(texts[2]) == 40
    model.model.caches = False
    assert model.generate(length=40, temperature=3) == texts[0]


@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_tokens_are_drawn_by_their_probabilities(temperature):
    chances, generator = torch.tensor([0.5, 0.3, 0.2, 0.0]), torch.Generator().manual_seed(0)
    counts = Counter(draw(chances.log(), temperature, generator) for _ in range(4000))
    wanted = chances ** (1 / temperature) / (chances ** (1 / temperature)).sum()
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx(wanted.tolist(), abs=0.025)


def test_top_k_draws_among_the_likeliest_in_their_proportions():
    chances, generator = torch.tensor([0.1, 0.5, 0.15, 0.25]), torch.Generator().manual_seed(0)
    counts = Counter(draw(chances.log(), 1.0, generator, top_k=2) for _ in range(3000))
    assert counts.keys() == {1, 3} and counts[1] / 3000 == pytest.approx(2 / 3, abs=0.025)


def test_a_prompt_may_end_inside_a_subword_and_a_line_break_ends_a_paragraph(tmp_path):
    lines = ["elephant"] * 40
    pairs = [f"data.{side}={write_lines(tmp_path / side, lines)}" for side in ("source", "target")]
    settings = ["tokenizer=bpe", "trainer.max_steps=40", "recipe.schedule.warmup_steps=2", "data.keep_repeats=true"]
    model = cipherseq.load(train.run([*LANGUAGE[:-1], "data=files", *pairs, *settings], tmp_path / "run"))
    assert len(model.tokenizers.target.encode(b"elephant\n")) <= 2
    assert model.generate("ele", 15, temperature=0) == "phant\nelephant\n"
    unseen = "zèbre".encode()  # as UNK, its bytes would all get one probability, which would flatter the score
    assert model.tokenizers.target.decode(model.tokenizers.target.encode(unseen)) == unseen


def test_each_kind_of_model_names_its_own_command(verse, command):
    assert "Use generate" in command("predict", verse, stdin=b"one\n").err
    assert "use predict" in command("generate", STORED / "transformer").err
    assert "different kinds" in command("generate", verse, STORED / "blt").err
    assert "takes no beam" in command("evaluate", verse, "--beam", 2).err


@pytest.mark.parametrize(
    "overrides, cause",
    [
        ([*LANGUAGE, "data=builtin", "tokenizer=words"], "cut through words"),
        ([*LANGUAGE, "data=builtin", "recipe.monitor=val/bleu"], "this task has none"),
        ([*MQAR, "tokenizer=bpe", "tokenizer.shared=true"], "must be read as bytes"),
        ([*MQAR, "recipe.piece_length=8"], "must be read whole"),
        ([*MQAR, "data.scored=Z"], "names no symbol"),
        ([*MQAR, "data.longer=[4]"], "at most 26 keys"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, cause, tmp_path):
    with pytest.raises(CipherseqError, match=cause):
        train.run([*overrides, "dry_run=true"], tmp_path / "run")


def test_mqar_asks_for_every_key_of_its_line_and_trains_on_the_answers_alone():
    setup = build(config_from(MQAR))
    for source, target in setup.corpus.train:
        assert sorted(re.findall(b"..", source)) == sorted(re.findall(b"..", target)) and len(set(source[::2])) == 8
    assert len({frozenset(source[::2]) for source, _ in setup.corpus.train}) > 190
    unscored = setup.predictor.task.unscored(setup.predictor.tokenizers.target)
    (batch,) = BatchStream(setup.sampler, range(1), unscored=unscored, counts_tokens=True)
    assert torch.equal(batch.expected[:, 1::2], batch.target[:, 2::2]) and not batch.expected[:, ::2].any()
    assert batch.tokens == batch.characters == 8 * len(batch.source) == pytest.approx(1 / batch.share)
    assert commonest_unused_value("a1b1c2d2e2", "c2e2a") == "1"


def test_only_the_answers_are_scored(tmp_path, no_drawing):
    run = train.run([*MQAR, "trainer.max_steps=10"], tmp_path / "run")
    model, pairs, nats, right = cipherseq.load(run), build_corpus(config_from(MQAR)).test, 0, 0
    for pair in pairs:
        source, target = (torch.tensor([model.tokenizers.target_ids(side)]) for side in pair)
        logits, answers = model.model(source, target[:, :-1])[0, 1::2], target[0, 2::2]
        nats += torch.nn.functional.cross_entropy(logits, answers, reduction="sum").item()
        right += int((logits.argmax(1) == answers).sum())
    scores = evaluate.run(run)
    assert (scores["bits_per_char"], scores["accuracy"]) == pytest.approx((nats / math.log(2) / 160, right / 160))
    report.write([run], tmp_path / "report")
    page = (tmp_path / "report" / "report.md").read_text()
    assert "Answers right" in page and "have not learnt it" in page
    with pytest.raises(CipherseqError, match="only the scored part"):
        model.predict(["a1"])
