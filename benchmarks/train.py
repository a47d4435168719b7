"""One training step at the reference shape, in fp32, against nn.Transformer."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import harness
from benchmarks.harness import FEEDFORWARD, HEADS, LAYERS, SOURCE_IDS, SOURCE_LENGTH, TARGET_IDS, TARGET_LENGTH, WIDTH
from cipherseq.nn.positional import Sinusoidal

ROWS = 8


class TorchTransformer(nn.Module):
    """The same parameters and dropout sites as C1. It is told that the mask is causal, and that nothing is padded."""

    waves: Tensor
    mask: Tensor

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(SOURCE_IDS, WIDTH), nn.Embedding(TARGET_IDS, WIDTH)
        for table in (self.source, self.target):
            nn.init.normal_(table.weight, std=WIDTH**-0.5)
        with warnings.catch_warnings(action="ignore"):
            self.core = nn.Transformer(
                WIDTH, HEADS, LAYERS, LAYERS, FEEDFORWARD, dropout, "gelu", batch_first=True, norm_first=True
            )
        self.dropout, self.head = nn.Dropout(dropout), nn.Linear(WIDTH, TARGET_IDS)
        self.register_buffer(
            "waves", Sinusoidal(WIDTH, WIDTH // HEADS).add(torch.zeros(()), torch.arange(SOURCE_LENGTH))
        )
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(TARGET_LENGTH))

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        inputs = (self.source(source), self.target(target_in))
        x, y = (self.dropout(z * WIDTH**0.5 + self.waves[: z.shape[1]]) for z in inputs)
        return self.head(self.core(x, y, tgt_mask=self.mask, tgt_is_causal=True))


def training_step(model: nn.Module, target_length: int = TARGET_LENGTH, rows: int = ROWS) -> Callable[[], None]:
    """On a GPU it is in mixed precision, and waits for the device at its end."""
    device = next(model.parameters()).device
    source = harness.random_ids(rows, SOURCE_LENGTH, SOURCE_IDS).to(device)
    target = harness.random_ids(rows, target_length + 1, TARGET_IDS).to(device)
    on_gpu = device.type == "cuda"
    low = torch.float16 if on_gpu and not torch.cuda.is_bf16_supported(False) else torch.bfloat16
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

    def step() -> None:
        with torch.autocast(device.type, low, enabled=on_gpu):
            loss = F.cross_entropy(model(source, target[:, :-1]).flatten(0, 1), target[:, 1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if on_gpu:
            torch.cuda.synchronize()

    return step


def step_gflop() -> float:
    """The products of one step: a backward pass is two forward ones, and causal attention is half a square."""
    s, t, square, feedforward = SOURCE_LENGTH, TARGET_LENGTH, WIDTH * WIDTH, 2 * WIDTH * FEEDFORWARD
    weights = s * (6 * square + feedforward) + t * (6 * square + feedforward)
    attention = 2 * WIDTH * (s * s + t * t / 2 + s * t)
    return 3 * 2 * ROWS * (LAYERS * (weights + attention) + t * WIDTH * TARGET_IDS) / 1e9


def measure(rounds: int) -> dict[str, Any]:
    seconds = {}
    for name, rate in (("torch", 0.0), ("torch_dropout", 0.1)):
        models = {"ours": harness.reference_model(dropout=rate), "peer": TorchTransformer(rate)}
        assert len({sum(p.numel() for p in model.parameters()) for model in models.values()}) == 1
        seconds[name] = harness.medians({side: training_step(model) for side, model in models.items()}, rounds)
    speedup = {name: times["peer"] / times["ours"] for name, times in seconds.items()}
    return {"speedup": speedup, "seconds": seconds, "step_gflop": step_gflop()}


if __name__ == "__main__":
    harness.main(measure, __doc__, rounds=5)
