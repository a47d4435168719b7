"""Compare every component with the base on every task, in one study for each task, and draw one heat map."""

import time

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, stopping_with
from cipherseq.errors import NOTHING_IS_LOST

MINUTES = 58
TASKS = "copy,reverse,recall"
CHANGES = (
    "model/positional=none,rope,alibi,t5",
    "model/attention=gqa",
    "model/norm=rmsnorm",
    "model/ffn=relu,swiglu",
    "model/residual=post",
    "model.qk_norm=true",
)


def main() -> None:
    started = time.monotonic()
    parser = options.command("atlas", __doc__)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="OVERRIDE", help="settings for all configs, such as trainer.max_steps=800")
    add("--tasks", default=TASKS, metavar="A,B", help=f"files of conf/data (default {TASKS})")
    add("--change", action="append", metavar="OVERRIDE", help="what to compare in place of all components; repeatable")
    options.add_study_flags(parser, MINUTES)
    args = parser.parse_intermixed_args()
    args.output = args.output.expanduser()
    from cipherseq.config.overrides import folder_safe
    from cipherseq.study.configs import atlas_request
    from cipherseq.study.loop import run_studies

    requests = {
        args.output / folder_safe(task): atlas_request(task, args.overrides, args.change or CHANGES, args.config_dir)
        for task in args.tasks.split(",")
    }
    with stopping_with(lambda: NOTHING_IS_LOST):
        run_studies(requests, args.output, started + 60 * args.minutes, args.margin, args.jobs)


if __name__ == "__main__":
    with clean_exit():
        main()
