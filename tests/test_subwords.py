"""Subwords on the cipher side, tokenizers of one's own, and the cache of fits."""

import json
from collections import Counter
from itertools import pairwise

import pytest
import torch
from helpers import KEY, QUIET, TINY, bits_of, made_up_lines, write_lines
from hypothesis import given
from hypothesis import strategies as st

import cipherseq
from cipherseq import CipherseqError, export, report, train
from cipherseq.cipher import to_bits, xor
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.inference.inspection import attention_map
from cipherseq.inference.soundness import check_model
from cipherseq.markers import SPECIALS, UNK
from cipherseq.models.transformer import positions_of
from cipherseq.protocol import pad_rows
from cipherseq.runs import records
from cipherseq.runs.build import build_model
from cipherseq.runs.checks import check_config
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.cipher_bpe import BitBPE, CipherBPE
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.training.setup import build

CIPHER = [xor(line.encode(), KEY) for line in made_up_lines(40)]
SUBWORDS = ["tokenizer=bpe", "tokenizer.source_size=60", "tokenizer.target_size=12"]
BRIEF = [*TINY["transformer"], *QUIET, "trainer.max_steps=3"]


def merged(symbols, pair):
    done = []
    for symbol in symbols:
        if done and (done[-1], symbol) == pair:
            done[-1] += symbol
        else:
            done.append(symbol)
    return done


@pytest.mark.parametrize("kind", [CipherBPE, BitBPE])
@given(lines=st.lists(st.binary(max_size=12) | st.text("ab", max_size=30).map(str.encode), min_size=1, max_size=5))
def test_merges_and_tokens_are_those_of_the_naive_algorithm(kind, lines):
    units = [
        [bit.encode() for bit in to_bits(line)] if kind is BitBPE else [bytes([b]) for b in line] for line in lines
    ]
    pieces = sorted({unit for line in units for unit in line})
    size = SPECIALS + len(pieces) + 12
    for _ in range(12):
        pairs = {pair for line in units for pair in pairwise(line)}
        saved = Counter({pair: sum(len(line) - len(merged(line, pair)) for line in units) for pair in pairs})
        if pairs:
            best = min(pairs, key=lambda pair: (-saved[pair], pieces.index(pair[0]), pieces.index(pair[1])))
            units = [merged(line, best) for line in units]
            pieces.append(b"".join(best))
    tokenizer = kind.fit(lines, size)
    assert tokenizer.pieces[SPECIALS:] == pieces
    assert [[tokenizer.pieces[token] for token in tokenizer.encode(line)] for line in lines] == units


def test_a_token_of_bits_stands_where_its_last_bit_does():
    tokenizers = TokenizerPair(BitBPE.fit(CIPHER, 40), ByteTokenizer.fit())
    model, ids = build_model(config_from([]).model, tokenizers), tokenizers.source_ids(CIPHER[0])
    bits = [len(tokenizers.source.pieces[token]) for token in ids[1:-1]]
    ends = [0, *(sum(bits[:count]) / 8 for count in range(1, len(bits) + 1)), len(CIPHER[0]) + 1]
    assert any(end % 1 for end in ends) and positions_of(pad_rows([ids]), model.source_advances)[0].tolist() == ends


@pytest.mark.parametrize("positional", ["rope", "sinusoidal", "alibi", "t5"])
def test_a_model_of_bits_is_sound_and_its_fast_form_agrees(positional):
    tokenizers = TokenizerPair(BitBPE.fit(CIPHER, 40), ByteTokenizer.fit())
    settings = config_from([*TINY["transformer"], f"model/positional={positional}"]).model
    fast, plain = (build_model(settings | {"fused": fused}, tokenizers).eval() for fused in (True, False))
    plain.load_state_dict(fast.state_dict())
    lines = [b"".join(CIPHER[:8]), CIPHER[9]]
    source, target = (pad_rows(list(map(ids, lines))) for ids in (tokenizers.source_ids, tokenizers.target_ids))
    real = target != 0
    torch.testing.assert_close(fast(source, target)[real], plain(source, target)[real], atol=1e-4, rtol=1e-4)
    check_model(fast, tokenizers)


