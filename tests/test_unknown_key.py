"""The tagger, random keys, and the classical attacks beside them."""

import itertools
import json
import math
import os
import random
import sys
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import QUIET, bits_of, random_ids, weights, write_lines
from torch.testing import assert_close

import cipherseq
from cipherseq import evaluate, train
from cipherseq.cipher import key_between, xor
from cipherseq.config.compose import config_from
from cipherseq.errors import CipherseqError
from cipherseq.markers import EOS, SPECIALS
from cipherseq.metrics import ngrams
from cipherseq.models.tagger import Tagger
from cipherseq.nn.embedding import BitEmbedding
from cipherseq.nn.key_guess import Guess, KeyGuesser
from cipherseq.nn.periods import PeriodPooling
from cipherseq.protocol import pad_rows
from cipherseq.runs.build import build_model
from cipherseq.study.configs import Request, configs_of
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.training.setup import build
from cipherseq.unknown_key import attacks
from cipherseq.unknown_key.scores import readings_of, shares

WORDS = ["the", "cat", "and", "a", "dog", "sat", "on", "one", "mat", "while", "rain", "fell", "over", "town"]
SMALL = ["model.width=16", "model.heads=2", "model.feedforward=16", "model.encoder_layers=2"]
BYTES = TokenizerPair.of_bytes()


def prose(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(25, 40))) for _ in range(count)]


def settings_in(folder):
    return [
        "recipe=unknown_key",
        "data=files",
        f"data.target={write_lines(folder / 'plain.txt', prose(120))}",
        *SMALL,
        *QUIET,
        "recipe.keys.longest=5",
        "recipe.keys.short_tests=[8,32,1000]",
        "recipe.batch_tokens=256",
        "recipe.optimizer.lr=0.05",
        "recipe.schedule.warmup_steps=2",
        "trainer.max_steps=40",
    ]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unknown")
    return train.run(settings_in(folder), folder / "run")


def tagger(*overrides):
    model = build_model(config_from([*overrides, *SMALL]).model, BYTES).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return model


def test_pooling_is_bayes_rule_over_all_periods_and_keys():
    cipher, scores = torch.tensor([7, 200, 31, 7, 90]), 3 * torch.randn(5, 256, dtype=torch.float64)
    expected = torch.zeros_like(scores)
    for period in (1, 2):
        keys = torch.tensor(list(itertools.product(range(256), repeat=period)))
        plain = cipher ^ keys[:, torch.arange(5) % period]
        weight = scores[torch.arange(5), plain].sum(1).exp() / 256**period
        expected.scatter_add_(1, plain.T, weight.expand(5, -1))
    marked = F.pad(scores, (0, 0, 1, 2), value=5.0), F.pad(cipher, (1, 2), value=-1)
    pooled = PeriodPooling(1, 2)(*(part[None] for part in marked))[0]
    assert_close(pooled, F.pad(expected / expected.sum(1, keepdim=True), (0, 0, 1, 2)))


def test_a_byte_is_embedded_by_its_bits():
    embedding = BitEmbedding(6)
    signs = torch.tensor([1.0 if bit == "1" else -1.0 for bit in reversed(f"{0xB4:08b}")])
    assert_close(embedding(torch.tensor(0xB4 + SPECIALS)), signs @ embedding.bits)


@pytest.mark.parametrize("fused", ["true", "false"])
@pytest.mark.parametrize(
    "overrides",
    [
        ["model=tagger"],
        ["model=tagger", "model/positional=alibi", "model/ffn=swiglu", "model/attention=gqa", "model.qk_norm=true"],
        ["recipe=unknown_key"],
        ["recipe=unknown_key", "model/positional=t5", "model/residual=post", "model/norm=rmsnorm"],
    ],
)
def test_the_tagger_passes_the_checks_of_any_model(overrides, fused):
    cipherseq.check([*overrides, *SMALL, f"model.fused={fused}"])


@torch.no_grad()
def test_each_block_is_shown_the_guess_that_all_earlier_blocks_have_added_to():
    guesser, source = KeyGuesser(6, 2, torch.nn.Identity, 1, 3), random_ids([9], vocabulary=260)
    for parameter in guesser.parameters():
        parameter.normal_()
    guess, scores = Guess(guesser, source), guesser.letter_scores.expand(1, source.shape[1], -1)
    first, second, last = torch.randn(3, 1, source.shape[1], 6)
    for block, (states, following) in enumerate(((first, second), (second, last))):
        shown = guesser.pooling(scores, source - SPECIALS) @ guesser.guess_embeddings[block]
        assert_close(guess.shown_to(block, states), states + shown)
        scores = scores + following @ guesser.scorers[block].head.weight.T
    assert_close(guess.logits(last).exp()[..., SPECIALS:], guesser.pooling(scores, source - SPECIALS))


