"""The check that a user's own components get before a run."""

from types import SimpleNamespace

import pytest
import torch
from helpers import ARCHITECTURES, QUIET, TINY, VOCABULARY, bits_of, tiny_model
from torch import nn

import cipherseq
from cipherseq import CipherseqError, draw
from cipherseq.inference.searching import Search
from cipherseq.inference.soundness import check_model
from cipherseq.nn.attention import GroupedQueryAttention, MultiHeadAttention, written_attention
from cipherseq.nn.positional import Positional
from cipherseq.patching.patcher import FixedPatcher
from cipherseq.train import run


class ByIndex(MultiHeadAttention):
    """A bias by the queries' indices, which in a step are not their positions."""

    def forward(self, x, keys, values, rotate, view):
        view.bias = -(torch.arange(x.shape[1])[:, None] - torch.arange(keys.shape[2])).abs()[None, None] * 0.5
        return super().forward(x, keys, values, rotate, view)


class Shifted(nn.Module):
    """Causal, but it mixes along the length axis, and starts as if it did not."""

    def __init__(self, width):
        super().__init__()
        self.share = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        return x + self.share * nn.functional.pad(x, (0, 0, 1, 0))[:, :-1]


class AlwaysDropping(nn.LayerNorm):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x), 0.1)


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x.mT).mT


class ByPaddedLength(Positional):
    def add(self, x, positions):
        return x + torch.arange(self.width) * 0.01 * x.shape[1] * (not self.causal)


class Table(Positional):
    def add(self, x, positions):
        return x + torch.ones(512, self.width)[positions]


class IndexBias(Positional):
    def bias(self, query_positions, key_positions):
        return -(torch.arange(query_positions.shape[1])[:, None] - torch.arange(key_positions.shape[1])).abs()[
            None, None
        ]


class Unnormed(MultiHeadAttention):
    def keys_values(self, x, rotate):
        return rotate(self.split_heads(self.key(x))), self.split_heads(self.value(x))


class ByHand(GroupedQueryAttention):
    def forward(self, x, keys, values, rotate, view):
        mixed = written_attention(rotate(self.split_heads(self.query(x))), keys, values, view.mask, view.causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


class AfterThirds(FixedPatcher):
    def triggers(self, ids):
        return ids % 3 == 0


class Nearness(Positional):
    def bias(self, query_positions, key_positions):
        return -(query_positions[:, None, :, None] - key_positions[:, None, None]).abs().sqrt()


def own(group, name):
    return [*TINY["transformer"], "model/positional=none", f"model.{group}._target_=test_soundness.{name}"]


@pytest.mark.parametrize("fused", ["true", "false"])
@pytest.mark.parametrize(
    "group, name, broken",
    [
        ("attention", "ByIndex", "steps"),
        ("norm", "Shifted", "steps"),
        ("norm", "BatchNorm", "causality"),
        ("norm", "AlwaysDropping", "repeatability"),
        ("positional", "ByPaddedLength", "padding"),
    ],
)
def test_a_broken_component_is_named_by_the_property_that_it_breaks(group, name, broken, fused):
    with pytest.raises(CipherseqError, match=f"check of {broken}.*docs/extending.md"):
        cipherseq.check([*own(group, name), f"model.fused={fused}"])


def test_a_component_that_raises_is_told_its_own_error_and_line():
    line = Table.add.__code__.co_firstlineno + 1
    with pytest.raises(CipherseqError, match=f"test_soundness.py, line {line}, in add: IndexError") as caught:
        cipherseq.check(own("positional", "Table"))
    assert "changes" not in str(caught.value)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_sound_models_pass_and_the_random_numbers_are_left_alone(name):
    model = tiny_model(name)
    before = torch.get_rng_state()
    check_model(model, SimpleNamespace(source=range(VOCABULARY), target=range(VOCABULARY)))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("model", ["transformer", "blt"])
def test_a_sound_bias_of_the_users_passes(model):
    overrides = [*TINY[model], "model/positional=none", "model.positional._target_=test_soundness.Nearness"]
    assert cipherseq.check([*overrides, "model.dropout=0.1"]) is None


def test_a_bias_by_index_needs_the_plain_form_as_well_as_no_cache():
    overrides = [*own("positional", "IndexBias"), "model.cache=false"]
    with pytest.raises(CipherseqError, match="check of length.*model.fused=false"):
        cipherseq.check(overrides)
    cipherseq.check([*overrides, "model.fused=false"])


def test_an_attention_that_does_without_the_product_is_sound_and_is_not_drawn(corpus, tmp_path):
    overrides = [*corpus, *QUIET, *own("attention", "ByHand"), "trainer.max_steps=1", "score_test=none"]
    model = cipherseq.load(run(overrides, tmp_path / "run"), trust_code=True)
    with pytest.raises(CipherseqError, match="never calls its `product`"):
        draw.attention(model, bits_of("abc"))


def test_qk_norm_is_never_silently_left_out():
    cipherseq.check(own("attention", "Unnormed"))
    with pytest.raises(CipherseqError, match="never calls its query_norm or key_norm"):
        cipherseq.check([*own("attention", "Unnormed"), "model.qk_norm=true"])


def test_dropout_over_a_changing_number_of_patches_is_no_leak():
    settings = [
        "model.patcher._target_=test_soundness.AfterThirds",
        "model.attention_dropout=0.3",
    ]
    assert cipherseq.check([*TINY["blt"], *settings]) is None


def test_a_failure_stops_a_run_unless_the_check_or_the_cache_is_off(corpus, tmp_path):
    common = [
        *corpus,
        *QUIET,
        *own("norm", "Shifted"),
        "trainer.max_steps=20",
        "recipe.batch_tokens=64",
        "data.test_size=2",
    ]
    with pytest.raises(CipherseqError, match="model.cache=false.*check_components=false"):
        run(common, tmp_path / "refused")
    gaps = {}
    for setting in ("model.cache=false", "check_components=false"):
        model = cipherseq.load(run([*common, setting], tmp_path / setting), trust_code=True)
        (source,) = model.parse([bits_of("abc de ab")])
        (found,) = model.decode([source], Search(beam=2, stepwise=True, max_length=6))[0]
        ids = torch.tensor([model.tokenizers.target_ids(found.data)])[:, : found.steps + 1]
        logits = model.model(torch.tensor([model.tokenizers.source_ids(source)]), ids[:, :-1])
        gaps[setting] = abs(logits.log_softmax(-1).gather(2, ids[:, 1:, None]).sum().item() - found.log_probability)
    assert gaps["model.cache=false"] < 1e-4 < gaps["check_components=false"]