@pytest.mark.parametrize("unit", ["byte", "bit"])
@pytest.mark.parametrize("recipe", ["local", "study", "reference"])
def test_lines_are_cut_on_bytes_whatever_the_tokens_are(recipe, unit, corpus):
    config = config_from([*corpus, f"recipe={recipe}", *SUBWORDS, f"tokenizer.source_unit={unit}", *BRIEF])
    setup = build(config)
    source, target = setup.predictor.tokenizers.source, setup.predictor.tokenizers.target
    assert type(source) is {"byte": CipherBPE, "bit": BitBPE}[unit] and config.model["position_unit"] == "character"
    for example in setup.sampler.draw(0):
        cipher, plain = source.decode(example.source[1:-1]), target.decode(example.target[1:-1])
        assert len(cipher) == len(plain) and bytes(a ^ b for a, b in zip(cipher, plain, strict=True)) in KEY * 30


@pytest.mark.slow
def test_a_model_of_bits_is_stored_drawn_and_compared_with_the_blt(corpus, tmp_path, no_drawing):
    bits = [*corpus, *SUBWORDS[1:], "tokenizer.source_unit=bit"]
    run = train.run([*bits, "experiment=c1", *BRIEF], tmp_path / "run")
    export.run(run, tmp_path / "out")
    line = bits_of(made_up_lines(1)[0] * 3)
    loaded = [cipherseq.load(folder) for folder in (run, tmp_path / "out")]
    assert len({model.decode(model.parse([line]))[0][0].log_probability for model in loaded}) == 1
    assert set("".join(attention_map(loaded[0], line).keys)) == set("01•")
    report.write(
        [run, train.run([*bits, "experiment=c5", *BRIEF[-1:], "trainer.max_steps=1"], tmp_path / "c5")], tmp_path / "r"
    )
    sizes = (tmp_path / "r/setup.csv").read_text()
    assert "bpe of bits 60 / bpe" in sizes and "bytes 260 / bytes 260" in sizes
    for page in ("r/report.md", "out/README.md"):
        assert "ositions count characters" in (tmp_path / page).read_text()
    assert config_from([*bits, "experiment=c5", "recipe=reference"]).model["position_unit"] == "token"


def test_a_fit_is_shared_until_its_lines_or_its_settings_change(corpus, monkeypatch, capsys):
    def fitted(*more):
        tokenizers = build(config_from([*corpus, *SUBWORDS, *more])).predictor.tokenizers
        return tokenizers.to_data(), capsys.readouterr().out.count("Learning merges")

    first, fits = fitted()
    assert fits == 2 and fitted("seed=2", "model/norm=rmsnorm") == (first, 0)
    assert fitted("tokenizer.source_size=61")[1] == fitted("tokenizer.source_unit=bit")[1] == 1
    assert fitted("data.seed=5")[1] == 2


@pytest.mark.parametrize(
    "overrides",
    [[], ["tokenizer=bpe"], [*SUBWORDS, "tokenizer.shared=true"]],
)
def test_bits_need_merges(overrides):
    with pytest.raises(CipherseqError, match="source_unit=bit needs"):
        check_config(config_from([*overrides, "tokenizer.source_unit=bit"]))


def test_a_source_size_that_changes_nothing_is_named(corpus):
    assert "source_size changes nothing" in str(build(config_from([*corpus, SUBWORDS[1]])).corpus.notices)


class Chunks(Tokenizer):
    """Every byte, and the commonest runs of a given length."""

    @classmethod
    def fit(cls, lines, size, length=2):
        runs = Counter(line[i : i + length] for line in lines for i in range(len(line) - length + 1))
        return cls([bytes([b]) for b in range(256)] + [run for run, _ in runs.most_common(size - SPECIALS - 256)])

    def encode(self, line):
        ids, length = [], len(self.pieces[-1])
        while line:
            piece = line[:length] if line[:length] in self.ids else line[:1]
            ids, line = [*ids, self.ids[piece]], line[len(piece) :]
        return ids


class Lossy(Chunks):
    def encode(self, line):
        return [UNK, *super().encode(line[1:])]


class Forgetful(Chunks):
    shift = 0

    @classmethod
    def fit(cls, lines, size, length):
        fitted = super().fit(lines, size, length)
        fitted.shift = 1
        return fitted

    def encode(self, line):
        return super().encode(line[: self.shift]) + super().encode(line[self.shift :])