@torch.no_grad()
@pytest.mark.parametrize("recipe", ["local", "unknown_key"])
def test_output_t_is_the_tag_of_byte_t(recipe):
    model, source = tagger("model=tagger", f"recipe={recipe}"), random_ids([9, 4], vocabulary=260)
    logits = model(source, random_ids([11, 11]))
    assert_close(logits[0, :10], model.tag(source)[0, 1:])
    assert_close(logits[1, 4:], model.tag(source)[1, 5].expand(9, -1))


@torch.no_grad()
def test_with_one_period_the_output_is_the_source_xor_a_key():
    model, line = tagger("recipe=unknown_key", "model.key_lengths=[3,3]"), random.Random(0).randbytes(20)
    *chosen, last = model.tag(pad_rows([BYTES.source_ids(line)]))[0, 1:].argmax(-1).tolist()
    assert last == EOS and len(key_between(line, BYTES.target.decode(chosen))) == 3


@torch.no_grad()
def test_the_last_guess_pools_the_scores_of_all_blocks():
    model, source, added = tagger("recipe=unknown_key"), random_ids([9, 4], vocabulary=260), []
    for scorer in model.guesser.scorers:
        scorer.register_forward_hook(lambda module, inputs, scores: added.append(scores))
    found = model.tag(source)[..., SPECIALS:].exp()
    assert len(added) == 2
    assert_close(found, PeriodPooling(1, 12)(model.guesser.letter_scores + sum(added), source - SPECIALS))


def test_pooling_stays_in_fp32_under_autocast():
    scores, cipher = torch.randn(2, 300, 256), torch.randint(256, (2, 300))
    with torch.autocast("cpu", torch.bfloat16):
        low = PeriodPooling(1, 4)(scores, cipher)
    assert torch.equal(low, PeriodPooling(1, 4)(scores, cipher))


def test_the_shortest_key_between_two_lines():
    line = b"any line at all"
    assert [key_between(xor(line, key), line) for key in (b"k", b"abab", b"aab")] == [b"k", b"ab", b"aab"]
    assert key_between(b"", b"") == b""


def test_training_keys_are_fresh_and_follow_from_the_seed_and_the_batch(tmp_path):
    def keys(number, *more):
        examples = build(config_from([*settings_in(tmp_path), "recipe.batch_tokens=8192", *more])).sampler.draw(number)
        lines = [[BYTES.source.decode(side) for side in example[:2]] for example in examples]
        return [key_between(*pair) for pair in lines if len(pair[0]) >= 16]

    first = keys(3)
    assert first == keys(3) and {len(key) for key in first} == {1, 2, 3, 4, 5}
    long = [key for key in first if len(key) > 3]
    assert len(set(long)) == len(long) and not set(long) & {*keys(4), *keys(3, "seed=2")}


def test_held_out_lines_have_fixed_keys_of_their_own(tmp_path):
    corpus, other = (build(config_from([*settings_in(tmp_path), f"seed={seed}"])).corpus for seed in (1, 2))
    assert corpus.fingerprint == other.fingerprint
    assert len({key_between(*pair) for pair in corpus.test}) == len(corpus.test)
    assert {len(source) for source, _ in corpus.validation} == {32}
    assert corpus.test_sets == {f"first{n}": [(s[:n], t[:n]) for s, t in corpus.test] for n in (8, 32)}


def test_the_sources_of_a_corpus_are_not_used(tmp_path):
    plain = settings_in(tmp_path)
    given = write_lines(tmp_path / "cipher.txt", map(bits_of, prose(120)))
    alone, both = (build(config_from([*plain, *more])) for more in ([], [f"data.source={given}"]))
    assert alone.corpus.fingerprint == both.corpus.fingerprint and alone.sampler.draw(0) == both.sampler.draw(0)
    assert not any("copy" in notice for notice in alone.corpus.notices)


