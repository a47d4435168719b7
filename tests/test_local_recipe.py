"""Muon, the trapezoid schedule, input noise and spliced crops."""

import pytest
import torch
from helpers import KEY, QUIET, made_up_lines, tiny_model, write_lines
from torch.testing import assert_close

from cipherseq import CipherseqError
from cipherseq.cipher import xor
from cipherseq.config.compose import config_from
from cipherseq.markers import BOS, EOS, PAD, SPECIALS
from cipherseq.tokenizers.bpe import BPETokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.train import run
from cipherseq.training.datamodule import InputNoise
from cipherseq.training.muon import Muon, orthogonalised
from cipherseq.training.schedules import trapezoid
from cipherseq.training.setup import build


@pytest.mark.parametrize("shape", [(3, 8, 20), (2, 20, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrices = torch.randn(shape)
    u, _, vh = torch.linalg.svd(matrices, full_matrices=False)
    middle = u.mT @ orthogonalised(matrices) @ vh.mT
    values = middle.diagonal(dim1=1, dim2=2)
    assert_close(middle, values.diag_embed(), atol=1e-4, rtol=0)
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("name", ["transformer", "blt-entropy", "lstm"])
@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon to compare with")
def test_muon_equals_torchs_on_hidden_matrices_and_adamw_on_the_rest(name, bf16, monkeypatch):
    monkeypatch.setattr("cipherseq.kernels.linear.HAS_BF16", bf16)
    ours, theirs, start = (dict(tiny_model(name).named_parameters()) for _ in range(3))
    tables = ("embedding.weight", "ngrams.weight", "head.weight")
    hidden = [key for key in theirs if theirs[key].ndim == 2 and not key.endswith(tables)]
    optimizers = [
        Muon(ours.items(), 0.02, 0.1),
        torch.optim.Muon([theirs[key] for key in hidden], 0.02, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs[key] for key in theirs if key not in hidden], 0.02, (0.9, 0.98), weight_decay=0.1),
    ]
    for _ in range(3):
        for key in ours:
            ours[key].grad = torch.randn_like(ours[key])
            theirs[key].grad = ours[key].grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for key in ours:
        rounding = 0.05 if key in hidden else 1e-4  # torch's Muon works in bf16
        assert (ours[key] - theirs[key]).norm() < rounding * (theirs[key] - start[key]).norm(), key


def test_the_trapezoid_rises_stays_and_falls():
    shares = [trapezoid(step, 100, 1, 10) for step in (0, 4, 9, 30, 65, 99)]
    assert shares == pytest.approx([0.1, 0.5, 1, 1, 0.5, 1 / 70])


@pytest.mark.parametrize("kind", [ByteTokenizer, BPETokenizer])
def test_noise_keeps_markers_widths_and_the_alphabet(kind):
    lines = [line.encode() for line in made_up_lines(300)]
    tokenizer = kind.fit(lines, 40)
    ids = torch.tensor([[BOS, *tokenizer.encode(b" ".join(lines)), EOS, PAD]])
    noisy, widths = InputNoise(0.3, tokenizer, lines)(ids), torch.tensor(tokenizer.widths)
    assert torch.equal(widths[noisy], widths[ids]) and torch.equal(noisy[ids < SPECIALS], ids[ids < SPECIALS])
    assert set(tokenizer.decode(noisy[0].tolist())) == set(b"abcde ")
    assert 0.22 < (noisy != ids).float().mean() < 0.3  # a token may be drawn in its own place


def crops_of(setup):
    tokenizers = setup.predictor.tokenizers
    examples = [example for number in range(9) for example in setup.sampler.draw(number)]
    return [(tokenizers.source.decode(source[1:]), tokenizers.target.decode(target)) for source, target, _ in examples]


def test_spliced_crops_are_true_pairs_that_no_training_line_holds(corpus):
    text = "\n".join(made_up_lines(200)).encode()
    spliced, plain = (crops_of(build(config_from([*corpus, f"recipe.crops.spliced={share}"]))) for share in (1, 0))
    assert all(xor(source, target) in KEY * 20 for source, target in spliced)
    assert all(target in text for _, target in plain)
    assert sum(target not in text for _, target in spliced) > len(spliced) / 2


def test_a_mistyped_pair_is_named_and_gives_no_bytes_to_other_crops(corpus, tmp_path):
    lines = made_up_lines(200)
    write_lines(tmp_path / "plain.txt", ["Z" + lines[0][1:], *lines[1:]])
    setup = build(config_from(corpus))
    assert any(f"begins 'Z{lines[0][1:9]}" in notice for notice in setup.corpus.notices)
    assert not any(b"Z" in targets for _, targets in setup.sampler.splicer.columns)


def test_pairs_that_depend_on_their_context_are_not_spliced(tmp_path):
    lines = made_up_lines(100, letters="vwxyz")
    source, target = write_lines(tmp_path / "s", lines), write_lines(tmp_path / "t", map(str.title, lines))
    setup = build(config_from(["data=files", f"data.source={source}", f"data.target={target}"]))
    assert any("not spliced" in notice for notice in setup.corpus.notices)
    assert all(crop in target.read_bytes() for _, crop in crops_of(setup))


@pytest.mark.parametrize("kind, steps", [("auto", 450), ("bytes", 450), ("bpe", 3600)])
def test_only_a_source_that_is_in_subwords_trains_longer(kind, steps):
    assert config_from([f"tokenizer={kind}", "tokenizer.source_size=256"]).trainer.max_steps == steps


def test_a_key_that_muon_does_not_take_is_named(corpus, tmp_path):
    with pytest.raises(CipherseqError, match="Muon do not fit it.*amsgrad"):
        run([*corpus, *QUIET, "+recipe.optimizer.amsgrad=true"], tmp_path / "run")