def own_settings(folder, name, key="length"):
    (folder / "conf/tokenizer").mkdir(parents=True)
    (folder / "conf/tokenizer/mine.yaml").write_text(f"_target_: test_subwords.{name}\ntarget_size: 270\n{key}: 3\n")
    return folder / "conf"


def test_a_tokenizer_of_ones_own_is_a_class_and_a_file(corpus, tmp_path, capsys):
    conf = own_settings(tmp_path, "Chunks")
    run = train.run([*corpus, *BRIEF, "tokenizer=mine"], tmp_path / "run", config_dir=conf)
    assert "nothing reads" not in str(capsys.readouterr())
    with pytest.raises(CipherseqError, match="trust-code"):
        cipherseq.load(run)
    export.run(run, tmp_path / "out", trust_code=True)
    tokenizers = cipherseq.load(tmp_path / "out", trust_code=True).tokenizers
    assert (type(tokenizers.source), type(tokenizers.target)) == (ByteTokenizer, Chunks)
    assert len(tokenizers.target) == 270 and len(tokenizers.target.pieces[-1]) == 3
    assert config_from(["experiment=c1", "tokenizer=mine"], conf).model["position_unit"] == "token"
    configs = [config_from([f"tokenizer={name}"], conf) for name in ("bpe", "mine")]
    assert labels_of(configs)[1].startswith("tokenizer=mine")


@pytest.mark.parametrize(
    "name, key, said",
    [
        ("Lossy", "length", "must restore a target"),
        ("Forgetful", "length", "differently once it is stored"),
        ("Chunks", "lenght", "nearest real key to lenght is length"),
        ("merged", "length", "must name a subclass"),
    ],
)
def test_a_tokenizer_that_would_mislead_is_refused(name, key, said, corpus, tmp_path):
    with pytest.raises(CipherseqError, match=said):
        build(config_from([*corpus, "tokenizer=mine"], own_settings(tmp_path, name, key)))


def test_bits_that_are_read_as_text_cannot_be_cut_like_their_targets(corpus):
    with pytest.raises(CipherseqError, match="8 times the bytes.*data.source_format=auto"):
        build(config_from([*corpus, "recipe=reference", "recipe.cut_at=100", "data.source_format=text"]))


def test_a_line_longer_than_any_unaligned_pair_in_training_gets_a_notice(tmp_path):
    lines = made_up_lines(40, words=(2, 3))
    pairs = write_lines(tmp_path / "pairs.tsv", [f"{line}\t{line} x" for line in lines])
    settings = ["data=files", f"data.pairs={pairs}", "recipe=translation", "tokenizer=bytes", "score_test=none"]
    settings.append("data.source_format=text")
    model = cipherseq.load(train.run([*settings, *BRIEF, "recipe.monitor=val/loss"], tmp_path / "run"))
    model.decode([min(lines, key=len).encode(), " ".join(lines[:6]).encode()])
    (notice,) = [notice for notice in model.notices() if "longer than" in notice]
    assert notice.startswith("1 line ") and "line 2" in notice


def test_an_export_of_the_predictions_has_no_cipher_text_beside_its_plain_text(corpus, tmp_path):
    run = train.run([*corpus, *BRIEF], tmp_path / "run")
    (row, *_) = records.read_predictions(run / records.PREDICTIONS)
    assert xor(bytes.fromhex(row["source"]), KEY).decode() == row["reference"]
    for with_data in (False, True):
        export.run(run, tmp_path / str(with_data), with_predictions=True, with_data=with_data)
        exported = json.loads((tmp_path / str(with_data) / records.PREDICTIONS).read_text().splitlines()[0])
        assert ("source" in exported) == with_data and exported["reference"] == row["reference"]


def test_a_token_of_bits_is_told_where_in_a_byte_it_ends(corpus):
    setup = build(config_from([*corpus, *SUBWORDS, "tokenizer.source_unit=bit"]))
    model, tokenizer, seen = setup.predictor.model, setup.predictor.tokenizers.source, []
    model.bit_embedding.register_forward_pre_hook(lambda _, given: seen.extend(given[0][0].tolist()))
    ids = setup.predictor.tokenizers.source_ids(setup.corpus.test[0][0])
    model.encode(torch.tensor([ids]))
    ends = [len(b"".join(tokenizer.pieces[token] for token in ids[1:stop])) % 8 for stop in range(2, len(ids))]
    assert seen[1:-1] == ends and any(ends)
