import math

import pytest
import torch
from helpers import made_up_lines

from cipherseq.markers import BOS
from cipherseq.patching.entropy import EntropyPatcher
from cipherseq.patching.patcher import FixedPatcher
from cipherseq.protocol import pad_rows

WORDS = ["the", "quick", "brown", "foxes", "jump", "over", "lazier", "dogs", "and", "then", "quietly", "juggle"]


def ids_of(text):
    return [BOS, *(4 + byte for byte in text.encode())]


@pytest.fixture(scope="module")
def lines():
    numbers = made_up_lines(150, letters="0123456789", words=(20, 30))
    return [ids_of(" ".join(WORDS[int(number) % len(WORDS)] for number in line.split())) for line in numbers]


def test_fixed_patches_follow_the_opening_marker():
    assert FixedPatcher(3).closes(torch.full((1, 8), 9))[0].nonzero().flatten().tolist() == [0, 3, 6]


@pytest.mark.parametrize("rule", ["global", "monotonic"])
def test_calibration_reaches_its_target_under_the_cap(rule, lines):
    patcher = EntropyPatcher(rule, 4.0, 7)
    patcher.fit(lines)
    lengths = []
    for line in lines:
        ends = patcher.closes(pad_rows([line]))[0].nonzero().flatten()
        lengths += torch.cat([ends, torch.tensor([len(line) - 1])]).unique().diff().tolist()
    assert max(lengths) <= 7 and len(set(lengths)) > 2
    assert sum(lengths) / len(lengths) == pytest.approx(patcher.achieved_length.item(), abs=1e-4)
    assert patcher.achieved_length.item() == pytest.approx(4.0, abs=0.25)


@pytest.mark.parametrize("rule", ["global", "monotonic"])
def test_boundaries_are_the_same_in_training_and_decoding_and_in_any_batch(rule, lines):
    patcher = EntropyPatcher(rule, 4.0, 5)
    patcher.fit(lines)
    for line, together in zip(lines[:4], patcher.closes(pad_rows(lines[:4])), strict=True):
        stepwise, length = [], 0
        for place in range(len(line)):
            length += 1
            stepwise.append(
                bool(patcher.closes_now(torch.tensor([([0, 0] + line)[place : place + 3]]), torch.tensor([length])))
            )
            length *= not stepwise[-1]
        assert stepwise == together[: len(line)].tolist()


def test_the_table_holds_the_entropy_of_the_next_byte_in_bits():
    patcher = EntropyPatcher()
    patcher.fit([ids_of(f"xyab{last}") for last in "cde" * 1000])
    assert patcher.surprise(pad_rows([ids_of("xyab")]))[0, -2:].tolist() == pytest.approx([0, math.log2(3)], abs=0.01)
