"""`check --same-as`, which compares a user's component with a built-in one."""

import math
import re
import sys
from types import ModuleType

import nbformat
import pytest
import torch
from helpers import ROOT, TINY
from torch import nn

import cipherseq
from cipherseq import CipherseqError
from cipherseq.nn.attention import MultiHeadAttention
from cipherseq.nn.positional import RoPE


class Attention(MultiHeadAttention):
    """Written out, with one slip or none."""

    def __init__(self, width, heads, dropout, slip=None):
        super().__init__(width, heads, dropout)
        self.slip = slip

    def forward(self, x, keys, values, rotate, view):
        d = self.head_width
        divisor = {"no_root": 1, "by_d": d, "by_width": math.sqrt(x.shape[-1]), "odd": 3}.get(self.slip, math.sqrt(d))
        scores = rotate(self.split_heads(self.query(x))) @ keys.mT / divisor
        allowed = torch.ones_like(scores, dtype=torch.bool)
        allowed = (allowed.tril() if view.causal else allowed) & (True if view.mask is None else view.mask)
        weights = scores.masked_fill(~allowed, -1e30).softmax(-1)
        mixed = (weights.detach() if self.slip == "detached" else weights) @ values * (self.slip != "zero_inside")
        return self.output(mixed.transpose(1, 2).flatten(2)) * (self.slip != "zero")


class Norm(nn.Module):
    def __init__(self, width, slip=None):
        super().__init__()
        self.gain, self.slip = nn.Parameter(torch.ones(width)), slip

    def forward(self, x):
        x = x - x.mean(-1, keepdim=True) if self.slip == "centred" else x
        size = (x.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return (
            x
            / (size.detach() if self.slip == "detached" else size)
            * (self.gain.data if self.slip == "frozen" else self.gain)
        )


class Halves(RoPE):
    def rotation(self, positions):
        rotate = super().rotation(positions)
        return lambda heads: rotate(torch.stack(heads.chunk(2, -1), -1).flatten(-2))


class RenamedFeedForward(nn.Module):
    def __init__(self, width, hidden, dropout):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, x):
        return self.layers(x)


class Reordered(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.beta, self.gamma = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.ones(width))

    def forward(self, x):
        return nn.functional.layer_norm(x, x.shape[-1:], self.gamma, self.beta)


class Gated(nn.Module):
    def __init__(self, width, hidden, dropout):
        super().__init__()
        hidden = round(2 * hidden / 3)
        self.w, self.v, self.w2 = nn.Linear(width, hidden), nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x):
        return self.w2(nn.functional.silu(self.w(x)) * self.v(x))


def own(group, name, slip="null", model="transformer"):
    has_slips = name in ("Attention", "Norm")
    return [*TINY[model], f"model.{group}._target_=test_check.{name}", *[f"+model.{group}.slip={slip}"] * has_slips]


@pytest.mark.parametrize(
    "overrides, other",
    [
        (own("attention", "Attention"), "model/attention=mha"),
        (own("norm", "Norm", model="blt"), "model/norm=rmsnorm"),
        (own("ffn", "RenamedFeedForward"), "model/ffn=gelu"),
        (own("ffn", "Gated"), "model/ffn=swiglu"),
        (own("norm", "Reordered"), "model/norm=layernorm"),
    ],
)
def test_a_right_part_passes_under_any_names_and_leaves_the_random_numbers_alone(overrides, other, command):
    before, done = torch.get_rng_state(), command("check", *overrides, "--same-as", other)
    assert done.status == 0 and f"gradients are those of {other}" in done.out
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "slip, cause",
    [
        ("no_root", "if the scores were not divided by √d. The two first part at encoder.blocks.0.self_attention,"),
        ("by_d", "if the scores were divided by d, and not by √d"),
        ("detached", r"No gradient reaches query or key in \S+attention, so the attention weights are detached"),
        ("zero", "output were multiplied by zero"),
        ("zero_inside", "multiplied by zero, so that nothing was read"),
        ("by_width", "root of the model's width"),
        ("odd", "not those of model/attention=mha. The two first part at encoder.blocks.0.self_attention,"),
    ],
)
def test_an_attention_with_a_slip_fails_with_that_cause(slip, cause):
    with pytest.raises(CipherseqError, match=cause):
        cipherseq.check(own("attention", "Attention", slip), same_as="model/attention=mha")


@pytest.mark.parametrize(
    "overrides, other, cause",
    [
        (own("norm", "Norm", "centred"), "model/norm=rmsnorm", "the mean were subtracted.*blocks.0.self_norm"),
        (
            own("norm", "Norm", "detached"),
            "model/norm=rmsnorm",
            "but the gradients are not.*A tensor in Norm.*may be detached",
        ),
        (own("norm", "Norm", "frozen"), "model/norm=rmsnorm", "No gradient reaches gain in decoder.norm"),
        (own("positional", "Halves"), "model/positional=rope", r"paired with feature i \+ d/2"),
        (own("norm", "Norm"), "model/norm=layernorm", r"self_norm cannot take .* gain \[32\], and .* bias \[32\]"),
        (TINY["transformer"], "model/attention=mha", "the very same model"),
        (own("norm", "Norm"), "model/norm=rms", "rms"),
    ],
)
def test_other_parts_that_differ_are_told_how(overrides, other, cause, command):
    done = command("check", *overrides, "--same-as", other)
    assert done.status == 1 and re.search(cause, done.err) and not done.out


def test_the_function_keeps_its_name_beside_the_command(command):
    assert command("check", *TINY["lstm"]).status == 0 and callable(cipherseq.check)


@pytest.mark.slow
def test_the_notebooks_answers_pass_and_its_starting_points_do_not(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    cells = [cell.source for cell in nbformat.read(ROOT / "notebooks/components.ipynb", as_version=4).cells]
    exec(cells[1], vars(main))
    exercises = [(cell, after) for cell, after in zip(cells, cells[1:], strict=False) if "# Your turn" in cell]
    for exercise, answer in exercises:
        lines = iter(answer.split("```python\n")[1].split("\n```")[0].splitlines())
        exec(exercise, vars(main))
        exec(re.sub(r"\S.*# Your turn", lambda _, lines=lines: next(lines), exercise), vars(main))
    said = capsys.readouterr().out.splitlines()
    assert [line.endswith(" passes.") for line in said] == [False, True] * 3
