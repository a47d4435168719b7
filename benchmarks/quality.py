"""Training time until the default transformer gets 99% of the validation lines exact."""

import contextlib
import io
import tempfile
from typing import Any

from benchmarks import harness
from cipherseq.runs import records
from cipherseq.train import run

CHECKS = ["trainer.val_check_interval=50", "recipe.validation_lines=null"]
CHECKS += ["callbacks.decode.validation_lines=null", "callbacks.decode.beam=1"]


def measure(rounds: int) -> dict[str, Any]:
    results = {}
    for seed in range(1, rounds + 1):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            done = run([*CHECKS, f"seed={seed}"], folder)
            corpus = records.read_record(done / records.METRICS)["corpus"]["name"]
            points = [point for point in records.read_curves(done / records.CURVES) if "val/loss" in point]
        results[f"seed {seed}"] = {
            "corpus": corpus,
            "seconds_to_99": next((p["train_seconds"] for p in points if p["val/sequence_accuracy"] >= 0.99), None),
            "exact_by_second": {f"{p['train_seconds']:.0f}": p["val/sequence_accuracy"] for p in points},
        }
    return results


if __name__ == "__main__":
    harness.main(measure, __doc__, rounds=1)
