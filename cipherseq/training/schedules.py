"""Learning-rate schedules: the share of the peak rate at a step. They keep no state."""

import math


def warmup_cosine(step: int, total_steps: int, steps_per_epoch: float, warmup_steps: int) -> float:
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return 0.5 * (1 + math.cos(math.pi * (step - warmup_steps) / max(1, total_steps - warmup_steps)))


def halving(step: int, total_steps: int, steps_per_epoch: float, after_epochs: float, every_epochs: float) -> float:
    """Constant, then halved at `after_epochs` and again every `every_epochs`."""
    late = step / steps_per_epoch - after_epochs
    return 1.0 if late < 0 else 0.5 ** (1 + late // every_epochs)


def trapezoid(
    step: int, total_steps: int, steps_per_epoch: float, warmup_steps: int, decay_share: float = 0.7
) -> float:
    """A linear warm-up, then flat, then a linear fall to zero over the last `decay_share` of the run."""
    return min((step + 1) / max(1, warmup_steps), 1.0, (total_steps - step) / max(1.0, decay_share * total_steps))