def test_held_out_files_are_plain_text_whose_blank_lines_do_not_count(tmp_path):
    lines = prose(3, seed=5)
    spaced = write_lines(tmp_path / "spaced.txt", [lines[0], "", lines[1], " ", lines[2]])
    more = [f"data.test_target={spaced}", f"+data.test_sets.more={spaced}"]
    corpus = build(config_from([*settings_in(tmp_path), *more])).corpus
    assert [plain.decode() for _, plain in corpus.test] == lines and corpus.test_sets["more"] == corpus.test
    assert "Left out 2 blank lines of test." in corpus.notices


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/fd")
def test_plain_text_may_come_through_a_pipe(tmp_path):
    lines, (ours, theirs) = prose(20), os.pipe()
    with os.fdopen(theirs, "w") as pipe:
        pipe.write("\n".join(lines))
    with os.fdopen(ours):
        corpus = build(config_from([*settings_in(tmp_path), f"data.target=/dev/fd/{ours}"])).corpus
    assert [plain.decode() for _, plain in corpus.in_order] == lines


@pytest.mark.parametrize(("length", "warned"), [(9, True), ("null", False)])
def test_test_lines_are_compared_with_training_lines_as_they_are_cut(length, warned, tmp_path):
    given = write_lines(tmp_path / "log.txt", [f"Notice of {line}" for line in prose(20)])
    more = [f"data.target={given}", f"recipe.keys.test_length={length}"]
    assert build(config_from([*settings_in(tmp_path), *more])).corpus.test_lines_in_training == 2 * warned


def test_a_model_is_fitted_on_sources_that_are_cipher_text(tmp_path, monkeypatch):
    seen = set()
    monkeypatch.setattr(Tagger, "fit", lambda self, sources, targets: seen.update(*sources))
    build(config_from(settings_in(tmp_path)))
    assert len(seen) > 200


def test_the_attacks_learn_from_all_parts_of_a_long_text(monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_TEXT", 500)
    first, last = ngrams.NgramModel([b"aaaa"] * 500 + [b"zzzz"] * 500, 4).log_probability(np.array([[*b"a"], [*b"z"]]))
    assert first == pytest.approx(last, abs=0.05)


def test_cipher_text_given_as_plain_text_gets_a_warning(tmp_path):
    given = write_lines(tmp_path / "cipher.txt", map(bits_of, prose(20)))
    corpus = build(config_from([*settings_in(tmp_path), f"data.target={given}"])).corpus
    assert any("looks like cipher text" in notice for notice in corpus.notices)


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "length"), [([], 32), (["recipe.keys.test_length=20"], 20)])
def test_a_study_decides_on_short_lines(typed, length, tmp_path):
    request = Request.parse([*settings_in(tmp_path), *typed, "model/norm=layernorm,rmsnorm"], None)
    assert {config.recipe.keys.test_length for config in configs_of(request).values()} == {length}


@pytest.mark.slow
def test_a_run_goes_on_to_longer_keys_and_whole_undoes_the_cut(run, tmp_path):
    more = [f"init_from={run}", "recipe.keys.longest=7", "recipe.keys.test_length=20", "trainer.max_steps=1"]
    later = train.run([*settings_in(tmp_path), *more], tmp_path / "later")
    assert json.loads((later / "metrics.json").read_text())["diagnostics"]["test_lines_in_origin"] == 0
    assert cipherseq.load(later).predict([bits_of(prose(1)[0], b"7\x90bytes")]) == prose(1)
    cut, whole = (shares(evaluate.run(later, whole=flag)["readings"])["length"] for flag in (False, True))
    assert cut == 20 and whole > 80


