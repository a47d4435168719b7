"""Learned chunks against their formulas, and patches at spaces. `test_models.py` has H-Net's cache and causality."""

import pytest
import torch
import torch.nn.functional as F
from helpers import QUIET, made_up_lines, random_ids, tiny_model, write_lines
from torch.testing import assert_close

import cipherseq
from cipherseq import export, train
from cipherseq.inference import inspection
from cipherseq.models.hnet import ratio_loss
from cipherseq.nn.losses import collected_losses
from cipherseq.patching.patcher import SpacePatcher
from cipherseq.runs.folder import read_metrics
from cipherseq.tokenizers.pair import TokenizerPair


def by_the_formulas(model, source, target_in):
    """One line, byte by byte."""
    x = torch.cat([model.source_embedding(source[:, :-1]), model.target_embedding(target_in)], 1)
    places = torch.arange(x.shape[1])
    h, a, b = model.encoder(x, places[None])[0], model.router.a, model.router.b
    p = [torch.tensor(1.0), *((1 - F.cosine_similarity(h[t - 1] @ a, h[t] @ b, dim=0)) / 2 for t in places[1:])]
    opens = [t for t in range(len(p)) if p[t] > 0.5]
    wide = torch.stack([torch.cat([h[t], model.widening]) for t in opens])
    z, s, inputs = model.main(wide[None], torch.tensor([opens]))[0, :, : h.shape[1]], 0, []
    for t, chance in enumerate(p):
        if t in opens:
            s = chance.clamp(1e-4, 1 - 1e-4) * z[opens.index(t)] + (1 - chance.clamp(1e-4, 1 - 1e-4)) * s
        c = max(chance, 1 - chance)
        inputs.append(s * (c + (1 - c).detach()) + h[t] @ model.skip)
    assert 2 < len(opens) < len(p) - 2
    return model.head(model.decoder(torch.stack(inputs)[None], places[None])[:, source.shape[1] - 1 :])


def test_the_logits_and_the_gradients_are_those_of_the_formulas():
    model, lines = tiny_model("hnet"), (random_ids([6]), random_ids([20], seed=1))
    ours, theirs = model(*lines), by_the_formulas(model, *lines)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(one.square().mean(), list(model.parameters())) for one in (ours, theirs))
    assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_ratio_loss_is_one_at_the_wanted_length_and_leaves_out_padding():
    p = torch.tensor([[1.0, 0, 0, 0, 1, 0, 0, 0, 1, 1]])
    assert ratio_loss(p, torch.arange(10)[None] < 8, 4) == pytest.approx(1)
    model, found = tiny_model("hnet"), []
    for extra in (0, 9):
        with collected_losses() as terms:
            model(F.pad(random_ids([5, 2]), (0, extra)), F.pad(random_ids([9, 4]), (0, extra)))
        found += terms
    assert_close(found[0][1], found[1][1])


def test_a_patch_ends_at_the_first_byte_after_a_word():
    text = "Go, 42 naïve  unbreakables"
    ids = torch.tensor([TokenizerPair.of_bytes().target_ids(text.encode())[:-1]])
    ends = SpacePatcher(8).closes(ids)[0].nonzero()[:, 0].tolist()
    patches = [text.encode()[start:stop] for start, stop in zip(ends, [*ends[1:], None], strict=True)]
    assert patches == [b"Go,", b" 42 ", b"na\xc3", b"\xafve ", b" unbreak", b"ables"]


@pytest.mark.slow
def test_it_learns_chunks_of_the_wanted_length_and_shows_them(tmp_path, command):
    data = ["data=files", f"data.target={write_lines(tmp_path / 'text.txt', made_up_lines(1500))}"]
    settings = ["experiment=prose", "model=hnet", "model/positional=rope", *QUIET]
    run = train.run([*data, *settings, "model.chunk_length=5", "trainer.max_steps=150"], tmp_path / "run")
    assert read_metrics(run).diagnostics["chunk_length"] == pytest.approx(5, rel=0.2)
    model, line = cipherseq.load(export.run(run, tmp_path / "export") or tmp_path / "export"), "one two three four five"
    (chunks,), trace = inspection.patches(model, line).values(), model.trace(line)  # it has no source
    assert "".join(map("".join, chunks)) == "•" + line.replace(" ", "␣")
    assert [len(chunk) for chunk in chunks[1:]] == torch.diff(
        F.pad((trace["router"][0, 2:, 0] > 0.5).nonzero()[:, 0], (0, 1), value=len(line))
    ).tolist()
    assert len(model.generate("one", 50)) == 50 and inspection.attention_map(
        model, line, "main.blocks.0.self_attention"
    )
    assert command("explain", run, "--text", line, "--output", tmp_path / "page.html").status == 0
    assert "target patches" in (tmp_path / "page.html").read_text(encoding="utf-8")
