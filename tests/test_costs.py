"""A step's arithmetic and its time, and the validation curve."""

import time

import pytest
import torch
from helpers import QUIET, TINY, weights
from lightning import Callback

from cipherseq import train
from cipherseq.config.compose import config_from
from cipherseq.report.comparisons import findings_in
from cipherseq.report.outline import cost
from cipherseq.report.paired import judge_once
from cipherseq.runs import records
from cipherseq.study.scores import Score
from cipherseq.training.cost import Cost
from cipherseq.training.setup import build

SMALL = ["experiment=c1", *TINY["transformer"], *QUIET, "score_test=loss", "tokenizer=bytes"]


class Crowded(Callback):
    """Stands for other programs: each step loses ten seconds on the clock, and none of the processor's time."""

    lost = 0.0

    def on_before_backward(self, trainer, module, loss):
        Crowded.lost += 10


@pytest.mark.parametrize("objective, times", [("cross_entropy", 1), ("r_drop", 2)])
def test_the_arithmetic_is_that_of_the_formulas(objective, times, corpus, tmp_path):
    settings = [*corpus, *SMALL, "trainer.max_steps=1", "trainer.accumulate_grad_batches=2", "recipe.piece_length=4"]
    settings += [f"recipe/objective={objective}"]
    found = records.read_record(train.run(settings, tmp_path / "run") / records.METRICS)["cost"]["step_gflop"]
    width, hidden, rows, source, target = 32, 32, len(build(config_from(settings)).sampler.draw(0)), 6, 5

    def attention(queries, keys):
        return 2 * (queries + keys) * width**2 + 2 * queries * keys * width

    encoder = attention(source, source) + 2 * source * width * hidden
    decoder = attention(target, target) + attention(target, source) + 2 * target * width * hidden
    products = encoder + 2 * decoder + target * width * 260
    assert found * 1e9 == pytest.approx(
        2 * 3 * 2 * times * rows * products
    )  # batches, passes, and a product with its sum


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.slow
def test_waiting_for_a_busy_machine_is_no_cost_of_a_config(threads, corpus, tmp_path, monkeypatch):
    clock = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + Crowded.lost)
    settings = [*corpus, *SMALL, "trainer.max_steps=3", "+callbacks.crowd._target_=test_costs.Crowded"]
    try:
        run = train.run([*settings, f"threads={threads}"], tmp_path / "run")
    finally:
        torch.set_num_threads(1)
    metrics = records.read_record(run / records.METRICS)
    assert metrics["train_seconds"] > 30 and metrics["cost"]["step_seconds"] < 10
    _, table, *said = cost(findings_in([run]).comparisons[0].variants)
    assert (
        ("s/epoch" in table.header)
        == ("ms/step" in table.header)
        == ("left out for runs" not in str(said))
        == (threads == 1)
    )


def test_work_that_is_still_queued_on_a_gpu_belongs_to_the_steps(monkeypatch):
    clock, gpu = [100.0], torch.device("cuda")
    monkeypatch.setattr(time, "perf_counter", lambda: clock[-1])
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: clock.append(clock[-1] + 3))
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: 1)
    watch = Cost(sampler=None)
    watch.load_state_dict({"seconds": 2.0, "spans": [[10, 2.0, 2.0]]})
    watch.clocks = 100.0, 0.0
    watch.pause(gpu)
    watch.pause(gpu)
    assert watch.state["seconds"] == watch.state["spans"][0][1] == 5


def test_the_time_of_a_step_has_the_interval_of_its_seeds():
    pairs = [
        (Score(1, step_gflop=1.5, step_seconds=own), Score(1, step_gflop=2, step_seconds=1))
        for own in (0.8, 0.81, 0.79)
    ]
    found = judge_once(pairs, 0.05)
    assert (found.arithmetic, found.step_cost_low, found.step_cost_high) == pytest.approx(
        (0.75, 0.776, 0.825), abs=1e-3
    )


@pytest.mark.slow
def test_the_validation_curve_has_ten_points_and_changes_no_weight(corpus, tmp_path, monkeypatch):
    settings = [*corpus, *SMALL, "trainer.max_steps=100", "model.dropout=0.1", "recipe.batch_size=2"]
    run = train.run(settings, tmp_path / "with")
    points = [point for point in records.read_curves(run / records.CURVES) if "val_start/bits_per_char" in point]
    assert [point["step"] for point in points] == list(range(10, 101, 10))
    assert points[-1]["val_start/bits_per_char"] == pytest.approx(points[-1]["val/bits_per_char"])
    monkeypatch.setattr("cipherseq.training.trainer.ValidationCurve", lambda *_: Callback())
    other = train.run(settings, tmp_path / "without")
    torch.testing.assert_close(weights(run / records.LAST), weights(other / records.LAST), rtol=0, atol=0)
