"""What Lightning, logging and data loading add to a bare loop, on the default recipe."""

import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks import harness
from cipherseq import records
from cipherseq.assembly.build import build
from cipherseq.assembly.components import instantiate
from cipherseq.assembly.compose import compose
from cipherseq.train import run
from cipherseq.training.datamodule import BatchStream
from cipherseq.training.module import summed_loss

STEPS = 300
OVERRIDES = [f"trainer.max_steps={STEPS}", "data.validation_size=2", "data.test_size=2"]


def bare_seconds() -> float:
    """The same model, batches and rates, with the batches made before the clock starts."""
    config = compose(OVERRIDES)
    setup, recipe = build(config), config["recipe"]
    model, batches = setup.predictor.model, list(BatchStream(setup.sampler, range(STEPS)))
    parameters = list(model.parameters())
    optimizer = instantiate(recipe["optimizer"])(parameters)
    schedule = instantiate(recipe["schedule"], total_steps=STEPS, steps_per_epoch=1)
    started = time.perf_counter()
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = recipe["optimizer"]["lr"] * schedule(step)
        loss, _ = summed_loss(model(batch.source, batch.target[:, :-1]), batch.target[:, 1:], 0.0)
        (loss * batch.share).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
    return time.perf_counter() - started


def full_seconds() -> float:
    """A real run's own clock, which covers all that happens between its first batch and its last."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return records.read_record(run(OVERRIDES, Path(folder)) / records.METRICS)["train_seconds"]


def measure(rounds: int) -> dict[str, Any]:
    pairs = [(bare_seconds(), full_seconds()) for _ in range(rounds + 1)][1:]
    bare, full = (1000 * statistics.median(side) / STEPS for side in zip(*pairs, strict=True))
    return {"overhead": full / bare - 1, "ms_per_step": {"bare": bare, "full": full}}


if __name__ == "__main__":
    harness.main(measure, __doc__, rounds=5)
