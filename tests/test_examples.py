"""The worked examples of docs/examples."""

import re

import pytest
import torch
from helpers import ROOT, random_ids

import cipherseq
from cipherseq.config.compose import config_from
from cipherseq.nn.losses import collected_losses
from cipherseq.runs.build import build_model
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import TokenizerPair

FOLDER = ROOT / "docs" / "examples"
CHOICES = [
    f"{path.parent.relative_to(FOLDER / 'conf').as_posix()}={path.stem}"
    for path in sorted(FOLDER.glob("conf/**/*.yaml"))
]


@pytest.mark.parametrize("base", ["experiment=prose", pytest.param("experiment=c1", marks=pytest.mark.slow)])
@pytest.mark.parametrize("choice", CHOICES)
def test_an_example_passes_the_check(choice, base, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    cipherseq.check([base, choice], config_dir=FOLDER / "conf")


@pytest.mark.parametrize("choice", CHOICES)
def test_every_weight_of_an_example_learns(choice, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    torch.manual_seed(0)
    model = build_model(config_from(["experiment=prose", choice], FOLDER / "conf").model, TokenizerPair.of_bytes())
    with collected_losses() as terms:
        logits = model(random_ids([1, 1]), random_ids([40, 30]))
    (logits.square().sum() + sum(value for _, value, _ in terms)).backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


def test_the_second_head_is_asked_only_for_target_tokens(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    tokenizers = TokenizerPair(ByteTokenizer.fit(), Tokenizer([b"a", b"b"]))
    model = build_model(config_from(["model=two_tokens"], FOLDER / "conf").model, tokenizers)
    source, target_in = torch.tensor([[1, 200, 201, 202, 2]]), torch.tensor([[1, 4, 5, 5, 4]])
    with collected_losses() as terms:
        states = model.target_states(source, target_in)
    wanted = torch.nn.functional.cross_entropy(model.further.head(states[0, :3]), torch.tensor([5, 5, 4]))
    torch.testing.assert_close(terms[0][1], wanted)


def test_each_example_has_its_file_of_settings_its_row_in_the_manual_and_no_private_name():
    page, files = (FOLDER / "README.md").read_text(encoding="utf-8"), sorted(FOLDER.glob("*.py"))
    assert len(files) == len(CHOICES) and all(name in page for name in [*CHOICES, *(file.name for file in files)])
    assert not [file for file in files if re.search(r"[. ]_[a-z]", file.read_text(encoding="utf-8"))]
