"""What one more token costs a language model early and late in a text, under attention and under the delta rule."""

from dataclasses import is_dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks import harness
from cipherseq.config.compose import config_from
from cipherseq.markers import BOS, EOS
from cipherseq.runs.build import build_model
from cipherseq.tokenizers.pair import TokenizerPair

ROWS, POSITIONS = 16, (200, 2_000)


def bytes_in(node: Any) -> int:
    if isinstance(node, Tensor):
        return node.nbytes
    node = vars(node) if is_dataclass(node) else node
    node = list(node.values()) if isinstance(node, dict) else node
    return sum(map(bytes_in, node)) if isinstance(node, list | tuple) else 0


@torch.no_grad()
def token_costs(mixer: str, rounds: int) -> dict[str, dict[str, float]]:
    config = config_from(["model=decoder", "recipe=plain_language", f"model/mixer={mixer}"])
    model, tokens = build_model(config.model, TokenizerPair.of_bytes()).eval(), harness.random_ids(ROWS, 1, 260)[:, 0]
    states = {str(position): model.start(torch.tensor([[BOS, EOS]] * ROWS)) for position in POSITIONS}

    def step(name: str) -> None:
        states[name] = model.step(tokens, states[name])[1]

    for name in states:
        for _ in range(int(name) - rounds // 2):
            step(name)
    seconds = harness.medians({name: partial(step, name) for name in states}, rounds)
    return {name: {"ms": 1e3 * seconds[name], "state_mb": bytes_in(states[name]) / 1e6} for name in states}


def measure(rounds: int) -> dict[str, Any]:
    return {mixer: token_costs(mixer, rounds) for mixer in ("attention", "hybrid", "delta")}


if __name__ == "__main__":
    harness.main(measure, __doc__, rounds=60)
