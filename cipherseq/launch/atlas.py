"""A study in which each config changes one thing in the base."""

from collections.abc import Sequence
from pathlib import Path

from cipherseq.config.compose import compose_quoted, quoted, sweep_choices
from cipherseq.config.sweeps import job_name, key_of
from cipherseq.data.generated import generated
from cipherseq.errors import require
from cipherseq.launch.planning import Request, for_the_launcher
from cipherseq.limits import MAX_STUDY_CONFIGS

STEPS = 200  # half the recipe's, so that an hour has room for several seeds


def request_for(task: str, overrides: Sequence[str], changes: Sequence[str], config_dir: Path | None) -> Request:
    """The base is C1. A generated task gets recipe=synthetic, and any other keeps C1's recipe=study."""
    launcher = for_the_launcher(overrides)
    common = sweep_choices([override for override in overrides if override not in launcher], config_dir)
    for first, *others in common:
        require(not others, f"The overrides hold for all configs, so {key_of(first)} takes one value. Use --change.")
        require(key_of(first) != "data", "An atlas has several corpora. Name them with --tasks.")
    target = compose_quoted([f"data={task}"], config_dir).data.get("_target_")
    is_generated = target == f"{generated.__module__}.{generated.__name__}"
    recipe = ["recipe=synthetic", f"trainer.max_steps={STEPS}", f"++data.name={quoted(task)}"] * is_generated
    base = ["experiment=c1", f"data={task}", *recipe, *(first for (first,) in common)]
    each = [change for values in sweep_choices(changes, config_dir) for change in values]
    require(
        len(each) < MAX_STUDY_CONFIGS, f"That makes {len(each) + 1:,} configs, and the limit is {MAX_STUDY_CONFIGS}."
    )
    return Request([("base", base), *((job_name([change]), [*base, change]) for change in each)], launcher, config_dir)
