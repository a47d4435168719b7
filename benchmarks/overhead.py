"""What Lightning, logging and data loading add to a bare loop, on the default recipe."""

import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from benchmarks import harness
from cipherseq.config.components import instantiate
from cipherseq.config.compose import config_from
from cipherseq.runs import records
from cipherseq.train import run
from cipherseq.training.datamodule import BatchStream, InputNoise
from cipherseq.training.objectives import summed_loss
from cipherseq.training.setup import build

STEPS, TURN = 400, 20
OVERRIDES = [f"trainer.max_steps={STEPS}", "data.validation_size=2", "data.test_size=2"]


def bare_step() -> Callable[[int], None]:
    """The same model, batches and rates, with the batches made before the clock starts."""
    config = config_from(OVERRIDES)
    setup, recipe = build(config), config.recipe
    model, batches = setup.predictor.model, list(BatchStream(setup.sampler, range(STEPS)))
    noise = InputNoise(recipe.input_noise, setup.predictor.tokenizers.target, (pair[1] for pair in setup.sample))
    parameters = list(model.parameters())
    optimizer = instantiate(recipe.optimizer)(list(model.named_parameters()))
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    schedule = instantiate(recipe.schedule, total_steps=STEPS, steps_per_epoch=1)

    def step(number: int) -> None:
        batch = batches[number]
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * schedule(number)
        loss, _ = summed_loss(model(batch.source, noise(batch.target[:, :-1])), batch.target[:, 1:], 0.0)
        (loss * batch.share).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return step


class TakeTurns(Callback):
    """Interrupts a real run to repeat its latest steps bare. Whole runs differ by more than the overhead does."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.step = bare_step()
        self.seconds = pl_module.results["turns"] = {"bare": 0.0, "full": 0.0}
        self.clock = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step % TURN:
            return
        paused = time.perf_counter()
        for number in range(trainer.global_step - TURN, trainer.global_step):
            self.step(number)
        if trainer.global_step > TURN:  # the first turn warms both up
            self.seconds["full"] += paused - self.clock
            self.seconds["bare"] += time.perf_counter() - paused
        self.clock = time.perf_counter()


def seconds() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        done = run([*OVERRIDES, "+callbacks.turns._target_=benchmarks.overhead.TakeTurns"], Path(folder))
        return records.read_record(done / records.METRICS)["turns"]


def measure(rounds: int) -> dict[str, Any]:
    runs = [seconds() for _ in range(rounds)]
    return {
        "overhead": statistics.median(one["full"] / one["bare"] - 1 for one in runs),
        "ms_per_step": {side: 1000 * statistics.median(one[side] for one in runs) / (STEPS - TURN) for side in runs[0]},
    }


if __name__ == "__main__":
    harness.main(measure, __doc__)