def test_the_ngram_model_is_witten_bell():
    text = " ".join(prose(5)).encode()
    model = ngrams.NgramModel([text], 4)

    def probability(context, byte):
        after = Counter(text[i] for i in range(len(context), len(text)) if text[i - len(context) : i] == context)
        kinds = max(1, len(after))
        uniform = 1 / (len(set(text)) + 1) / (1 if byte in text else 256 - len(set(text)))
        lower = probability(context[1:], byte) if context else uniform
        return (after[byte] + kinds * lower) / (after.total() + kinds)

    for line in (b"the cat fell", b"t", b"og!a"):
        expected = sum(math.log(probability(line[max(0, i - 3) : i], line[i])) for i in range(len(line)))
        assert model.log_probability(np.array([list(line)]))[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_attacks_find_what_brute_force_finds(seed):
    rng, model = random.Random(seed), ngrams.NgramModel([line.encode() for line in prose(50)], 4)
    line = xor(prose(1, seed + 1)[0].encode()[: rng.randint(4, 9)], rng.randbytes(2))
    keys = [bytes(key) for period in (1, 2) for key in itertools.product(range(256), repeat=period)]
    texts, costs = np.array([list(xor(line, key)) for key in keys]), np.array(list(map(len, keys))) * math.log(256)
    letters = model.log_probability(np.arange(256)[:, None])[texts].sum(1)
    for attack, scores in ((attacks.frequency_attack, letters), (attacks.ngram_attack, model.log_probability(texts))):
        found = keys.index(attack(line, model, range(1, 3)))
        assert (scores - costs)[found] == pytest.approx((scores - costs).max(), abs=1e-3)


def test_readings_count_bytes_at_their_places():
    pairs = [(xor(plain, key), plain) for plain, key in ((b"abcdef", b"k"), (b"ghijkl", b"k"), (b"mnop", b"xy"))]
    readings = readings_of({"model": {"": [b"abcdef", b"hijkl", b"mnoX"]}}, {"": pairs})
    assert shares(readings, key_length=1) == {"right": 0.5, "exact": 0.5, "length": 6}
    assert shares(readings) == {"right": 9 / 16, "exact": 1 / 3, "length": 16 / 3}


def test_it_reads_lines_under_new_keys_and_shows_them(run, command):
    lines, keys = prose(3, seed=9), [b"Q", b"\x00\n\xff", b"ANLP2"]
    given = "\n\n".join(map(bits_of, lines, keys)).encode()
    for search in ([], ["--stepwise"], ["--beam", 3, "--stepwise"]):
        done = command("predict", run, "--show-key", *search, stdin=given)
        assert done.out == "\n\n".join(f"{key.hex()}\t{line}" for key, line in zip(keys, lines, strict=True)) + "\n"
        assert not done.err


def test_a_key_past_the_range_gets_a_notice(run, command):
    done = command("predict", run, stdin=bits_of(prose(1)[0], b"\x81seven\xd0").encode())
    assert "1 output holds characters that the training text did not" in done.err
    assert done.status == 3 and set(done.out) == {"\ufffd", "\n"}


def test_a_new_character_that_a_long_lines_key_confirms_is_not_marked(run, command):
    line = prose(1)[0] + " 7"
    done = command("predict", run, stdin=bits_of(line, b"key").encode())
    assert (done.status, done.out) == (0, f"{line}\n")


def test_every_account_of_the_run_shows_the_attacks(run, command, tmp_path, no_drawing):
    metrics = json.loads((run / "metrics.json").read_text())
    assert shares(metrics["readings"], reader="model", test_set="")["exact"] == metrics["test"]["sequence_accuracy"]
    assert metrics["baselines"]["ngram_attack"]["sequence_accuracy"] == 1 and metrics["recovered_key"] is None
    short = evaluate.run(run, test_set="first8")["readings"]
    assert short == [row | {"test_set": ""} for row in metrics["readings"] if row["test_set"] == "first8"]
    assert command("export", run, "--output", tmp_path / "export", "--redact").status == 0
    assert "N-gram search" in (tmp_path / "export" / "README.md").read_text()
    files = [write_lines(tmp_path / name, [line]) for name, line in (("s", bits_of("the cat")), ("t", "the cat"))]
    for model, shown in ((run, True), (tmp_path / "export", False)):
        done = command("evaluate", model, "--source", files[0], "--target", files[1])
        assert ("Frequency attack" in done.out) == shown and ("attacks are left out" in done.err) != shown
    assert command("report", run, "--output", tmp_path / "report").status == 0
    assert "N-gram search" in (tmp_path / "report" / "report.md").read_text()
    assert all((tmp_path / "report" / f"{name}-length.png").exists() for name in ("line", "key"))


@pytest.mark.slow
def test_the_tagger_learns_one_key_under_the_local_recipe(corpus, tmp_path):
    run = train.run([*corpus, *QUIET, "model=tagger", "model.width=32", "trainer.max_steps=150"], tmp_path / "run")
    assert json.loads((run / "metrics.json").read_text())["test"]["bit_accuracy"] > 0.98
    assert not any(name.startswith("guesser") for name in weights(run / "checkpoints" / "best.ckpt"))


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["recipe=unknown_key", "recipe.keys.shortest=13"], "the shortest and then the longest"),
        (["recipe=unknown_key", "recipe.keys.longest=65"], "from 1 to 64"),
        (["recipe=unknown_key", "model.key_lengths=[4,2]"], "the shortest and then the longest"),
        (["recipe=unknown_key", "model=transformer", "tokenizer=bpe", "tokenizer.source_size=99"], "only be read as"),
        (["recipe=unknown_key", "model.key_lengths=[1,8]"], "leaves out some lengths"),
        (["model=tagger", "data=recall", "recipe=synthetic", "data.lines=50"], "one byte for each byte"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, cause, tmp_path):
    with pytest.raises(CipherseqError, match=cause):
        train.run([*overrides, "dry_run=true"], tmp_path / "run")
