"""The BLT against C1 at the reference shape, on the same 510 characters a line: step time and memory."""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks import harness
from benchmarks.train import training_step

TARGET_LENGTHS = {"c1": harness.TARGET_LENGTH, "c5": 511}  # BPE tokens, and bytes


def peak_mb(model: torch.nn.Module, step: Callable[[], None]) -> float:
    """The weights, AdamW's two moments, and the most that torch allocates on top of them in a step."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    assert profile.profiler is not None and profile.profiler.kineto_results is not None
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    changes = torch.tensor([event.nbytes() for event in events if event.name() == "[memory]"])
    return (int(changes.cumsum(0).max()) + 3 * sum(p.nbytes for p in model.parameters())) / 1e6


def measure(rounds: int) -> dict[str, Any]:
    results = {}
    for rate in (0.1, 0.0):
        models = {name: harness.reference_model(name, rate) for name in TARGET_LENGTHS}
        steps = {name: training_step(models[name], length) for name, length in TARGET_LENGTHS.items()}
        seconds = harness.medians(steps, rounds)
        memory = {name: peak_mb(models[name], steps[name]) for name in steps}
        ratios = {"time_ratio": seconds["c5"] / seconds["c1"], "memory_ratio": memory["c5"] / memory["c1"]}
        results[f"dropout {rate}"] = ratios | {"seconds": seconds, "peak_mb": memory}
    return results


if __name__ == "__main__":
    harness.main(measure, __doc__)
