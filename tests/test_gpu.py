"""These skip on a machine without CUDA."""

import json

import pytest
import torch
from helpers import MODELS, QUIET, TINY, bits_of, made_up_lines, random_ids, tiny_model, write_corpus
from torch.testing import assert_close

import cipherseq
from cipherseq.kernels.attention import fused_attention
from cipherseq.nn.attention import written_attention
from cipherseq.search.beam import beam_search
from cipherseq.train import run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_the_gpu_gives_the_cpus_logits_and_beams(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, source, target = tiny_model(name), random_ids([120, 7, 40]), random_ids([105, 60, 2], seed=1)
    logits, found = model(source, target), beam_search(model, source, [40] * 3, 3, 2, 1.0)
    model.cuda()
    assert_close(model(source.cuda(), target.cuda()).cpu()[target != 0], logits[target != 0], atol=1e-3, rtol=1e-3)
    again = beam_search(model, source.cuda(), [40] * 3, 3, 2, 1.0)
    assert [h.score(1.0) for row in again for h in row] == pytest.approx(
        [h.score(1.0) for row in found for h in row], abs=1e-3
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_query_that_sees_nothing_gets_zeros(dtype, monkeypatch):
    torch.backends.cuda.enable_cudnn_sdp(False)  # as in training
    q, k, v = (torch.randn(2, 4, 9, 16, device="cuda", dtype=dtype, requires_grad=True) for _ in range(3))
    mask = torch.rand(2, 1, 9, 9, device="cuda") > 0.3
    mask[0, 0, 4] = False
    mixed = fused_attention(q, k, v, mask)
    assert_close(mixed, written_attention(q, k, v, mask), atol=0.05, rtol=0.05)
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(mixed.sum(), (q, k, v)))


@pytest.mark.parametrize(
    "model_name, extra",
    [
        ("transformer", "trainer.compile=false"),
        ("transformer", "trainer.compile=true"),
        ("blt", "trainer.compile=false"),
        ("lstm", "recipe.piece_length=3"),
        ("lstm", "recipe.piece_length=3 model.cell=gru model.attends=true recipe.averaging=0.9"),
    ],
)
def test_each_model_learns_in_mixed_precision_and_opens_on_a_cpu(model_name, extra, tmp_path):
    corpus = write_corpus(tmp_path, made_up_lines(400))
    settings = ["trainer=gpu", "trainer.max_steps=500", *extra.split()]
    folder = run([*corpus, *QUIET, *TINY[model_name], *settings], tmp_path / "run")
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["test"]["sequence_accuracy"] >= 0.9 and metrics["hardware"]["device"] == torch.cuda.get_device_name()
    for device in ("cpu", "cuda"):
        assert cipherseq.load(folder, device=device).predict([bits_of("bead cab")], beam=2) == ["bead cab"]


@pytest.mark.parametrize("name", MODELS)
def test_the_gpu_gives_the_cpus_gradients(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, source, target = tiny_model(name).train(), random_ids([120, 7]), random_ids([105, 60], seed=1)

    def gradients(device):
        logits = model.to(device)(source.to(device), target.to(device))[target.to(device) != 0]
        return [grad.cpu() for grad in torch.autograd.grad(logits.logsumexp(-1).mean(), list(model.parameters()))]

    assert_close(gradients("cpu"), gradients("cuda"), atol=2e-3, rtol=2e-2)


@pytest.mark.parametrize("name", ["lstm", "lstm-gru", "lstm-rnn"])
def test_under_bf16_no_recurrent_cell_works_in_fp16(name):
    model, found = tiny_model(name).cuda().train(), set()
    for layer in model.modules():
        if isinstance(layer, torch.nn.RNNBase):
            layer.register_forward_hook(lambda _, __, output: found.add(output[0].data.dtype))
    with torch.autocast("cuda", torch.bfloat16):
        model(random_ids([9, 4]).cuda(), random_ids([5, 8]).cuda()).sum().backward()
    assert found == {torch.float32}


@pytest.mark.parametrize("model", ["decoder", "decoder model/mixer=hybrid model.convolution=4"])
def test_a_language_model_learns_and_writes(model, tmp_path):
    settings = ["recipe=language", "data=builtin", "trainer=gpu", "trainer.max_steps=400", *f"model={model}".split()]
    folder = run([*settings, *QUIET], tmp_path / "run")
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["test"]["bits_per_char"] < metrics["baselines"]["trigrams"]["bits_per_char"]
    assert len(cipherseq.load(folder, device="cuda").generate("The", 100)) == 100


def test_the_tagger_gives_the_cpus_guess(tmp_path):
    data = write_corpus(tmp_path, made_up_lines(200))
    folder = run([*data, *QUIET, "recipe=unknown_key", "trainer=gpu", "trainer.max_steps=30"], tmp_path / "run")
    source = random_ids([60, 9], vocabulary=260)
    ours, theirs = (cipherseq.load(folder, device=at).model.tag(source.to(at)).exp().cpu() for at in ("cuda", "cpu"))
    assert_close(ours, theirs, atol=1e-2, rtol=1e-2)
