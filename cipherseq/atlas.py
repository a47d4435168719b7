"""Compare every component with the base on every task: a study across corpora."""

import time
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, stopping_with
from cipherseq.errors import NOTHING_IS_LOST, require

STEPS = 200  # half of the synthetic recipe's, which is enough for a config that can learn the task
PROSE_STEPS = 600  # so that the base beats trigrams at half of them, without which nothing is equivalent
BUDGETS = (0.5, 1.0)  # a third would more than double the time
TASKS = "prose,mqar"
CHANGES = (
    "model/positional=none,rope,alibi,t5",
    "model/attention=gqa",
    "model/norm=rmsnorm",
    "model/ffn=relu,swiglu",
    "model/residual=post",
    "model.qk_norm=true",
    "model.convolution=4",
    "model/mixer=delta,hybrid",
)


def defaults_for(task: str, config_dir: Path | None) -> list[str]:
    """C1, under recipe=synthetic for a generated task. Prose gets C1's parts in a language model."""
    from cipherseq.config.compose import compose_quoted
    from cipherseq.config.overrides import quoted

    if task == "prose":
        return ["experiment=prose", f"trainer.max_steps={PROSE_STEPS}"]
    if compose_quoted([f"data={task}"], config_dir).data.get("_target_") != "cipherseq.data.generated.generated":
        return ["experiment=c1"]
    return ["experiment=c1", "recipe=synthetic", f"trainer.max_steps={STEPS}", f"++data.name={quoted(task)}"]


def main() -> None:
    started = time.monotonic()
    parser = options.command("atlas", __doc__)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="OVERRIDE", help="settings for all configs, such as trainer.max_steps=800")
    add("--tasks", default=TASKS, metavar="A,B", help=f"files of conf/data, such as copy (default {TASKS})")
    options.add_study_flags(parser, BUDGETS)
    args = parser.parse_args()
    from cipherseq.config.overrides import folder_safe, key_of
    from cipherseq.study.configs import Request, flags_of
    from cipherseq.study.loop import run_studies

    require("data" not in map(key_of, args.overrides), "An atlas has several corpora. Name them with --tasks.")
    output, request = args.output.expanduser(), Request.parse(args.overrides, args.config_dir, args.change or CHANGES)
    requests = {
        output / folder_safe(task): request.within(f"data={task}", defaults_for(task, args.config_dir))
        for task in args.tasks.split(",")
    }
    flags = flags_of(args.budgets or BUDGETS, args.margin, args.cost, args.no_tuning)
    with stopping_with(lambda: NOTHING_IS_LOST):
        run_studies(requests, output, "atlas", flags, started + 60 * args.minutes, args.jobs)


if __name__ == "__main__":
    with clean_exit():
        main()
